"""One level of the 2D discrete wavelet transform, and its inverse.

A matrix product with PyWavelets' filters gives the same bands as `pywt.dwt2`, and is faster because
it filters whole rows at once.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import pywt
from numpy.lib.stride_tricks import as_strided

from finwake.stages.core.types import Array

WAVELET = pywt.Wavelet("sym4")  # orthogonal and nearly symmetric
FILTER_LENGTH = WAVELET.dec_len
# Analysis maps adjacent rows to a low-pass and a high-pass row; synthesis is the inverse.
_ANALYSIS = np.array([WAVELET.rec_lo, WAVELET.rec_hi], np.float32)
_SYNTHESIS = _ANALYSIS.T.reshape(-1, 2, 2)[::-1].swapaxes(0, 1).reshape(2, FILTER_LENGTH)


def decompose_image(image: Array) -> tuple[Array, Sequence[Array]]:
    """Return the approximation, and the horizontal, vertical and diagonal bands."""
    halves = _split_rows(cv2.transpose(image))
    low_pass, *bands = (band for half in halves for band in _split_rows(cv2.transpose(half)))
    return low_pass, bands


def reconstruct_image(low_pass: Array, bands: Sequence[Array]) -> Array:
    """Invert `decompose_image`. An odd dimension comes back one larger."""
    halves = (cv2.transpose(_merge_rows(*pair)) for pair in ((low_pass, bands[0]), bands[1:]))
    return cv2.transpose(_merge_rows(*halves))


def _split_rows(rows: Array) -> tuple[Array, Array]:
    padded = cv2.copyMakeBorder(
        rows, FILTER_LENGTH - 2, FILTER_LENGTH - 1, 0, 0, cv2.BORDER_REFLECT
    )
    interleaved = _filter_rows(_ANALYSIS, padded)
    return interleaved[::2], interleaved[1::2]


def _merge_rows(low: Array, high: Array) -> Array:
    return _filter_rows(_SYNTHESIS, np.hstack([low, high]).reshape(-1, low.shape[1]))


def _filter_rows(filters: Array, rows: Array) -> Array:
    """Apply both filters at every second row, and interleave their outputs."""
    (height, width), (row_step, step) = rows.shape, rows.strides
    shape = (height - FILTER_LENGTH) // 2 + 1, FILTER_LENGTH, width
    return (filters @ as_strided(rows, shape, (2 * row_step, row_step, step))).reshape(-1, width)
