"""Small encoded streams, and their RTP packetization and depacketization."""

from fractions import Fraction
from functools import cache

import av
import numpy as np

from finwake.simulators.camera import packetize_frames
from finwake.stages.video.streams.base import StreamStats
from finwake.stages.video.streams.rtp import RtpDepacketizer

FRAME_COUNT, KEYFRAME_INTERVAL = 40, 10
_ENCODERS = {"h264": ("libx264", "x264-params"), "hevc": ("libx265", "x265-params")}


@cache
def encode_noise_frames(codec="h264", size=(128, 96)):
    """Return encoded frames of noise, so that each takes several datagrams."""
    name, option_name = _ENCODERS[codec]
    encoder = av.CodecContext.create(name, "w")
    encoder.width, encoder.height = size
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 30)
    parameter_text = f"keyint={KEYFRAME_INTERVAL}:scenecut=0" + (
        ":log-level=none" * (codec == "hevc")
    )
    encoder.options = {
        "preset": "ultrafast",
        "tune": "zerolatency",
        "threads": "1",
        option_name: parameter_text,
    }
    rng, frames = np.random.default_rng(0), []
    for index in range(FRAME_COUNT):
        frame = av.VideoFrame.from_ndarray(rng.integers(255, size=(*size[::-1], 3), dtype="u1"))
        frame.pts = index
        frames += map(bytes, encoder.encode(frame))
    return frames


def create_rtp_bursts(codec="h264", size=(128, 96), start_s=0.0):
    """Return (time, datagrams) pairs. Each call has its own SSRC, sequence numbers and clock."""
    timed_frames = (
        (start_s + index / 30, data) for index, data in enumerate(encode_noise_frames(codec, size))
    )
    return list(packetize_frames(timed_frames, codec))


def depacketize_bursts(bursts, stats=None):
    depacketizer, frames, time_s = RtpDepacketizer(stats or StreamStats()), [], 0
    for time_s, datagrams in bursts:
        for datagram in datagrams:
            depacketizer.add_datagram(datagram, time_s)
        frames += depacketizer.pop_frames(time_s)
    return frames + list(depacketizer.pop_frames(time_s + 1))
