"""The 324 HOG features of a box (Yu et al., section III and equations 10 and 11)."""

import cv2
import numpy as np

from finwake.stages.core.boxes import compute_center, create_box_from_center
from finwake.stages.core.image_ops import crop_and_resize
from finwake.stages.core.types import Array, Box, Image

FEATURE_COUNT = 324  # 3 × 3 blocks of 2 × 2 cells of 9 bins
WINDOW_PX = 24  # every box is resampled to this size; detail against quadratic cost
STRIDE_PX = 3  # of the sliding window: half a cell
BLOCK_SIGMA_PX = 8  # of a block's Gaussian window; wide enough to include the corners
CONTEXT_RATIO = 1.2  # window size over box size, so that the outline is in the outer cells


class HogExtractor:
    def __init__(self) -> None:
        window, block, cell = ((WINDOW_PX // parts,) * 2 for parts in (1, 2, 4))
        self._descriptor = cv2.HOGDescriptor(
            window,
            block,
            cell,
            cell,
            9,
            _gammaCorrection=True,
            _signedGradient=True,
            _winSigma=BLOCK_SIGMA_PX,
        )

    def compute_features(self, image: Image, boxes: Array) -> Array:
        """Return boxes × `FEATURE_COUNT` features."""
        tile_size_px = WINDOW_PX + 2  # the gradient at a window's edge needs the pixel beyond
        tiles = [_crop_window(image, box, tile_size_px, tile_size_px) for box in boxes.tolist()]
        corners = [(1, 1 + tile_size_px * index) for index in range(len(tiles))]
        features = self._descriptor.compute(np.vstack(tiles), locations=corners)
        return np.reshape(features, (-1, FEATURE_COUNT))

    def compute_sliding_features(
        self, image: Image, box: Box, radius_px: float
    ) -> tuple[Array, Array, Image]:
        """Return a grid of boxes within `radius_px` of `box`, their features, and the crop."""
        steps = [STRIDE_PX * CONTEXT_RATIO * dimension / WINDOW_PX for dimension in box[2:]]
        x_step_count, y_step_count = (max(round(radius_px / step), 1) for step in steps)
        crop = _crop_window(
            image,
            box,
            *(WINDOW_PX + 2 * STRIDE_PX * count for count in (x_step_count, y_step_count)),
        )
        features = self._descriptor.compute(crop, (STRIDE_PX, STRIDE_PX))
        boxes = np.tile(box, (2 * y_step_count + 1, 2 * x_step_count + 1, 1)).astype(np.float32)
        boxes[..., 0] += steps[0] * np.arange(-x_step_count, x_step_count + 1)
        boxes[..., 1] += steps[1] * np.arange(-y_step_count, y_step_count + 1)[:, None]
        return boxes, np.reshape(features, (-1, FEATURE_COUNT)), crop


def _crop_window(image: Image, box: Box, width: int, height: int) -> Image:
    """Return a crop centered on `box`, scaled so that its window is `WINDOW_PX` square."""
    scale = CONTEXT_RATIO / WINDOW_PX
    region = create_box_from_center(
        *compute_center(box), scale * width * box[2], scale * height * box[3]
    )
    return crop_and_resize(image, region, width, height)
