"""One case under one template: its text, its IDs and where each field went."""
