"""What a family has approved, and the commands that write it: init and approve."""
