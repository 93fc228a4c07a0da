"""Track life cycle, association and confirmation."""
