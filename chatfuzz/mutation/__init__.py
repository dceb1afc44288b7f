"""Negative controls: inject faults, and see which the suite catches."""
