"""Start the user's installed server on loopback, for the source under test and with no weights."""
