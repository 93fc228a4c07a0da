"""Data types, messages, configuration and geometry that every other package uses."""
