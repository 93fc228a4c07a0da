"""Single-object trackers, and the particle filter and ELM code that they share."""
