"""Fits the weights of a track's cues by expectation-maximization (equations 12 to 14)."""

from finwake.stages.core.types import Array

EM_ITERATION_COUNT = 5  # per frame, starting from the previous frame's weights
PRIOR_FRAME_COUNT = 2.0  # pseudo-count per cue, so that no weight collapses to zero


def compute_cue_agreement(cues: Array) -> Array:
    """Return each cue's density under the other cues. `cues` is cues × particles.

    The density at the mixture's own estimate would only reinforce the dominant cue.
    """
    return (cues * (cues.sum(axis=0) - cues)).sum(axis=1)


def fit_mixture_weights(densities: Array, weights: Array) -> Array:
    """Maximize equation 14 from `weights`. `densities` is frames × cues."""
    for _ in range(EM_ITERATION_COUNT):
        responsibilities = densities * weights
        counts = (responsibilities / responsibilities.sum(axis=1, keepdims=True)).sum(
            axis=0
        ) + PRIOR_FRAME_COUNT
        weights = counts / counts.sum()
    return weights
