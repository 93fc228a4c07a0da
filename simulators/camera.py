"""A camera that sends H.264 as RTP."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from finwake.simulators.network import DatagramBurst
from finwake.simulators.scene.scenarios import create_reef_scene
from finwake.stages.core.types import Image
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.writer import LowLatencyEncoder

ENDLESS_S = 1e7
TICK_S = Fraction(1, 90_000)
_RTP_OPTIONS = {"packetsize": "1400", "payload_type": "96", "rtpflags": "skip_rtcp"}


def create_endless_reef_scene(seed: int) -> Iterable[tuple[float, Image]]:
    return create_reef_scene(seed, ENDLESS_S)


def read_video_frames(video: Path, loop: bool) -> Iterator[tuple[float, Image]]:
    offset_s = 0.0
    while True:
        with VideoReader(video) as reader:
            for frame in reader:
                yield offset_s + frame.time_s, reader.convert_frame(frame)
        offset_s += frame.end_time_s
        if not loop:
            return


def encode_frames(images: Iterable[tuple[float, Image]]) -> Iterator[tuple[float, bytes]]:
    encoder = LowLatencyEncoder()
    for time_s, image in images:
        yield time_s, encoder.encode_frame(av.VideoFrame.from_ndarray(image, "bgr24"))[0]


class _DatagramSink(list[bytes]):
    """A file-like sink for FFmpeg's RTP muxer, which writes one datagram per call."""

    def write(self, datagram: bytes) -> None:
        self.append(bytes(datagram))


def packetize_frames(
    frames: Iterable[tuple[float, bytes]], codec: str = "h264"
) -> Iterator[DatagramBurst]:
    """Yield the RTP datagrams of each (time in seconds, encoded frame) pair."""
    datagrams: Any = _DatagramSink()
    with av.open(datagrams, "w", format="rtp", container_options=_RTP_OPTIONS) as muxer:
        # The muxer requires a size, although RTP does not carry it.
        stream, ticks = muxer.add_mux_stream(codec, width=2, height=2, time_base=TICK_S), -1
        for time_s, data in frames:
            packet, ticks = av.Packet(data), max(round(time_s / TICK_S), ticks + 1)
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, TICK_S, ticks, ticks
            muxer.mux(packet)
            yield time_s, list(datagrams)
            datagrams.clear()
