"""Serializes each frame's tracks, and publishes them as msgpack on a ZeroMQ PUB socket."""

import socket
from typing import Any

import msgspec
import zmq

from finwake.stages.core.messages import FrameResult

MAX_QUEUED_FRAMES = 300  # per subscriber; a slower subscriber misses frames
MAX_SUBSCRIPTION_BYTES = 1024
_RECORD_KEYS = ("track_id", "x", "y", "w", "h", "status", "confidence")


def serialize_tracks(result: FrameResult) -> dict[str, Any]:
    """Return the per-frame document that ZeroMQ, MQTT and the console share."""
    frame = result.frame
    return {
        "frame": frame.index,
        "time_s": frame.time_s,
        "width": frame.width,
        "height": frame.height,
        "telemetry": frame.telemetry,
        "tracks": [{key: getattr(row, key) for key in _RECORD_KEYS} for row in result.records],
    }


class TrackPublisher:
    def __init__(self, listener: socket.socket) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PUB)
        self._socket.set(zmq.SNDHWM, MAX_QUEUED_FRAMES)
        self._socket.set(zmq.MAXMSGSIZE, MAX_SUBSCRIPTION_BYTES)
        self._socket.set(zmq.USE_FD, listener.fileno())
        listener.setblocking(False)
        # With USE_FD, ZeroMQ requires an address but listens on `listener`.
        self._socket.bind(f"tcp://127.0.0.1:{listener.getsockname()[1]}")

    def publish_tracks(self, result: FrameResult) -> None:
        self._socket.send(msgspec.msgpack.encode(serialize_tracks(result)))
