"""Reassembles JPEG images from RTP payloads (RFC 2435), which omit the JPEG headers."""

import struct
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from finwake.stages.core.errors import FinwakeError

_HEADER_BYTES = 8
_LUMA_SAMPLING = {0: 0x21, 1: 0x22}  # by RTP type: 4:2:2 and 4:2:0
_RESTART_FLAG = 64  # added to the type if the scan has restart markers
_MIN_INLINE_QUALITY = 128  # from this Q value, the quantization tables are in the payload
_TABLE_BYTES = 64
_SOF, _SOS, _DQT, _DRI = b"\xff\xc0", b"\xff\xda", b"\xff\xdb", b"\xff\xdd"
_SOI, _EOI = b"\xff\xd8", b"\xff\xd9"


def is_jpeg_start(payload: bytes | None) -> bool:
    """Return whether this is an image's first payload. No H.264 or H.265 header is all zeros."""
    return (
        payload is not None
        and len(payload) > _HEADER_BYTES
        and payload[:4] == bytes(4)
        and payload[4] & ~_RESTART_FLAG in _LUMA_SAMPLING
    )


class JpegAssembler:
    def __init__(self) -> None:
        self._tables = b""  # a sender may send them once

    def assemble_image(self, payloads: Sequence[bytes]) -> bytes | None:
        """Return a JPEG file, or None if a fragment is missing.

        The file has no Huffman tables, so a decoder uses the standard ones, as RFC 2435 requires.

        Raises:
            FinwakeError: The image is too large for the payload format.
        """
        if not is_jpeg_start(first := payloads[0]):
            return None
        image_type, quality, width_blocks, height_blocks = first[4:_HEADER_BYTES]
        if not (width_blocks and height_blocks):
            raise FinwakeError("MJPEG over RTP is limited to 2040 pixels a side: lower the size")
        header_length = _HEADER_BYTES + 4 * bool(image_type & _RESTART_FLAG)
        scan = bytearray(first[header_length:])
        if quality >= _MIN_INLINE_QUALITY:
            end = 4 + int.from_bytes(scan[2:4])
            self._tables = bytes(scan[4:end]) or self._tables
            del scan[:end]
        else:
            self._tables = _get_standard_tables(quality)
        for payload in payloads[1:]:
            if int.from_bytes(payload[1:4]) != len(scan):
                return None
            scan += payload[header_length:]
        if len(self._tables) < _TABLE_BYTES:
            return None
        luma_table, chroma_table = self._tables[:_TABLE_BYTES], self._tables[-_TABLE_BYTES:]
        components = [1, _LUMA_SAMPLING[image_type & ~_RESTART_FLAG], 0, 2, 0x11, 1, 3, 0x11, 1]
        frame_header = struct.pack("!BHHB", 8, 8 * height_blocks, 8 * width_blocks, 3)
        restart_interval = first[_HEADER_BYTES:header_length][:2]
        return b"".join(
            [
                _SOI,
                _encode_segment(_DQT, b"\0" + luma_table + b"\1" + chroma_table),
                _encode_segment(_DRI, restart_interval) if restart_interval else b"",
                _encode_segment(_SOF, frame_header + bytes(components)),
                _encode_segment(_SOS, bytes([3, 1, 0, 2, 0x11, 3, 0x11, 0, 63, 0])),
                scan.removesuffix(_EOI),
                _EOI,
            ]
        )


def _encode_segment(marker: bytes, body: bytes) -> bytes:
    return marker + (len(body) + 2).to_bytes(2) + body


@cache
def _get_standard_tables(quality: int) -> bytes:
    """RFC 2435 scales the tables as libjpeg does, so they are read from an encoded image."""
    options = [cv2.IMWRITE_JPEG_QUALITY, min(max(quality, 1), 99)]
    data = cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8), options)[1].tobytes()
    return b"".join(segment[3 : 3 + _TABLE_BYTES] for segment in data.split(_DQT)[1:3])
