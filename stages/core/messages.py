"""The immutable messages that stages exchange."""

from msgspec import Struct
from numpy import ndarray

from finwake.stages.core.types import (
    Box,
    Detections,
    FrameAnalysis,
    FrameInfo,
    MotionState,
    PredictedState,
    RedetectionCandidate,
    RedetectionQuery,
    SimilarityTransform,
    TrackCommand,
    TrackEvent,
    TrackRecord,
    TrackSummary,
    TrainingBatch,
)


class Message(Struct, frozen=True, tag=True, array_like=True):
    """Base class. `pipeline/runtime/topology.py` maps each message type to its channel."""


class StageReady(Message, frozen=True):
    stage: str


class StartRun(Message, frozen=True):
    """Every stage is ready."""


class StopRun(Message, frozen=True):
    """Stop capturing, and finish the frames in flight."""


class CapturedFrame(Message, frozen=True):
    frame: FrameInfo
    commands: list[TrackCommand]


class AnalyzedFrame(Message, frozen=True):
    frame: FrameInfo
    commands: list[TrackCommand]
    analysis: FrameAnalysis
    is_detection_requested: bool = False


class PredictedFrame(Message, frozen=True):
    analyzed_frame: AnalyzedFrame
    elapsed_s: float  # since the previous frame
    predictions: list[PredictedState]


class MotionSnapshot(Message, frozen=True):
    """The motion state of every track at the last evaluated frame."""

    time_s: float
    motion_states: list[MotionState]


class FrameResult(Message, frozen=True):
    frame: FrameInfo
    analysis: FrameAnalysis
    records: list[TrackRecord]
    commands: list[TrackCommand]  # as applied, in a form that a replay can repeat
    # Records of past frames, for tracks that were confirmed in this frame.
    backfilled_records: list[TrackRecord]
    is_saturated: bool  # a detection was dropped because the track limit was reached
    command_track_ids: list[int | None] = []  # per start command; None if it was rejected
    events: list[TrackEvent] = []
    summaries: list[TrackSummary] = []  # of the tracks whose evidence changed in this frame
    # By track ID, the first frame of visible records that no detection supports.
    retractions: dict[int, int] = {}


class TrainingRequest(Message, frozen=True):
    sequence_number: int
    batches: list[TrainingBatch]
    retained_track_ids: list[int]  # the learner first deletes the classifiers of all other tracks
    identity_batches: list[TrainingBatch]
    identity_track_ids: list[int]  # the same for identity models, which outlive a restart


class TrainingResult(Message, frozen=True):
    sequence_number: int
    output_weights: dict[int, ndarray]  # by track ID
    identity_weights: dict[int, ndarray]


class RedetectionRequest(Message, frozen=True):
    frame: FrameInfo
    analysis: FrameAnalysis
    lost_tracks: list[RedetectionQuery]
    occupied_boxes: list[Box]  # of the tracks that are not lost


class RedetectionResult(Message, frozen=True):
    sequence_number: int
    redetections: list[RedetectionCandidate]


class DetectionRequest(Message, frozen=True):
    frame: FrameInfo


class DetectionResult(Message, frozen=True):
    frame: FrameInfo
    camera_motion: SimilarityTransform | None  # since the frame of the previous result
    detections: Detections


class FrameAck(Message, frozen=True):
    """The recorder has received a frame's records, so capture may send another frame."""

    frame: FrameInfo


class FrameCommitted(Message, frozen=True):
    """The records up to this frame are durable on disk."""

    frame: FrameInfo


class EndOfStream(Message, frozen=True):
    """The last frame has been captured."""

    frame_count: int
    was_stopped: bool  # by the user, before the end of the video
    decode_error: str  # the first decode error, or empty


class RunComplete(Message, frozen=True):
    """The last record has been stored."""

    end_of_stream: EndOfStream
