"""Converts the color encodings that FFmpeg's scaler refuses or leaves unconverted."""

from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from finwake.stages.core.types import Array, Image

# Matrix coefficients, as ITU-T H.273 numbers them.
_YCGCO_MATRIX, _BT2020_MATRIX = 8, 9
_YCGCO_TO_BGR = np.array([[1, -1, -1, 256], [1, 1, 0, -128], [1, -1, 1, 0]], np.float32)
# From ITU-R BT.2407, for linear light in BGR order.
_BT2020_TO_BT709 = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]], np.float32
)
_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
DISPLAY_GAMMA = 2.4  # ITU-R BT.1886
HIGHLIGHT_KNEE = 0.75  # of reference white; brighter HDR values are compressed, not clipped
_MAX_CODE = 2**16 - 1
_CODES_PER_WHITE = 2**14  # so linear light is clipped at four times reference white


def normalize_color(frame: av.VideoFrame) -> av.VideoFrame:
    """Return a frame that the scaler converts to the BGR values of a BT.709 display."""
    if frame.colorspace > _BT2020_MATRIX:  # the nearest matrix that the scaler supports
        frame.colorspace = _BT2020_MATRIX
    if frame.colorspace == _YCGCO_MATRIX:
        return av.VideoFrame.from_ndarray(_convert_ycgco(frame), "bgr24")
    if frame.color_trc in _HDR_TRANSFERS or frame.color_primaries == ColorPrimaries.BT2020:
        return av.VideoFrame.from_ndarray(_convert_to_bt709(frame), "bgr24")
    return frame


def _convert_ycgco(frame: av.VideoFrame) -> Image:
    frame.colorspace = _BT2020_MATRIX  # any supported tag lets the scaler upsample the planes
    planes = frame.reformat(format="yuv444p", dst_color_range=ColorRange.JPEG).to_ndarray()
    frame.colorspace = _YCGCO_MATRIX
    return cv2.transform(np.dstack(list(planes)), _YCGCO_TO_BGR)


def _convert_to_bt709(frame: av.VideoFrame) -> Image:
    decoding_table, encoding_table = _build_lookup_tables(frame.color_trc)
    signal: Array = frame.reformat(format="bgr48le", threads=1).to_ndarray()
    linear = decoding_table.take(signal)
    if frame.color_primaries == ColorPrimaries.BT2020:
        linear = cv2.transform(linear, _BT2020_TO_BT709)
    return encoding_table.take(linear)


@cache
def _build_lookup_tables(transfer: int) -> tuple[Array, Array]:
    """Return the tables from a 16-bit signal to 16-bit linear light, and from that to 8 bits."""
    codes = np.arange(_MAX_CODE + 1)
    linear = _linearize_signal(codes / _MAX_CODE, transfer) * _CODES_PER_WHITE
    light = codes / _CODES_PER_WHITE
    if transfer in _HDR_TRANSFERS:
        headroom = 1 - HIGHLIGHT_KNEE
        compressed = HIGHLIGHT_KNEE + headroom * np.tanh((light - HIGHLIGHT_KNEE) / headroom)
        light = np.where(light > HIGHLIGHT_KNEE, compressed, light)
    encoded = 255 * light.clip(0, 1) ** (1 / DISPLAY_GAMMA)
    return linear.round().clip(0, _MAX_CODE).astype(np.uint16), encoded.round().astype(np.uint8)


def _linearize_signal(signal: Array, transfer: int) -> Array:
    """Return display light relative to reference white, by the formulas of ITU-R BT.2100."""
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
        return 10_000 * ratio ** (16384 / 2610) / REFERENCE_WHITE_NITS
    if transfer == ColorTrc.ARIB_STD_B67:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene_light = np.where(signal <= 0.5, signal**2 / 3, highlights)
        return 1000 * scene_light**1.2 / REFERENCE_WHITE_NITS
    return signal**DISPLAY_GAMMA
