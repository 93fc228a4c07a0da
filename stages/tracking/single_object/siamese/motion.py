"""Predicts a target's velocity with an ELM over its recent ones (Nian et al., equation 17).

The ELM learns the residual of a damped constant-velocity model, which a short history leaves alone.
"""

import math

import cv2
import numpy as np

from finwake.stages.core.boxes import compute_center, create_box_from_center
from finwake.stages.core.parameters import SIAMESE
from finwake.stages.core.transforms import warp_box
from finwake.stages.core.types import Array, MotionState, PredictedState, SimilarityTransform
from finwake.stages.tracking.single_object.elm import HiddenLayer

LAG_WEIGHTS = (0.2, 0.25, 0.35)  # of the latest velocities in the linear model, oldest first
LAG_COUNT = len(LAG_WEIGHTS)
LINEAR_MODEL = np.kron(np.c_[list(LAG_WEIGHTS)], np.eye(2)).astype(np.float32)
NODE_COUNT, INPUT_GAIN = 12, 0.4
SPEED_UNIT_SIDES_PER_S = 2.0  # scales the ELM's inputs to about 1


class ElmMotionModel:
    def __init__(self, seed: int) -> None:
        self._hidden_layer = HiddenLayer(2 * LAG_COUNT, NODE_COUNT, INPUT_GAIN, seed)
        self._ridge = SIAMESE.motion_ridge * np.eye(NODE_COUNT, dtype=np.float32)

    def predict_state(
        self, state: MotionState, camera_motion: SimilarityTransform | None, elapsed_s: float
    ) -> PredictedState:
        """Move the box and its particles by the camera's motion and the predicted velocity."""
        warped, decay_s = warp_box(state.box, camera_motion), SIAMESE.velocity_decay_s
        duration_s = min(elapsed_s, decay_s) * math.exp(-state.time_since_update_s / decay_s)
        speed_unit = SPEED_UNIT_SIDES_PER_S * math.sqrt(warped[2] * warped[3])
        velocities = state.displacements[:, 1:3] / (state.displacements[:, :1] * speed_unit)
        dx, dy = (self._predict_velocity(velocities) * (speed_unit * duration_s)).tolist()
        x, y = compute_center(warped)
        box = create_box_from_center(x + dx, y + dy, *warped[2:])
        particles = state.particles + np.subtract(box, state.box, dtype=np.float32)
        return PredictedState(state.track_id, box, particles, state.weights)

    def _predict_velocity(self, velocities: Array) -> Array:
        if len(velocities) <= LAG_COUNT:
            return velocities.sum(axis=0) / (len(velocities) + 0.5)
        count = len(velocities) - LAG_COUNT + 1
        inputs = np.concatenate([velocities[lag : lag + count] for lag in range(LAG_COUNT)], axis=1)
        linear, hidden = inputs @ LINEAR_MODEL, self._hidden_layer(inputs)
        training = hidden[:-1].T
        output_weights = cv2.solve(  # a quarter of NumPy's cost at this size
            training @ hidden[:-1] + self._ridge,
            training @ (velocities[LAG_COUNT:] - linear[:-1]),
            flags=cv2.DECOMP_CHOLESKY,
        )[1]
        return linear[-1] + hidden[-1] @ output_weights
