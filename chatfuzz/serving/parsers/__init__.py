"""Libraries' parsers, run in this process. Each module registers its own."""
