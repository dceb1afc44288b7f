"""Hypothesis strategies for conversations."""
