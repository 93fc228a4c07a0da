"""The status document of a live run. Its JSON keys are public, so renamed fields are pinned."""

from typing import Literal

from msgspec import Struct, field

type EventType = Literal["found", "lost", "recovered", "released", "marked"]
type TrackStateName = Literal["seen", "predicted", "lost"]


class RunEvent(Struct, frozen=True, omit_defaults=True):
    """A change in a track's state, which has a `track_id`, or a marker, which has a `label`."""

    event: EventType
    frame_index: int = field(name="frame")
    time_s: float
    track_id: int | None = None
    label: str | None = None


class TrackInfo(Struct):
    track_id: int
    state: TrackStateName
    confidence: float
    start_time_s: float = field(name="found_s")
    last_record_time_s: float = field(name="last_s")
    is_selected: bool = False  # by a user's command
    is_counted: bool = True  # false if the detector does not classify the target as a fish
    species: str = ""
    predicted_species: str = ""
    species_probability: float | None = None


class StageStatus(Struct):
    up: bool
    pid: int
    restarts: int
    rate_hz: float
    delay_ms: float | None


class LinkStatus(Struct):
    up: bool
    error_message: str = field(name="advice")


class VideoStatus(Struct):
    frame_count: int = field(name="frames")
    dropped_frame_count: int = field(name="dropped")
    packet_count: int = field(name="packets")
    lost_packet_count: int = field(name="lost_packets")
    time_since_frame_s: float | None = field(name="silent_s")
    latency_ms: float | None = field(name="delay_ms")


class RecordingStatus(Struct):
    is_recording: bool = field(name="on")
    error_message: str = field(name="alarm")
    free_bytes: int | None
    hours_left: float | None


class RunStatus(Struct):
    dive: str
    problems: list[str]
    discover: bool
    stages: dict[str, StageStatus]
    links: dict[str, LinkStatus]
    video: VideoStatus
    recording: RecordingStatus
    telemetry: dict[str, float | None]
    tracks: list[TrackInfo] = field(name="fish")
    total_track_count: int = field(name="found")
    selected_track_id: int | None = field(name="chosen")
    events: list[RunEvent]
    markers: list[RunEvent] = field(name="marks")
    max_n: int = field(name="maxn")
    time_s: float | None  # of the latest tracked frame
