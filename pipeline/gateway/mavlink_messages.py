"""Builds the messages of the MAVLink camera protocol. In them, 0 and NaN mean unknown."""

import math
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as dialect

from finwake.pipeline.runtime.messages import CaptureStatus
from finwake.stages.core.boxes import clip_box, compute_center
from finwake.stages.core.types import FrameInfo, TrackRecord

_CAMERA_NAME = b"Finwake".ljust(32, b"\0")
# QGroundControl 5.0 shows its camera panel, with the tracking button, only for a capture flag.
_CAPABILITY_FLAGS = (
    dialect.CAMERA_CAP_FLAGS_CAPTURE_VIDEO
    | dialect.CAMERA_CAP_FLAGS_HAS_TRACKING_POINT
    | dialect.CAMERA_CAP_FLAGS_HAS_TRACKING_RECTANGLE
)
_ENCODINGS = {
    "h264": dialect.VIDEO_STREAM_ENCODING_H264,
    "hevc": dialect.VIDEO_STREAM_ENCODING_H265,
}


def create_description_message(
    message_id: float | None, capture: CaptureStatus, pilot_stream: str | None, uptime_ms: int
) -> Any:
    """Return the message that describes the camera or its stream, or None if there is none.

    Args:
        message_id: The MAVLink id of the requested message.
        capture: Gives the frame size and the codec.
        pilot_stream: The UDP port or RTSP URL to advertise, if any.
        uptime_ms: The message's `time_boot_ms`.
    """
    size = [min(length, 65535) for length in capture.frame_size]
    stream_status = dialect.VIDEO_STREAM_STATUS_FLAGS_RUNNING, 0, *size, 0, 0, 0
    match message_id:
        case dialect.MAVLINK_MSG_ID_CAMERA_INFORMATION:
            stream_flag = dialect.CAMERA_CAP_FLAGS_HAS_VIDEO_STREAM if pilot_stream else 0
            flags, optics = _CAPABILITY_FLAGS | stream_flag, [math.nan] * 3
            return dialect.MAVLink_camera_information_message(
                uptime_ms, _CAMERA_NAME, _CAMERA_NAME, 0, *optics, *size, 0, flags, 0, b""
            )
        case dialect.MAVLINK_MSG_ID_CAMERA_SETTINGS:
            mode = dialect.CAMERA_MODE_VIDEO
            return dialect.MAVLink_camera_settings_message(uptime_ms, mode, math.nan, math.nan)
        # QGroundControl keeps the first encoding that it receives, and reads unknown as H.264.
        case dialect.MAVLINK_MSG_ID_VIDEO_STREAM_INFORMATION if (
            pilot_stream and capture.codec in _ENCODINGS
        ):
            is_udp, encoding = pilot_stream.isdecimal(), _ENCODINGS[capture.codec]
            kind = dialect.VIDEO_STREAM_TYPE_RTPUDP if is_udp else dialect.VIDEO_STREAM_TYPE_RTSP
            return dialect.MAVLink_video_stream_information_message(
                1, 1, kind, *stream_status, b"Pilot's view", pilot_stream.encode(), encoding
            )
        case dialect.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS if pilot_stream:
            return dialect.MAVLink_video_stream_status_message(1, *stream_status)
    return None


def create_capture_status(duration_s: float | None, free_bytes: int | None, uptime_ms: int) -> Any:
    """`duration_s` is the time since the video capture started, or None if it is not running."""
    duration_ms, free_mib = int(1000 * (duration_s or 0)) % 2**32, (free_bytes or 0) / 2**20
    return dialect.MAVLink_camera_capture_status_message(
        uptime_ms, 0, duration_s is not None, 0, duration_ms, free_mib
    )


def create_idle_status() -> Any:
    """The tracking status for no box. QGroundControl draws a box for every other status."""
    return dialect.MAVLink_camera_tracking_image_status_message(
        dialect.CAMERA_TRACKING_STATUS_FLAGS_IDLE, 0, 0, *[math.nan] * 7
    )


def create_active_status(record: TrackRecord, frame: FrameInfo, tracking_mode: int) -> Any:
    """The tracking status for `record`, in coordinates from 0 to 1."""
    x, y = record.x / frame.width, record.y / frame.height
    box = clip_box((x, y, record.w / frame.width, record.h / frame.height), 1, 1)
    left, top, width, height = box
    return dialect.MAVLink_camera_tracking_image_status_message(
        dialect.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE,
        tracking_mode,
        dialect.CAMERA_TRACKING_TARGET_DATA_IN_STATUS,
        *(*compute_center(box), max(record.w, record.h) / 2 / frame.width),
        *(left, top, left + width, top + height),
    )
