"""Data types that modules share: arrays, boxes, frames, commands and track records."""

from typing import Any, Literal

import msgspec
from msgspec import Struct
from numpy import ndarray
from numpy.typing import NDArray

type Array = NDArray[Any]
type Image = NDArray[Any]  # height × width × BGR, 8 bits


type Box = tuple[float, float, float, float]


# Maps pixels of the previous frame to this frame: x' = ax - by + c, y' = bx + ay + d.
type SimilarityTransform = tuple[float, float, float, float]


class FrameAnalysis(Struct, frozen=True, array_like=True):
    """Whole-frame measurements of the enhancement stage."""

    camera_motion: SimilarityTransform | None  # None if the background has too little texture
    is_dark: bool
    # The homomorphic filter's gain map, for trackers that use enhancement.
    illumination_gains: ndarray | None = None


type TrackStatus = Literal["seen", "predicted"]


class Payload(Struct, frozen=True, array_like=True):
    """Base class of the values that messages contain."""


class FrameInfo(Payload, frozen=True):
    """Frame metadata. The pixels stay in the frame buffer, keyed by `sequence_number`."""

    sequence_number: int  # among the frames sent to the stages
    index: int  # among all frames of the video
    time_s: float
    width: int
    height: int
    telemetry: dict[str, float] = {}  # current values only, by column name


class StartTrackCommand(Struct, frozen=True, tag="Follow"):
    """Start a track on the target in `box`."""

    box: Box
    species: str = ""
    # From another tool's detections, so the target may already have a track.
    is_imported: bool = msgspec.field(default=False, name="suggested")
    score: float = 1.0  # the weight of an imported box's vote for `species`
    source_id: int | None = None  # the id in an imported file of continuous tracks
    is_last: bool = False  # that file's track ends or pauses after this box


class PointPromptCommand(Struct, frozen=True, tag="Point"):
    """Track the target at a point. Capture converts this to a `StartTrackCommand`."""

    x: float
    y: float


class StopTrackCommand(Struct, frozen=True, tag="Release"):
    """Stop the track under `box`, or else track `track_id`, or else all tracks."""

    track_id: int | None = None
    box: Box | None = None


type TrackCommand = StartTrackCommand | StopTrackCommand


class MotionState(Payload, frozen=True):
    """A track's recent motion, which is the input of the prediction stage."""

    track_id: int
    box: Box
    particles: ndarray  # particle count × 4, as boxes
    weights: ndarray
    # Oldest first: interval in seconds, then camera-compensated change of center and size.
    displacements: ndarray
    time_since_update_s: float


class PredictedState(Payload, frozen=True):
    """A track's predicted box and particles for the next frame."""

    track_id: int
    box: Box
    particles: ndarray
    weights: ndarray


class TrackRecord(Payload, frozen=True):
    """One track in one frame. The field names are the columns of tracks.csv."""

    frame: int
    time_s: float
    track_id: int
    x: float
    y: float
    w: float
    h: float
    status: TrackStatus
    confidence: float
    species: str = ""

    @property
    def box(self) -> Box:
        return self.x, self.y, self.w, self.h


class TrainingBatch(Payload, frozen=True):
    """Samples for a track's classifier. The first batch is exempt from forgetting."""

    track_id: int
    hidden_activations: ndarray  # samples × nodes
    targets: ndarray
    weights: ndarray


class RedetectionQuery(Payload, frozen=True):
    """A lost track to re-detect."""

    track_id: int
    box: Box  # the last box, warped by the camera motion since
    time_since_update_s: float
    appearance_model: dict[str, ndarray]  # as exported by the single-object tracker


class RedetectionCandidate(Payload, frozen=True):
    track_id: int
    box: Box
    score: float


class Detections(Payload, frozen=True):
    """The fish that the detector found in one frame, in descending order of score."""

    boxes: ndarray  # count × 4
    scores: ndarray
    descriptors: ndarray  # count × features, for the identity model
    labels: list[str] = []  # class names, from a user's model


class TrackEvent(Payload, frozen=True):
    kind: Literal["found", "lost", "recovered", "released", "removed"]
    track_id: int


class TrackEndpoint(Payload, frozen=True):
    time_s: float
    box: Box


class TrackSummary(Payload, frozen=True):
    """The detector's evidence about one track so far."""

    track_id: int
    fish_probability: float
    is_counted: bool  # false for a user's target that the detector does not classify as a fish
    is_detected: bool  # true if the detector started the track and no user has selected it
    first: TrackEndpoint
    last: TrackEndpoint
    descriptor: list[float]  # the mean over its detections
    detector_score: float | None = None  # the mean score, if it has a detection
    detector_species: str = ""  # the score-weighted vote of its detections' labels
    typical_length: float = 0.0  # of its boxes' diagonals, if it has a detection
