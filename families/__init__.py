"""The bundled families and base contracts."""
