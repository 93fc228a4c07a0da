"""The stages: each maps one message to zero or more messages."""
