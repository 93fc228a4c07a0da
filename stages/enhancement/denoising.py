"""Denoising by bivariate shrinkage of wavelet coefficients (Nian et al., section 4.1).

The rule is Şendur and Selesnick's: a coefficient is shrunk according to the joint magnitude of
itself and its parent, one scale coarser. The noise level is estimated from the image.
"""

import cv2
import numpy as np

from finwake.stages.core.types import Array
from finwake.stages.enhancement.wavelets import (
    FILTER_LENGTH,
    decompose_image,
    reconstruct_image,
)

LEVEL_COUNT = 2  # noise in coarser levels is negligible
NEIGHBORHOOD_SIZE = (7, 7)  # coefficients over which the signal variance is estimated
GAUSSIAN_MAD = 0.6745  # the median absolute value of unit Gaussian noise
NOISE_SAMPLE_COUNT = 4096


def denoise_luminance(luminance: Array) -> Array:
    height, width = luminance.shape
    low_pass, details = luminance, []
    for _ in range(LEVEL_COUNT + 1):  # the last level only provides parents
        approximation = low_pass
        low_pass, bands = decompose_image(low_pass)
        details.append(bands)
    finest = details[0][2]
    sample = finest.flat[:: finest.size // NOISE_SAMPLE_COUNT | 1]
    noise_sigma = float(np.median(np.abs(sample))) / GAUSSIAN_MAD
    for level in reversed(range(LEVEL_COUNT)):
        pairs = zip(details[level], details[level + 1], strict=True)
        bands = [
            shrink_band(band, _upsample_parent(parent, band.shape), noise_sigma)
            for band, parent in pairs
        ]
        rows, columns = bands[0].shape
        approximation = reconstruct_image(approximation[:rows, :columns], bands)
    return approximation[:height, :width]


def shrink_band(band: Array, parent: Array, noise_sigma: float) -> Array:
    """Return `band` × max(0, 1 - √3 σ² / (signal σ × joint magnitude)), for noise σ."""
    # In place, since allocating a full-size band costs more than the arithmetic.
    squared_magnitude = band * band
    signal: Array = cv2.blur(squared_magnitude, NEIGHBORHOOD_SIZE)
    signal -= noise_sigma**2
    signal *= cv2.accumulateSquare(parent, squared_magnitude)
    threshold = 3**0.5 * noise_sigma**2 + 1e-9
    denominator = cv2.sqrt(cv2.max(signal, threshold**2, signal), signal)
    shrinkage = np.divide(band, denominator, out=denominator)
    return cv2.scaleAdd(shrinkage, -threshold, band, shrinkage)


def _upsample_parent(parent: Array, shape: tuple[int, ...]) -> Array:
    """Return the parent of each coefficient in a band of `shape`."""
    offset = FILTER_LENGTH // 2 - 1  # padding shifts each level by this many finer coefficients
    upsampled = cv2.resize(parent, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    return upsampled[offset : offset + shape[0], offset : offset + shape[1]]
