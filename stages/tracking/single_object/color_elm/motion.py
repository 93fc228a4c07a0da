"""The first ELM, which predicts the state, and propagation (equations 15 to 20, algorithm 2)."""

import math

import numpy as np

from finwake.stages.core.boxes import compute_center, compute_centers, create_box_from_center
from finwake.stages.core.transforms import warp_box
from finwake.stages.core.types import Array, Box, MotionState, PredictedState, SimilarityTransform
from finwake.stages.tracking.single_object.elm import HiddenLayer, fit_pruned
from finwake.stages.tracking.single_object.particles import resample_particles

PARTICLE_COUNT = 100  # N
LAG_COUNT = 3  # τ: past states that the ELM takes as input
HIDDEN_NODE_COUNT = 12  # sigmoid nodes before pruning; each input is also a linear node
MAX_PRUNED_NODE_COUNT = 4  # after pruning; each costs one ranking step per frame
INPUT_GAIN = 2.0  # higher is less linear
RIDGE = 0.05  # higher pulls the prediction towards that of equation 16
MIN_SAMPLE_COUNT = 8  # with fewer, only equation 16 is used
MOMENTUM = 0.6  # fraction of the velocity that equation 16 keeps, since estimates jitter
VELOCITY_DECAY_S = 0.2  # time constant of a coasting track's velocity
# σ of a particle's position, in box sizes; higher is more robust, and coarser
POSITION_SPREAD = 0.14
SIZE_SPREAD = 0.05  # σ of its log width and log height
SPREAD_GROWTH_PER_S = 3.0  # relative growth of the spread while the track is coasting
INHERITED_OFFSET_RATIO = (
    0.5  # fraction of a resampled particle's offset from the estimate that it keeps
)

# A of equation 16, on states (x, y, h, w, u, v, s).
TRANSITION = np.diag([1, 1, 1, 1, MOMENTUM, MOMENTUM, 0])
TRANSITION[0, 4] = TRANSITION[1, 5] = MOMENTUM


class ElmMotionModel:
    def __init__(self, seed: int) -> None:
        self._layer = HiddenLayer(7 * LAG_COUNT, HIDDEN_NODE_COUNT, INPUT_GAIN, seed)

    def predict_state(
        self,
        motion_state: MotionState,
        camera_motion: SimilarityTransform | None,
        elapsed_s: float,
        rng: np.random.Generator,
    ) -> PredictedState:
        box = warp_box(motion_state.box, camera_motion)
        if len(motion_state.displacements):
            size_px = math.sqrt(box[2] * box[3])
            step_count = min(elapsed_s, VELOCITY_DECAY_S) / float(
                motion_state.displacements[:, 0].mean()
            )
            scale = (
                size_px
                * step_count
                * math.exp(-motion_state.time_since_update_s / VELOCITY_DECAY_S)
            )
            dx, dy, dh, dw = (
                scale
                * self.predict_state_change(
                    compute_state_vectors(motion_state.displacements, size_px)
                )[:4]
            ).tolist()
            x, y = compute_center(box)
            box = create_box_from_center(
                x + dx, y + dy, max(box[2] + dw, box[2] / 2), max(box[3] + dh, box[3] / 2)
            )
        spread = POSITION_SPREAD * (
            1 + SPREAD_GROWTH_PER_S * min(motion_state.time_since_update_s, 1)
        )
        particles = sample_particles(box, spread, rng)
        if not motion_state.time_since_update_s:
            parents = motion_state.particles[
                resample_particles(motion_state.weights, PARTICLE_COUNT, rng.random())
            ]
            centers = compute_centers(parents)
            particles[:, :2] += INHERITED_OFFSET_RATIO * (centers - centers.mean(axis=0))
        return PredictedState(
            motion_state.track_id, box, particles, np.full(PARTICLE_COUNT, 1 / PARTICLE_COUNT, "f4")
        )

    def predict_state_change(self, past_states: Array) -> Array:
        """Return the next state minus the last: equation 16, plus the OP-ELM's residual."""
        linear_predictions = past_states @ TRANSITION.T
        count = len(past_states) - LAG_COUNT + 1
        if count <= MIN_SAMPLE_COUNT:
            return linear_predictions[-1] - past_states[-1]
        windows = np.stack([past_states[lag : lag + count] for lag in range(LAG_COUNT)], axis=1)
        windows[..., :4] -= windows[:, -1:, :4].copy()  # for translation invariance
        inputs = windows.reshape(count, -1)
        hidden = np.hstack([inputs, self._layer(inputs)])
        beta = fit_pruned(
            hidden[:-1],
            past_states[LAG_COUNT:] - linear_predictions[LAG_COUNT - 1 : -1],
            MAX_PRUNED_NODE_COUNT,
            RIDGE,
        )
        return linear_predictions[-1] + hidden[-1] @ beta - past_states[-1]


def compute_state_vectors(displacements: Array, size_px: float) -> Array:
    """Return equation 15 after each displacement, in box sizes, relative to the first state."""
    changes = displacements[:, [1, 2, 4, 3]].astype(np.float64) / size_px
    return np.column_stack([changes.cumsum(axis=0), changes[:, :2], changes[:, 2:].mean(axis=1)])


def sample_particles(box: Box, spread: float, rng: np.random.Generator) -> Array:
    """Return N boxes around `box`, in antithetic pairs so that their mean is `box`."""
    samples = rng.standard_normal(((PARTICLE_COUNT + 1) // 2, 4), np.float32)
    samples = np.vstack([samples, -samples])[:PARTICLE_COUNT]
    sizes = np.exp(SIZE_SPREAD * samples[:, 2:]) * box[2:]
    centers = compute_center(box) + spread * math.sqrt(box[2] * box[3]) * samples[:, :2]
    return np.hstack([centers - sizes / 2, sizes], dtype=np.float32)
