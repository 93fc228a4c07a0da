"""A synthetic underwater scene with ground-truth boxes."""
