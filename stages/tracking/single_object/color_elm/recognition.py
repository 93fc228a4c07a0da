"""The third ELM, a dipole classifier that identifies a region's track (equations 27 to 29)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from finwake.stages.core.types import Array
from finwake.stages.tracking.single_object.color_elm.gallery import (
    Gallery,
    mirror_descriptors,
)
from finwake.stages.tracking.single_object.elm import compute_dipole_activations, fit_ridge

DIPOLE_WIDTH = 0.7  # unrelated descriptors are about 1.2 apart; lower is more selective
RIDGE = 0.05  # higher smooths memberships, and lowers those of descriptors that occur once
MAX_DISTRACTOR_DESCRIPTORS = 24  # divided among the other tracks, with at least one each


@dataclass(frozen=True, slots=True)
class DipoleClassifier:
    starts: np.ndarray
    ends: np.ndarray
    beta: np.ndarray  # nodes × tracks; column 0 is the classifier's own track

    def compute_memberships(self, descriptors: Array) -> Array:
        """Return F of equation 29: descriptors × tracks, near 1 for a match and otherwise 0."""
        return (
            compute_dipole_activations(descriptors, self.starts, self.ends, DIPOLE_WIDTH)
            @ self.beta
        )


def fit_dipole_classifier(gallery: Gallery, other_galleries: Sequence[Gallery]) -> DipoleClassifier:
    """Fit dipoles that link each track's successive descriptors. Background has no class."""
    count_per_track = max(MAX_DISTRACTOR_DESCRIPTORS // max(len(other_galleries), 1), 1)
    chains = [
        gallery.get_target_descriptors(),
        mirror_descriptors(gallery.get_target_descriptors()),
        *(other.get_target_descriptors()[-count_per_track:] for other in other_galleries),
    ]
    labels = np.repeat([0, *range(len(other_galleries) + 1)], [len(chain) for chain in chains])
    background = gallery.get_background_descriptors()
    starts = np.vstack([*chains, background])
    ends = np.vstack([*(np.vstack([chain[1:], chain[-1:]]) for chain in chains), background])
    targets = np.zeros((len(starts), len(other_galleries) + 1))
    targets[np.arange(len(labels)), labels] = 1
    beta = fit_ridge(
        compute_dipole_activations(starts, starts, ends, DIPOLE_WIDTH).astype(np.float64),
        targets,
        RIDGE,
    )
    return DipoleClassifier(starts, ends, beta.astype(np.float32))
