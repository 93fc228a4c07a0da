"""Supervisor, live-run and checkpoint messages."""

from msgspec import field

from finwake.pipeline.runtime.stats import LATENCY_BUCKET_COUNT
from finwake.stages.core.messages import FrameResult, Message
from finwake.stages.core.types import Box, PointPromptCommand, StartTrackCommand, StopTrackCommand


class LogEvent(Message, frozen=True):
    """A line for the terminal and the dive's log."""

    text: str
    event: str
    subject: str = ""  # a stage or a link
    level: str = "info"


class WorkerFailed(Message, frozen=True):
    """A stage raised an exception, and waits to be killed."""

    stage: str
    pid: int
    reason: str


class WorkerRestarted(Message, frozen=True):
    """A restarted stage is ready. `evaluation` represents its whole restart group."""

    stage: str


class TelemetryUpdate(Message, frozen=True):
    values: dict[str, float]
    monotonic_time_s: float  # all processes on one machine share this clock


class CommandRequest(Message, frozen=True):
    request_id: int
    command: StartTrackCommand | PointPromptCommand | StopTrackCommand
    frame_index: int | None  # of the frame that the sender displayed; None for the latest


class CommandAck(Message, frozen=True):
    """The command was attached to the frame with `sequence_number`, or was rejected."""

    request_id: int
    sequence_number: int
    box: Box | None = None
    rejection_reason: str = ""


class MarkerAdded(Message, frozen=True):
    frame_index: int
    time_s: float
    label: str


class CaptureStatus(Message, frozen=True):
    """Capture's cumulative statistics, sent several times per second even without video."""

    frame_count: int = 0  # in the saved video
    dropped_frame_count: int = 0  # not tracked
    lost_frame_count: int = 0  # dropped because a stage failed while they were in flight
    packet_count: int = 0
    lost_packet_count: int = 0
    time_since_frame_s: float | None = None  # None before the first frame
    stream_error: str = ""  # why no frames arrive
    latency_ms: float | None = None  # from a frame's last packet to its tracks
    # frame counts by latency bucket
    latency_histogram: tuple[int, ...] = (0,) * LATENCY_BUCKET_COUNT
    latency_sum_s: float = 0.0
    duration_s: float = 0.0
    codec: str = ""
    # by video path
    file_start_times_s: dict[str, float] = field(default_factory=dict)
    frame_size: tuple[int, int] = (0, 0)
    start_utc_s: float | None = None
    recording_error: str = ""  # why the video is not being saved
    sender_warning: str = ""  # while two cameras send to the port


class RecorderStatus(Message, frozen=True):
    """The recorder's response to `CaptureStatus`."""

    error_message: str


class RetransmittedFrames(Message, frozen=True):
    """Recent results for a restarted recorder, whose predecessor may not have stored them."""

    results: list[FrameResult]


class DrainRequest(Message, frozen=True):
    """Capture has stopped, and no frame is in flight. Evaluation then ends the recorder's stream.

    Messages from one sender stay in order, so the recorder has every result by then. It needs no
    frame count, which a restart could invalidate.
    """

    final_status: CaptureStatus


# Messages from one sender stay in order. On its round trip to each sidecar, the barrier therefore
# follows evaluation's pending requests and then their results. Enhancement's detection requests
# are never pending, because evaluation has waited for each one's result.
BARRIER_ROUTE = (
    "enhancement",
    *("evaluation", "learner", "evaluation", "recognition", "evaluation"),
    "prediction",
    "recorder",
    "capture",
)
BARRIER_STAGES = tuple(dict.fromkeys(BARRIER_ROUTE))


class CheckpointBarrier(Message, frozen=True):
    """Makes a replay's stages save their state. Only the one at `route_index` forwards it."""

    route_index: int
