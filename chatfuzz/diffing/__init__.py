"""The smallest conversations on which two sources differ."""
