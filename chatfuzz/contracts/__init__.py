"""What a family declares, and the files that hold it."""
