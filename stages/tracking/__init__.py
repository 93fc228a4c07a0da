"""Single-object and multi-object tracking."""
