"""The MAVLink camera protocol, through which QGroundControl starts and stops tracks.

Every outgoing MAVLink message is sent from here, and none of them is a command.
"""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as dialect

from finwake.pipeline.gateway.mavlink_messages import (
    create_active_status,
    create_capture_status,
    create_description_message,
    create_idle_status,
)
from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.monitoring.status import RecordingStatus
from finwake.pipeline.telemetry.mavlink import GROUND_STATION_SYSTEM
from finwake.stages.core.boxes import compute_center
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import PointPromptCommand, StartTrackCommand

COMPONENT_IDS = range(101, 106)  # the vehicle's own camera is 100
DEFAULT_SYSTEM_ID = 1
HEARTBEAT_INTERVAL_S = 1.0
DISCOVERY_DELAY_S = 1.5  # before the first heartbeat, to learn which ids are in use
MIN_STATUS_INTERVAL_S = 0.1
_TRACKING_STATUS_ID = dialect.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS
_CAPTURE_STATUS_ID = dialect.MAVLINK_MSG_ID_CAMERA_CAPTURE_STATUS
# The deprecated commands that each request one message.
_REQUESTED_MESSAGE_IDS = {
    dialect.MAV_CMD_REQUEST_CAMERA_INFORMATION: dialect.MAVLINK_MSG_ID_CAMERA_INFORMATION,
    dialect.MAV_CMD_REQUEST_CAMERA_SETTINGS: dialect.MAVLINK_MSG_ID_CAMERA_SETTINGS,
    dialect.MAV_CMD_REQUEST_CAMERA_CAPTURE_STATUS: _CAPTURE_STATUS_ID,
    dialect.MAV_CMD_REQUEST_VIDEO_STREAM_INFORMATION: (
        dialect.MAVLINK_MSG_ID_VIDEO_STREAM_INFORMATION
    ),
    dialect.MAV_CMD_REQUEST_VIDEO_STREAM_STATUS: dialect.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS,
}
_MESSAGE_COMMANDS = (
    *_REQUESTED_MESSAGE_IDS,
    dialect.MAV_CMD_REQUEST_MESSAGE,
    dialect.MAV_CMD_SET_MESSAGE_INTERVAL,
)
_TRACKING_MODES = {
    dialect.MAV_CMD_CAMERA_TRACK_POINT: dialect.CAMERA_TRACKING_MODE_POINT,
    dialect.MAV_CMD_CAMERA_TRACK_RECTANGLE: dialect.CAMERA_TRACKING_MODE_RECTANGLE,
}
_CAPTURE_COMMANDS = (dialect.MAV_CMD_VIDEO_START_CAPTURE, dialect.MAV_CMD_VIDEO_STOP_CAPTURE)


