"""Probes a recording's frame count and duration from its packets, with no decoding."""

from collections.abc import Iterator
from pathlib import Path

import av

from finwake.stages.video.container import PacketReader
from finwake.stages.video.timestamps import Timestamp

PROBE_MARGIN_S = 0.001  # past the requested time, which may be exactly when a frame ends


def scan_packets(path: Path) -> Iterator[tuple[Timestamp, av.Packet]]:
    demuxer = PacketReader(path)
    with demuxer.container:
        yield from demuxer.read_packets()


def probe_video(path: Path, frame_limit: int, time_limit_s: float) -> tuple[int, float]:
    """Return the frame count and duration, stopping once they exceed both limits.

    Both are upper bounds, since corrupt packets may not decode.
    """
    demuxer = PacketReader(path)
    frame_count, duration_s, origin_s = 0, 0.0, None
    with demuxer.container:
        for timestamp, packet in demuxer.read_packets():
            if frame_count > frame_limit and duration_s > time_limit_s + PROBE_MARGIN_S:
                break
            if packet.is_discard:  # outside the edit list of a trimmed MP4
                continue
            if origin_s is None:
                origin_s = timestamp.time_s
            elif timestamp.time_s < origin_s:  # a B-frame that is displayed before the first packet
                duration_s, origin_s = duration_s + origin_s - timestamp.time_s, timestamp.time_s
            frame_count += 1
            duration_s = max(duration_s, timestamp.time_s - origin_s + 1 / demuxer.frame_rate)
    return frame_count, duration_s
