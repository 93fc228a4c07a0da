"""Runs the stages, in one thread or as supervised processes, and carries messages and frames."""
