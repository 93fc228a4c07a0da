"""Reads other tools' annotations. `reader.py` detects the format, and each has a module."""
