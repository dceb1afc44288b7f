"""The invariants, one topic a file."""
