"""Servers. Each module registers its adapter and parser."""
