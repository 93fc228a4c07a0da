"""Writes annotated and enhanced videos and images."""
