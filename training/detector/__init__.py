"""Trains the whole-frame detector."""
