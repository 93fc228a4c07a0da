"""Decodes the five outputs of each grid cell into a score and a box."""

import numpy as np

from finwake.stages.core.types import Array, Box
from finwake.stages.models.preprocessing import CROP_SIZE_PX, GRID_SIZE, STRIDE_PX

OFFSET_UNIT_PX = 16.0  # of the offset from a cell to its box's center
SIZE_UNIT_PX = 32.0  # of the box's size, whose logarithm the network outputs
# The x and y of each cell in the crop, in row-major order.
CELL_CENTERS = STRIDE_PX * (np.indices((GRID_SIZE,) * 2, np.float32)[::-1].reshape(2, -1).T + 0.5)


def decode_top_cells(outputs: Array, region: Box, count: int) -> tuple[Array, Array, Array]:
    """Return the indices, boxes and scores of the `count` cells that score highest.

    Args:
        outputs: Cells × 5, for a crop of `region`.

    Returns:
        Boxes in the image's coordinates. A score is the IoU that the cell predicts for its box.
    """
    indices = np.argpartition(outputs[:, 0], -count)[-count:]
    cells, bounds = outputs[indices], np.array(region, np.float32)
    scale = bounds[2:] / CROP_SIZE_PX
    sizes = np.exp(cells[:, 3:]) * (SIZE_UNIT_PX * scale)
    centers = (CELL_CENTERS[indices] + OFFSET_UNIT_PX * cells[:, 1:3]) * scale + bounds[:2]
    boxes = np.concatenate([centers - sizes / 2, sizes], axis=1)
    return indices, boxes, 1 / (1 + np.exp(-cells[:, 0]))
