"""Nian et al.'s tracker: a color particle filter with ELMs for motion, color and recognition."""
