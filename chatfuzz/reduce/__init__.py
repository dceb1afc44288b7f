"""Shrink a failing case, and take a user's own text out of it."""
