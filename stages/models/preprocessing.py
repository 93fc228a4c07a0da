"""The search region and the input tensor of the Siamese network, for tracking and for training.

The shipped weights were trained with these constants, so a change requires retraining.
"""

import math

import cv2
import numpy as np

from finwake.stages.core.boxes import compute_center, create_box_from_center
from finwake.stages.core.image_ops import INVERSE_LINEAR, compute_crop_transform, crop_and_resize
from finwake.stages.core.types import Array, Box, Image

CROP_SIZE_PX = 96
STRIDE_PX = 8
GRID_SIZE = CROP_SIZE_PX // STRIDE_PX  # output cells per side
TEMPLATE_GRID_SIZE = 4  # template points per side of the target's box
EMBEDDING_SIZE = 32

CONTEXT_FACTOR = 2.8  # side of the search region over that of the box
ASPECT_EXPONENT = 0.25  # the region's aspect ratio is the box's to this power
MAX_ASPECT_RATIO = 2.6  # a thinner box is padded to this ratio, so that the fish can turn
MAX_PADDING_FACTOR = 4.0  # of the short side, which must still cover a few pixels of the crop
FRAME_DIFFERENCE_INTERVAL_S = 0.08
SUPERSAMPLING_SCALE = 2.8  # the network tolerates aliasing, and supersampling is expensive
MAX_EARLY_CONVERSION_SCALE = 5  # up to this reduction, converting to BGRA before warping is faster

INPUT_CHANNELS = [0, 1, 2, 4, 5, 6]  # of two BGRA pixels; 8-bit kernels need a multiple of four
ZERO_POINT, LEVELS_PER_DEVIATION = 128, 28  # the 8-bit encoding of normalized values
MIN_CONTRAST = 3.0  # in gray levels; limits the amplification of noise in a flat crop


def compute_search_region(box: Box) -> Box:
    """Return the region in which to search for a target that is predicted at `box`."""
    min_side = max(box[2:]) / MAX_ASPECT_RATIO
    width, height = (max(side, min(min_side, MAX_PADDING_FACTOR * side)) for side in box[2:])
    side, aspect = CONTEXT_FACTOR * (width * height) ** 0.5, (width / height) ** ASPECT_EXPONENT
    return create_box_from_center(*compute_center(box), side * aspect, side / aspect)


def crop_search_region(image: Image, region: Box) -> Image:
    """Return `region` at the network's input size, as BGRA, which OpenCV warps faster than BGR."""
    (x, y, width, height), size = region, (CROP_SIZE_PX, CROP_SIZE_PX)
    if width * height > (MAX_EARLY_CONVERSION_SCALE * CROP_SIZE_PX) ** 2:
        crop = crop_and_resize(image, region, *size, SUPERSAMPLING_SCALE)
        return cv2.cvtColor(crop, cv2.COLOR_BGR2BGRA)
    left = min(max(int(x) - 1, 0), image.shape[1] - 1)
    top = min(max(int(y) - 1, 0), image.shape[0] - 1)
    pixels = image[top : max(int(y + height) + 2, 1), left : max(int(x + width) + 2, 1)]
    pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA)
    return crop_and_resize(pixels, (x - left, y - top, width, height), *size, SUPERSAMPLING_SCALE)


def to_crop_coordinates(box: Box, region: Box, crop_size: int = CROP_SIZE_PX) -> Box:
    """Convert `box` from the image's coordinates to those of a square crop of `region`."""
    scale_x, scale_y = crop_size / region[2], crop_size / region[3]
    x, y, width, height = box
    return (x - region[0]) * scale_x, (y - region[1]) * scale_y, width * scale_x, height * scale_y


def align_previous_crop(previous: Image, previous_region: Box, crop: Image, region: Box) -> Image:
    """Resample `previous` to `region`. Pixels that it does not cover are copied from `crop`."""
    size = (CROP_SIZE_PX, CROP_SIZE_PX)
    return cv2.warpAffine(
        previous,
        compute_crop_transform(to_crop_coordinates(region, previous_region), *size),
        size,
        dst=crop.copy(),
        flags=INVERSE_LINEAR,
        borderMode=cv2.BORDER_TRANSPARENT,
    )


def build_input_tensor(crop: Image, previous_crop: Image) -> Array:
    """Return eight 8-bit channels: the normalized BGRA crop, then its frame difference."""
    means, deviations = (values.ravel().tolist()[:3] for values in cv2.meanStdDev(crop))
    gain = LEVELS_PER_DEVIATION / (math.hypot(*deviations) / 3**0.5 + MIN_CONTRAST)
    blue, green, red = (ZERO_POINT - gain * mean for mean in means)
    transform = np.array([[gain, 0, 0, blue], [0, gain, 0, green], [0, 0, gain, red]])
    colors = cv2.transform(cv2.cvtColor(crop, cv2.COLOR_BGRA2BGR), transform)  # slow on BGRA
    normalized = cv2.cvtColor(colors, cv2.COLOR_BGR2BGRA)
    difference = cv2.addWeighted(crop, gain, previous_crop, -gain, ZERO_POINT)
    # Merging BGRA pixels as 32-bit words is four times as fast as merging channels.
    return cv2.merge([normalized.view("i4"), difference.view("i4")]).view("u1")
