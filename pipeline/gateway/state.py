"""The state of a live run, and the commands that change it. Only the event loop accesses it."""

import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec import Struct, field

from finwake.pipeline.gateway.pending_requests import PendingRequests
from finwake.pipeline.monitoring.status import RunEvent
from finwake.pipeline.monitoring.track_registry import TrackRegistry
from finwake.pipeline.runtime.checkpoint import CheckpointFile
from finwake.pipeline.runtime.messages import (
    CaptureStatus,
    CommandAck,
    LogEvent,
    MarkerAdded,
    RecorderStatus,
    TelemetryUpdate,
    WorkerRestarted,
)
from finwake.pipeline.runtime.telemetry_cache import TelemetryCache
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.messages import FrameResult, Message
from finwake.stages.core.types import PointPromptCommand, StartTrackCommand, TrackRecord
from finwake.stages.species.classifier import Prediction

MAX_RECENT_RESULTS = 300
MAX_RECENT_EVENTS = 30
MAX_RECENT_MARKERS = 100  # more than a pilot adds while the recorder restarts
MAX_COMMANDS_PER_SECOND = 50
STALE_FRAME_AGE_S = 0.5  # after which a marker takes the current time instead of the frame's
CHECKPOINT_INTERVAL_S = 1.0  # between checkpoints of frames that have no event


class GroundStationState(Struct):
    """What a MAVLink ground station has requested."""

    track_id: int | None = None
    tracking_mode: int = 0  # a CAMERA_TRACKING_MODE
    is_track_shared: bool = False  # another user had selected the track first
    capture_start_time_s: float | None = None  # monotonic; None unless its record button is on


class GatewayCheckpoint(Struct):
    """The state that survives a restart of the gateway."""

    registry: TrackRegistry = field(default_factory=TrackRegistry)
    events: list[RunEvent] = field(default_factory=list)
    markers: list[RunEvent] = field(default_factory=list)
    selected_track_id: int | None = None  # of the latest start command from any client
    video_origin_s: float | None = None  # the monotonic time at which `time_s` was 0
    ground_station: GroundStationState = field(default_factory=GroundStationState)
    vehicle_host: str | None = None  # the only host whose MAVLink is accepted
    is_vehicle_submarine: bool = False


