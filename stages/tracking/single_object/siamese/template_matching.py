"""Locates a target by normalized cross-correlation (NCC), at a fraction of the network's cost."""

import cv2

from finwake.stages.core.boxes import compute_center, create_box_from_center
from finwake.stages.core.image_ops import INVERSE_LINEAR, compute_crop_transform
from finwake.stages.core.types import Array, Box, Image

PATCH_SIZE_PX = 16
SEARCH_RADIUS_PX = 2  # in the patch's pixels


def extract_patch(image: Image, box: Box, size_px: int = PATCH_SIZE_PX) -> Image:
    """Return `box` as a small grayscale square."""
    size = (size_px, size_px)
    pixels = cv2.warpAffine(image, compute_crop_transform(box, *size), size, flags=INVERSE_LINEAR)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def match_template(patch: Image, image: Image, box: Box) -> tuple[Box | None, float]:
    """Return the best match of `patch` near `box`, and its NCC.

    The box is None if the maximum is on the border of the search range.
    """
    (x, y), (width, height) = compute_center(box), box[2:]
    size_px = PATCH_SIZE_PX + 2 * SEARCH_RADIUS_PX
    scale = size_px / PATCH_SIZE_PX
    region = create_box_from_center(x, y, scale * width, scale * height)
    response = cv2.matchTemplate(extract_patch(image, region, size_px), patch, cv2.TM_CCOEFF_NORMED)
    _, correlation, _, (column, row) = cv2.minMaxLoc(response)
    if not (0 < column < 2 * SEARCH_RADIUS_PX and 0 < row < 2 * SEARCH_RADIUS_PX):
        return None, correlation
    dx, dy = _refine_peak(response[row], column), _refine_peak(response[:, column], row)
    return create_box_from_center(x + dx * width, y + dy * height, width, height), correlation


def _refine_peak(values: Array, index: int) -> float:
    """Return the offset, in box sides, of the vertex of a parabola through the maximum."""
    previous, peak, following = values[index - 1 : index + 2].tolist()
    fraction = (following - previous) / (2 * (2 * peak - previous - following) + 1e-6)
    return (index + fraction - SEARCH_RADIUS_PX) / PATCH_SIZE_PX
