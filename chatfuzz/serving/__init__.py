"""Adapters, parsers and other engines: the paths that are compared with the reference."""
