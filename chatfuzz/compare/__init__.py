"""The one comparison of two prompts, and its diagnoses."""
