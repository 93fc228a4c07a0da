"""The interface between a live video source and the capture stage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

# The troubleshooting hint for a source that has delivered frames before.
STREAM_STOPPED_HINT = "it has stopped, so check the tether and the camera"


@dataclass(frozen=True, slots=True)
class EncodedFrame:
    """One access unit, as the camera sent it."""

    codec: str  # FFmpeg's codec name
    data: bytes
    pts_s: float | None  # on the camera's clock
    arrival_time_s: float  # on the local monotonic clock
    is_keyframe: bool  # decoding can start here
    # The first frame of a new stream, whose clock is unrelated to the previous stream's.
    is_discontinuity: bool = False
    is_corrupt: bool = False  # packets were lost in it, or just before it


@dataclass(slots=True)
class StreamStats:
    """Reception counters. The source's thread writes them, and any thread may read them."""

    packet_count: int = 0
    lost_packet_count: int = 0
    error_message: str = ""  # why a reachable camera delivers no frames, and the fix
    sender_warning: str = ""  # while a second stream arrives at the same port


class StreamSource(Protocol):
    name: str  # for display; contains no password
    troubleshooting_hint: str  # shown while no frames arrive
    stats: StreamStats

    def __iter__(self) -> Iterator[EncodedFrame]:
        """Yield frames indefinitely, blocking during outages."""
