"""Particle weight normalization and resampling (Nian et al., algorithms 3 and 5)."""

import numpy as np

from finwake.stages.core.types import Array


def normalize_weights(weights: Array) -> Array:
    """Return weights that sum to 1. All zeros, as for a lost target, give uniform weights."""
    total = weights.sum()
    return weights / total if total > 0 else np.full(len(weights), 1 / len(weights))


def resample_particles(weights: Array, count: int, offset: float) -> Array:
    """Return `count` particle indices by systematic resampling. `offset` is uniform in [0, 1)."""
    cumulative_weights = normalize_weights(weights).cumsum()
    positions = (np.arange(count) + offset) * (cumulative_weights[-1] / count)
    return np.minimum(cumulative_weights.searchsorted(positions, side="right"), len(weights) - 1)
