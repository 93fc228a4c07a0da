"""The enhanced image region under a track's particles, from which every cue is computed."""

from functools import cache

import cv2
import numpy as np

from finwake.stages.core.image_ops import crop_and_resize
from finwake.stages.core.types import Array, Image
from finwake.stages.enhancement.enhancer import enhance_image

TARGET_SIZE_PX = 18  # of a box in the patch; detail against quadratic cost
MAX_PATCH_SIZE_PX = 160  # detail in a wide search against quadratic cost


class Patch:
    def __init__(self, image: Image, gains: Array | None, boxes: Array) -> None:
        low, high = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
        size = np.minimum(
            TARGET_SIZE_PX * (high - low) / boxes[:, 2:].mean(axis=0), MAX_PATCH_SIZE_PX
        ).round()
        self._origin, self._scale = low, size / (high - low)
        region = np.append(low, high - low)
        crop = crop_and_resize(image, tuple(region.tolist()), *size.astype(int).tolist())
        if gains is not None:
            crop = enhance_image(crop, gains, tuple(region / (image.shape[1::-1] * 2)))
        self.ycrcb = cv2.cvtColor(crop, cv2.COLOR_BGR2YCrCb)

    def sample_grid(self, plane: Array, boxes: Array, count: int, interpolation: int) -> Array:
        """Return the values of `plane` at a `count` × `count` grid in each box."""
        corners = ((boxes[:, :2] - self._origin) * self._scale - 0.5).astype(np.float32)
        sizes = (boxes[:, 2:] * self._scale).astype(np.float32)
        xs, ys = (
            corners[:, axis, None] + sizes[:, axis, None] * create_unit_grid(count)[axis]
            for axis in (0, 1)
        )
        return cv2.remap(plane, xs, ys, interpolation, borderMode=cv2.BORDER_REPLICATE)


@cache
def create_unit_grid(count: int) -> Array:
    """Return the x and y coordinates of a grid in the unit square, in row-major order."""
    coordinates = (np.arange(count, dtype=np.float32) + 0.5) / count
    return np.reshape(np.meshgrid(coordinates, coordinates), (2, -1))
