"""Faults that need rare input."""
