"""The per-track state of `colour-elm`, with its confidence gate."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from finwake.stages.tracking.single_object.color_elm.gallery import Gallery
from finwake.stages.tracking.single_object.color_elm.recognition import DipoleClassifier

SIMILARITY_SIGMA = 0.4  # in color distance; lower makes the similarity W more sensitive
# The thresholds are relative to each track's running means of W and of membership.
KEEP_REFERENCE_THRESHOLD = 0.95  # the paper's L1: above this W, the reference model is not updated
LOST_THRESHOLD = 0.5  # L2: below this W, the target is lost; higher loses targets that turn
REACQUIRE_THRESHOLD = (
    0.7  # L3: the membership that recovers a lost target; lower accepts background
)
MIN_MEMBERSHIP = 0.2  # below this, a region is rejected whatever its color
GALLERY_THRESHOLD = 0.7  # below this, a region is not added to the gallery
# Per visible frame; a higher rate adapts to a slow occlusion.
RUNNING_MEAN_RATE = 0.03
INITIAL_RUNNING_MEAN = 0.6  # typical of both in a track's second frame


def compute_color_similarity(distances: ArrayLike) -> float:
    """Return W: the mean of equation 22, without its constant so that it lies in [0, 1]."""
    return float(np.exp(-0.5 * np.square(np.asarray(distances)) / SIMILARITY_SIGMA**2).mean())


@dataclass(slots=True)
class ConfidenceGate:
    """Algorithm 6: keep the reference model, update it, or declare the target lost."""

    mean_similarity: float
    mean_membership: float = INITIAL_RUNNING_MEAN

    def should_keep_reference(self, similarity: float) -> bool:
        return similarity > KEEP_REFERENCE_THRESHOLD * self.mean_similarity

    def is_lost(self, similarity: float) -> bool:
        return similarity < LOST_THRESHOLD * self.mean_similarity

    def is_target(self, membership: float, is_lost: bool) -> bool:
        return (
            membership > (REACQUIRE_THRESHOLD if is_lost else MIN_MEMBERSHIP) * self.mean_membership
        )

    def should_add_to_gallery(self, membership: float) -> bool:
        return membership > GALLERY_THRESHOLD * self.mean_membership

    def update_running_means(self, similarity: float, membership: float) -> None:
        self.mean_similarity += RUNNING_MEAN_RATE * (similarity - self.mean_similarity)
        self.mean_membership += RUNNING_MEAN_RATE * (membership - self.mean_membership)


HISTORY_LENGTH = 20  # frames to which the second ELM and the mixture weights are fitted


@dataclass(slots=True)
class CueValues:
    """The cues of the latest measurement, which are used only if it is accepted."""

    distance: float
    densities: np.ndarray
    similarity: float  # W, the input of the gate


@dataclass(slots=True)
class TargetState:
    color_bins: np.ndarray
    initial_histogram: np.ndarray  # p0, the histogram of the initial box
    reference_histogram: np.ndarray  # the histogram that particles are compared with
    gallery: Gallery
    gate: ConfidenceGate
    classifier: DipoleClassifier
    # The tracks that `classifier` was fitted to; empty if it is stale.
    fitted_track_ids: list[int]
    last_gallery_update_s: float
    is_occluded: bool = False  # coasting for long enough that recent entries were discarded
    cue_values: CueValues | None = None
    mixture_weights: np.ndarray = field(default_factory=lambda: np.full(3, 1 / 3))
    distances: list[float] = field(default_factory=list)
    densities: list[np.ndarray] = field(default_factory=list)

    def append_history(self, cue_values: CueValues) -> None:
        self.distances = [*self.distances, cue_values.distance][-HISTORY_LENGTH:]
        self.densities = [*self.densities, cue_values.densities][-HISTORY_LENGTH:]

    def mark_occluded(self) -> None:
        """Discard what was learned while the target was becoming occluded."""
        self.gallery.discard_recent_entries()
        self.reference_histogram = self.initial_histogram
        self.fitted_track_ids, self.is_occluded = [], True
