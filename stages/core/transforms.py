"""Similarity transforms that describe camera motion, and their application to boxes."""

import math

import numpy as np

from finwake.stages.core.boxes import compute_center, create_box_from_center
from finwake.stages.core.types import Array, Box, SimilarityTransform

IDENTITY_TRANSFORM: SimilarityTransform = (1.0, 0.0, 0.0, 0.0)


def warp_box(box: Box, transform: SimilarityTransform | None) -> Box:
    """Return the position of a static object's `box` after the camera motion `transform`."""
    if transform is None:
        return box
    (a, b, c, d), (x, y) = transform, compute_center(box)
    scale = math.hypot(a, b)
    return create_box_from_center(
        a * x - b * y + c, b * x + a * y + d, scale * box[2], scale * box[3]
    )


def to_affine_matrix(transform: SimilarityTransform) -> Array:
    a, b, c, d = transform
    return np.array([[a, -b, c], [b, a, d]])


def compute_residual_transform(
    total: SimilarityTransform, partial: SimilarityTransform
) -> SimilarityTransform:
    """Return the transform that, applied after `partial`, gives `total`."""
    rotation_scale = complex(*total[:2]) / complex(*partial[:2])
    translation = complex(*total[2:]) - rotation_scale * complex(*partial[2:])
    return rotation_scale.real, rotation_scale.imag, translation.real, translation.imag
