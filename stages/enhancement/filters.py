"""The homomorphic illumination filter and color correction (Nian et al., section 4.1).

Log luminance is slowly varying illumination plus reflectance. A Gaussian high-emphasis filter
attenuates the first and amplifies the second. Its low-pass term is computed once, on a thumbnail,
so that any region can then be filtered independently.
"""

import math

import cv2
import numpy as np

from finwake.stages.core.image_ops import compute_crop_transform
from finwake.stages.core.types import Array, Box, Image

LOW_GAIN = 0.85  # on illumination; lower equalizes a lamp's beam more, and flattens contrast
HIGH_GAIN = 1.1  # on reflectance; higher sharpens, and amplifies noise
LOW_PASS_SIGMA = 0.12  # of the Gaussian, as a fraction of the image size
GAIN_CELL_SIZE_PX = 4  # in thumbnail pixels; the map is sent with every frame
LOG_OFFSET = 16.0  # added before the logarithm, so that dark noise is not amplified
_POWERS = ((np.arange(256) + LOG_OFFSET) ** HIGH_GAIN).astype(np.float32)


def compute_illumination_gains(thumbnail: Array) -> Array:
    """Return a low-resolution map of multipliers, from a luminance thumbnail."""
    size = [math.ceil(dimension / GAIN_CELL_SIZE_PX) for dimension in thumbnail.shape[::-1]]
    logs = np.log(
        cv2.resize(thumbnail, size, interpolation=cv2.INTER_AREA) + np.float32(LOG_OFFSET)
    )
    illumination = cv2.GaussianBlur(logs, (0, 0), LOW_PASS_SIGMA * logs.size**0.5)
    return np.exp((LOW_GAIN - HIGH_GAIN) * illumination + (1 - LOW_GAIN) * illumination.mean())


def apply_homomorphic_filter(luminance: Array, gains: Array, region: Box) -> Array:
    """Filter 8-bit `luminance`, which lies at `region`, in fractions of the frame size."""
    height, width = luminance.shape
    window = np.multiply(region, gains.shape[::-1] * 2).tolist()
    local_gains = cv2.warpAffine(
        gains,
        compute_crop_transform(window, width, height),
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cv2.LUT(luminance, _POWERS) * local_gains - LOG_OFFSET


RED_COMPENSATION = 0.7  # fraction of red's deficit that is taken from green
CLIP_PERCENT = 0.2  # of each channel, clipped at each end of its range
STRETCH_RATIO = 0.85  # fraction of a full contrast stretch; higher overshoots
MIN_RANGE = 60.0  # gray levels; a narrower range is mostly noise, so is not fully stretched
CAST_REMOVAL_RATIO = (
    0.3  # fraction of the remaining cast that is removed; higher makes open water gray
)


def compute_color_matrix(thumbnail: Image) -> Array:
    """Return the 3 × 4 affine BGR map that compensates attenuation (the paper's equation 11)."""
    planes = thumbnail.reshape(-1, 3).T.astype(np.float32, order="C")
    _, green, red = planes.mean(axis=1)
    mixing = np.eye(3)
    mixing[2, 1] = RED_COMPENSATION * np.maximum(green - red, 0) / np.maximum(green, 1)
    mixed = np.sort(mixing.astype(np.float32) @ planes)  # quicker than `percentile`
    clip_count = int(CLIP_PERCENT / 100 * mixed.shape[1])
    low, high = mixed[:, clip_count], mixed[:, -1 - clip_count]
    span = np.maximum(high - low, MIN_RANGE)
    floor = np.clip((low + high - span) / 2, 0, 255 - np.minimum(span, 255))
    gains = 1 + STRETCH_RATIO * (255 / span - 1)
    offsets = -STRETCH_RATIO * floor * 255 / span
    means = gains * mixed.mean(axis=1) + offsets
    offsets += CAST_REMOVAL_RATIO * (means.mean() - means)
    return np.column_stack([gains[:, None] * mixing, offsets])