class MavlinkCamera:
    """Handles the commands of one link.

    Args:
        state: The run's state.
        get_recording_status: Gives the status of the dive's recording.
        send_packet: Writes one packet to the link.
        pilot_stream: The UDP port or RTSP URL to advertise, if any.
        is_client: Whether the other end is a server, which waits for the first packet.
    """

    def __init__(
        self,
        state: LiveState,
        get_recording_status: Callable[[], RecordingStatus],
        send_packet: Callable[[bytes], None],
        pilot_stream: str | None,
        is_client: bool,
    ) -> None:
        self._state, self._station = state, state.persistent.ground_station
        self._get_recording_status = get_recording_status
        self._send_packet, self._pilot_stream = send_packet, pilot_stream
        self._encoder = dialect.MAVLink(None, DEFAULT_SYSTEM_ID, COMPONENT_IDS[0])
        self._used_addresses: set[tuple[int, int]] = set()
        self._start_time_s = time.monotonic()
        self._next_heartbeat_time_s = self._start_time_s if is_client else math.inf
        self._status_interval_s, self._next_status_time_s = MIN_STATUS_INTERVAL_S, 0.0
        # The latest tracking command's id and parameters, and the task that gives its result.
        self._tracking_request: tuple[tuple[float, ...], asyncio.Task[int]] | None = None
        self._target_lock = asyncio.Lock()  # applies tracking commands in their order

    def handle_message(self, message: Any, vehicle_address: tuple[int, int] | None) -> None:
        """`vehicle_address` is the submarine's system and component id, once that is known."""
        encoder, kind = self._encoder, message.get_type()
        first_heartbeat_time_s = time.monotonic() + DISCOVERY_DELAY_S
        self._next_heartbeat_time_s = min(self._next_heartbeat_time_s, first_heartbeat_time_s)
        if kind == "HEARTBEAT":
            self._used_addresses.add((message.get_srcSystem(), message.get_srcComponent()))
            if vehicle_address and vehicle_address[0] != GROUND_STATION_SYSTEM:
                encoder.srcSystem = vehicle_address[0]
            for component_id in COMPONENT_IDS:
                if (encoder.srcSystem, component_id) not in self._used_addresses:
                    encoder.srcComponent = component_id
                    break
        elif (
            kind in ("COMMAND_LONG", "COMMAND_INT")
            and message.target_system in (0, encoder.srcSystem)
            and message.target_component in (0, encoder.srcComponent)
        ):
            self._handle_command(message)

    def send_periodic_messages(self) -> None:
        """Send the heartbeat and the tracking status, each if it is due."""
        now_s = time.monotonic()
        if now_s >= self._next_heartbeat_time_s:
            self._next_heartbeat_time_s = now_s + HEARTBEAT_INTERVAL_S
            kind = dialect.MAV_TYPE_CAMERA, dialect.MAV_AUTOPILOT_INVALID
            heartbeat = self._encoder.heartbeat_encode(*kind, 0, 0, dialect.MAV_STATE_ACTIVE)
            self._send_message(heartbeat)
        if self._station.track_id is not None and now_s >= self._next_status_time_s:
            self._next_status_time_s = now_s + self._status_interval_s
            self._send_message(self._create_tracking_status())

    def _send_message(self, message: Any) -> None:
        self._send_packet(message.pack(self._encoder))
        self._encoder.seq = (self._encoder.seq + 1) % 256

    def _send_ack(self, command: Any, result: int) -> None:
        sender = command.get_srcSystem(), command.get_srcComponent()
        self._send_message(self._encoder.command_ack_encode(command.command, result, 0, 0, *sender))

    def _handle_command(self, command: Any) -> None:
        command_id = command.command
        message_id = _REQUESTED_MESSAGE_IDS.get(command_id)
        if command_id == dialect.MAV_CMD_REQUEST_MESSAGE:
            message_id = command.param1
        if response := self._create_requested_message(message_id):
            self._send_ack(command, dialect.MAV_RESULT_ACCEPTED)
            self._send_message(response)
        elif command_id in (*_TRACKING_MODES, dialect.MAV_CMD_CAMERA_STOP_TRACKING):
            self._handle_tracking_command(command)
        elif command_id in _CAPTURE_COMMANDS:
            is_start = command_id == dialect.MAV_CMD_VIDEO_START_CAPTURE
            self._send_ack(command, self._set_video_capture(is_start))
        elif (
            command_id == dialect.MAV_CMD_SET_MESSAGE_INTERVAL
            and command.param1 == _TRACKING_STATUS_ID
        ):
            interval_s = command.param2 / 1e6  # 0 is the default, and -1 disables the message
            self._status_interval_s = (
                max(MIN_STATUS_INTERVAL_S, interval_s) if interval_s >= 0 else math.inf
            )
            self._next_status_time_s = time.monotonic() + self._status_interval_s
            self._send_ack(command, dialect.MAV_RESULT_ACCEPTED)
        elif command.target_component:  # another component may support a broadcast command
            is_supported = command_id in _MESSAGE_COMMANDS
            result = dialect.MAV_RESULT_DENIED if is_supported else dialect.MAV_RESULT_UNSUPPORTED
            self._send_ack(command, result)

    def _handle_tracking_command(self, command: Any) -> None:
        """A retransmitted command is acknowledged again, and executed once."""
        arguments = command.command, command.param1, command.param2, command.param3, command.param4
        request, is_retry = self._tracking_request, getattr(command, "confirmation", 0)
        if not (is_retry and request and request[0] == arguments):
            task = asyncio.create_task(self._execute_tracking_command(*arguments))
            request = self._tracking_request = arguments, task
        request[1].add_done_callback(lambda task: self._send_ack(command, task.result()))

    async def _execute_tracking_command(self, command_id: int, *coordinates: float) -> int:
        async with self._target_lock:
            if command_id in _TRACKING_MODES:
                return await self._replace_target(_TRACKING_MODES[command_id], coordinates)
            self._release_target()
            self._send_message(create_idle_status())
            return dialect.MAV_RESULT_ACCEPTED

    async def _replace_target(self, mode: int, coordinates: tuple[float, ...]) -> int:
        """QGroundControl has one target, and sends no stop command between two clicks."""
        state, station = self._state, self._station
        is_point = mode == dialect.CAMERA_TRACKING_MODE_POINT
        corners = coordinates[:2] * 2 if is_point else coordinates
        if not all(0 <= value <= 1 for value in corners):
            return dialect.MAV_RESULT_DENIED
        if state.capture_status.stream_error:
            return dialect.MAV_RESULT_TEMPORARILY_REJECTED
        lengths = state.capture_status.frame_size * 2
        x0, y0, x1, y1 = (value * length for value, length in zip(corners, lengths, strict=True))
        box = min(x0, x1), min(y0, y1), abs(x1 - x0), abs(y1 - y0)
        shared_ids = set(filter(state.is_track_selected, state.registry.tracks))
        if not station.is_track_shared:
            shared_ids -= {station.track_id}
        # The release comes first, so that no frame counts both targets.
        record = state.find_record_at(*compute_center(box))
        if not record or record.track_id != station.track_id:
            self._release_target()
        try:
            prompt = PointPromptCommand(x0, y0) if is_point else StartTrackCommand(box)
            track_id = await state.start_track(prompt)
        except FinwakeError:
            return dialect.MAV_RESULT_FAILED
        if track_id != station.track_id:
            self._release_target()
        station.is_track_shared = track_id in shared_ids
        station.track_id, station.tracking_mode = track_id, mode
        state.save_checkpoint()
        if self._status_interval_s == math.inf:  # QGroundControl does not always enable it again
            self._status_interval_s, self._next_status_time_s = MIN_STATUS_INTERVAL_S, 0.0
        return dialect.MAV_RESULT_ACCEPTED

    def _release_target(self) -> None:
        station = self._station
        if station.track_id is not None and not station.is_track_shared:
            with suppress(FinwakeError):  # the track may have been removed already
                self._state.stop_track(station.track_id)
        station.track_id = None
        self._state.save_checkpoint()

    def _set_video_capture(self, is_start: bool) -> int:
        """The whole dive is recorded, so a capture is a pair of markers in that recording."""
        station = self._station
        if is_start and not self._get_recording_status().is_recording:
            return dialect.MAV_RESULT_FAILED
        if is_start != (station.capture_start_time_s is not None):
            try:
                self._state.add_marker(f"Record button {'on' if is_start else 'off'}", None)
            except FinwakeError:
                return dialect.MAV_RESULT_TEMPORARILY_REJECTED
            station.capture_start_time_s = time.monotonic() if is_start else None
            self._state.save_checkpoint()
        return dialect.MAV_RESULT_ACCEPTED

    def _create_requested_message(self, message_id: float | None) -> Any:
        now_s = time.monotonic()
        uptime_ms = int(1000 * (now_s - self._start_time_s)) % 2**32
        if message_id == _TRACKING_STATUS_ID:
            return self._create_tracking_status()
        if message_id == _CAPTURE_STATUS_ID:
            recording, start_s = self._get_recording_status(), self._station.capture_start_time_s
            duration_s = None if start_s is None or recording.error_message else now_s - start_s
            return create_capture_status(duration_s, recording.free_bytes, uptime_ms)
        capture = self._state.capture_status
        return create_description_message(message_id, capture, self._pilot_stream, uptime_ms)

    def _create_tracking_status(self) -> Any:
        state, station = self._state, self._station
        if state.recent_results and not state.capture_status.stream_error:
            result = state.recent_results[-1]
            for record in result.records:
                if record.track_id == station.track_id:
                    return create_active_status(record, result.frame, station.tracking_mode)
        return create_idle_status()
