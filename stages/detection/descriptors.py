"""Describes a fish's colors and markings in a few numbers that ignore which way it faces."""

import cv2
import numpy as np

from finwake.stages.core.boxes import compute_center, create_box_from_center
from finwake.stages.core.image_ops import crop_and_resize
from finwake.stages.core.types import Array, Image

CROP_SIZE = (20, 10)
INNER_FRACTION = 0.7  # of a box's sides; the rest is mostly water
# Typical differences between two views of one fish, in 8-bit Lab levels, for the channels' means,
# standard deviations, horizontal gradients and vertical gradients.
FEATURE_SCALES = np.array([(30, 6, 7), (14, 4, 5), (5, 1.5, 2), (7, 2, 2.5)], np.float32).ravel()
DESCRIPTOR_LENGTH = len(FEATURE_SCALES)
_WEIGHTS = np.outer(*(np.hanning(side + 4)[2:-2] for side in CROP_SIZE[::-1])).astype("f4").ravel()
_WEIGHTS /= _WEIGHTS.sum()


def compute_descriptors(image: Image, boxes: Array) -> Array:
    """Return one row for each of `boxes`. Two views of one fish are about one unit apart."""
    crops = np.empty((len(boxes), *CROP_SIZE[::-1], 3), np.float32)
    for crop, box in zip(crops, boxes.tolist(), strict=True):
        inner = create_box_from_center(*compute_center(box), *np.multiply(box[2:], INNER_FRACTION))
        crop[:] = cv2.cvtColor(crop_and_resize(image, inner, *CROP_SIZE), cv2.COLOR_BGR2Lab)

    def compute_mean(values: Array) -> Array:
        return _WEIGHTS @ values.reshape(len(boxes), len(_WEIGHTS), 3)

    means = compute_mean(crops)
    deviations = np.sqrt(compute_mean((crops - means[:, None, None]) ** 2))
    gradients = [compute_mean(np.abs(np.gradient(crops, axis=axis))) for axis in (2, 1)]
    return np.hstack([means, deviations, *gradients]) / FEATURE_SCALES
