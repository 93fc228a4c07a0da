"""Computes abundance and behavior measures from tracks. docs/measures.md defines each."""