class LiveState:
    """What the console, MQTT, MAVLink and the metrics share.

    Attributes:
        persistent: Call `save_checkpoint` after changing it.
        link_errors: A message for each link's name, which is empty while the link is up.
        frame_listeners: Called with each frame's result.
        event_listeners: Called with each track event and marker.
    """

    def __init__(
        self, send_message: Callable[[Message], None], checkpoint_file: CheckpointFile
    ) -> None:
        self.send_message, self._checkpoint_file = send_message, checkpoint_file
        self.persistent: GatewayCheckpoint = (
            checkpoint_file.load_state(GatewayCheckpoint) or GatewayCheckpoint()
        )
        self.recent_results: deque[FrameResult] = deque(maxlen=MAX_RECENT_RESULTS)
        self.telemetry = TelemetryCache()
        self.capture_status, self.recorder_status = CaptureStatus(), RecorderStatus("")
        self.last_result_time_s = self._last_checkpoint_time_s = 0.0
        self.last_telemetry_time_s = self.last_recorder_status_time_s = time.monotonic()
        self.species_predictions: dict[int, Prediction] = {}  # by track id
        self.link_errors: dict[str, str] = {}
        self.frame_listeners: list[Callable[[FrameResult], None]] = []
        self.event_listeners: list[Callable[[RunEvent], None]] = []
        self._requests = PendingRequests(send_message)
        self._command_times_s: deque[float] = deque(maxlen=MAX_COMMANDS_PER_SECOND)

    @property
    def registry(self) -> TrackRegistry:
        return self.persistent.registry

    def apply_message(self, message: Message) -> None:
        match message:
            case FrameResult():
                self._apply_result(message)
            case CommandAck():
                self._requests.handle_ack(message)
            case CaptureStatus():
                self.capture_status, self.link_errors["video"] = message, message.stream_error
                if message.sender_warning or "sender" in self.link_errors:
                    self.link_errors["sender"] = message.sender_warning
            case RecorderStatus():
                self.recorder_status, self.last_recorder_status_time_s = message, time.monotonic()
            case WorkerRestarted(stage="recorder" | "gateway"):  # either may have lost a marker
                for marker in self.persistent.markers:
                    self._send_marker(marker)

    def update_telemetry(self, readings: dict[str, float]) -> None:
        if readings:
            update = TelemetryUpdate(readings, time.monotonic())
            self.telemetry.add_update(update)
            self.last_telemetry_time_s = update.monotonic_time_s
            self.send_message(update)

    async def start_track(
        self, prompt: StartTrackCommand | PointPromptCommand, frame_index: int | None = None
    ) -> int:
        """Track the fish at `prompt`, and return its id, which it may already have had.

        Args:
            prompt: A point or a box, in pixels.
            frame_index: The frame that the user saw. None is the latest.

        Raises:
            FinwakeError: If the command is rejected or times out.
        """
        self._check_rate_limit()
        track_id = None
        if isinstance(prompt, PointPromptCommand) and (
            record := self.find_record_at(prompt.x, prompt.y, frame_index)
        ):
            prompt = StartTrackCommand(record.box)
            # A second start command would discard the appearance model that the track has learned.
            if self.is_track_selected(record.track_id) and not self._requests.has_pending_stop():
                track_id = record.track_id
        track_id = track_id or await self._requests.start_track(prompt, frame_index)
        self.persistent.selected_track_id = track_id
        self.save_checkpoint()
        return track_id

    def stop_track(self, track_id: int | None) -> None:
        """Release one track, or all tracks if `track_id` is None.

        Raises:
            FinwakeError: If there is no such track, or the rate limit is exceeded.
        """
        self._check_rate_limit()
        if track_id is not None and track_id not in self.registry.tracks:
            raise FinwakeError(f"fish {track_id} is not being tracked")
        self._requests.stop_track(track_id)

    def add_marker(self, label: str, frame_index: int | None) -> RunEvent:
        """Record a marker at a recent frame, or at the current time if `frame_index` is None.

        Raises:
            FinwakeError: If the frame is not a recent one, or the rate limit is exceeded.
        """
        self._check_rate_limit()
        if position := self._get_marker_position(frame_index):
            frame_index, time_s = position
        else:  # `time_s` starts with the video, so only the label can hold an earlier time
            frame_index, time_s = 0, 0.0
            label = f"{label} (before the video, {datetime.now(UTC):%F %T} UTC)".lstrip()
            self.send_message(LogEvent(f"Mark: {label!r}", "marked"))
        markers = self.persistent.markers
        # The recorder discards an exact duplicate as a retransmission.
        while (marker := RunEvent("marked", frame_index, time_s, label=label)) in markers:
            time_s = round(time_s + 0.001, 3)
        markers[:] = [*markers, marker][-MAX_RECENT_MARKERS:]
        self.registry.count_event("marked")
        self._publish_events([marker])
        self._send_marker(marker)
        return marker

    def is_track_selected(self, track_id: int) -> bool:
        return track_id in self.registry.tracks and self.registry.tracks[track_id].is_selected

    def find_record_at(
        self, x: float, y: float, frame_index: int | None = None
    ) -> TrackRecord | None:
        """Return the smallest visible box that contains the point, if there is one."""
        result = self._find_result(frame_index)
        records = [
            record
            for record in (result.records if result else [])
            if record.status == "seen"
            if 0 <= x - record.x <= record.w and 0 <= y - record.y <= record.h
        ]
        return min(records, key=lambda record: record.w * record.h, default=None)

    def save_checkpoint(self) -> None:
        self._last_checkpoint_time_s = time.monotonic()
        self._checkpoint_file.save_state(self.persistent)

    def _check_rate_limit(self) -> None:
        times_s, now_s = self._command_times_s, time.monotonic()
        if len(times_s) == MAX_COMMANDS_PER_SECOND and now_s - times_s[0] < 1:
            raise FinwakeError(f"the limit is {MAX_COMMANDS_PER_SECOND} commands a second")
        times_s.append(now_s)

    def _find_result(self, frame_index: int | None) -> FrameResult | None:
        results = reversed(self.recent_results)
        return next((item for item in results if frame_index in (None, item.frame.index)), None)

    def _get_marker_position(self, frame_index: int | None) -> tuple[int, float] | None:
        """Return a marker's frame index and time, or None if there has been no video."""
        result, now_s = self._find_result(frame_index), time.monotonic()
        if result is None and frame_index is not None:
            raise FinwakeError(f"frame {frame_index} is not among the recent tracked frames")
        is_stale = now_s - self.last_result_time_s > STALE_FRAME_AGE_S
        if result and not (is_stale and result is self.recent_results[-1]):
            return result.frame.index, result.frame.time_s
        if (origin_s := self.persistent.video_origin_s) is None:
            return None
        last_index = max(self.capture_status.frame_count - 1, result.frame.index if result else 0)
        return last_index, round(now_s - origin_s, 3)

    def _send_marker(self, marker: RunEvent) -> None:
        self.send_message(MarkerAdded(marker.frame_index, marker.time_s, marker.label or ""))

    def _apply_result(self, result: FrameResult) -> None:
        self.recent_results.append(result)
        self.last_result_time_s = now_s = time.monotonic()
        self.persistent.video_origin_s = now_s - result.frame.time_s
        events = self.registry.apply_result(result)
        for track_id, track in self.registry.tracks.items():
            if prediction := self.species_predictions.get(track_id):
                track.predicted_species = prediction.species
                track.species_probability = prediction.probability or None
        if self.persistent.selected_track_id not in self.registry.tracks:
            self.persistent.selected_track_id = None
        if events:
            self._publish_events(events)
        elif now_s - self._last_checkpoint_time_s > CHECKPOINT_INTERVAL_S:
            self.save_checkpoint()
        self._requests.resolve_requests(self.recent_results)
        for listener in self.frame_listeners:
            listener(result)

    def _publish_events(self, events: list[RunEvent]) -> None:
        self.persistent.events = [*self.persistent.events, *events][-MAX_RECENT_EVENTS:]
        self.save_checkpoint()
        for event in events:
            for listener in self.event_listeners:
                listener(event)
