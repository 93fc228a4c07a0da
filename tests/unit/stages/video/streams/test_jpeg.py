import struct

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rtp_streams import depacketize_bursts

from finwake.stages.video.streams.base import StreamStats

QUALITY, FRAGMENT_BYTES = 60, 200
IMAGE = cv2.resize(np.random.default_rng(0).integers(255, size=(6, 8, 3), dtype="u1"), (64, 48))


def create_payloads(restart_interval=0, width_blocks=8):
    """Return an image as libjpeg encodes it, and its RFC 2435 payloads without tables."""
    options = [cv2.IMWRITE_JPEG_QUALITY, QUALITY, cv2.IMWRITE_JPEG_RST_INTERVAL, restart_interval]
    data = cv2.imencode(".jpg", IMAGE, options)[1].tobytes()
    scan = data[data.index(b"\xff\xda") + 14 :]
    header = bytes([65 if restart_interval else 1, QUALITY, width_blocks, 6])
    header += struct.pack("!HH", restart_interval, 0xFFFF) if restart_interval else b""
    offsets = range(0, len(scan), FRAGMENT_BYTES)
    return data, [start.to_bytes(4) + header + scan[start:][:FRAGMENT_BYTES] for start in offsets]


def create_bursts(payloads, frame_count=1):
    def create_datagram(frame_index, index):
        marker_and_type = 96 | 0x80 * (index == len(payloads) - 1)
        number = frame_index * len(payloads) + index
        header = struct.pack("!BBHII", 0x80, marker_and_type, number, 3000 * frame_index, 7)
        return header + payloads[index]

    return [
        (frame_index / 30, [create_datagram(frame_index, index) for index in range(len(payloads))])
        for frame_index in range(frame_count)
    ]


def decode_image(data):
    return av.CodecContext.create("mjpeg", "r").decode(av.Packet(data))[0].to_ndarray()


@pytest.mark.parametrize("restart_interval", [0, 2])
def test_reassembled_image_decodes_like_original(restart_interval):
    original, payloads = create_payloads(restart_interval)
    (frame,) = depacketize_bursts(create_bursts(payloads))
    assert (frame.codec, frame.is_keyframe) == ("mjpeg", True)
    np.testing.assert_array_equal(decode_image(frame.data), decode_image(original))


@pytest.mark.parametrize("lost_index", [0, 1, -1])
def test_image_with_lost_fragment_is_dropped(lost_index):
    bursts = create_bursts(create_payloads()[1], 3)
    del bursts[1][1][lost_index]
    frames = depacketize_bursts(bursts)
    assert [round(30 * frame.pts_s) for frame in frames] == [0, 2]
    assert not any(frame.is_corrupt for frame in frames)


def test_image_too_wide_for_payload_format_names_limit():
    stats = StreamStats()
    assert not depacketize_bursts(create_bursts(create_payloads(width_blocks=0)[1]), stats)
    assert "2040" in stats.error_message


@given(st.sampled_from([0, 1, 64, 65]), st.binary(max_size=200), st.binary(min_size=1))
def test_malformed_payloads_raise_no_exception(image_type, first, second):
    frames = depacketize_bursts(create_bursts([bytes([0, 0, 0, 0, image_type]) + first, second]))
    assert len(frames) <= 1
