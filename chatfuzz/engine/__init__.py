"""Streams cases through properties, and reduces what fails."""
