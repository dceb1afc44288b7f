"""Other implementations of a template or a format. Each module registers its adapter."""
