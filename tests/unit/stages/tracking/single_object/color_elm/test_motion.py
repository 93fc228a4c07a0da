import numpy as np
import pytest

from finwake.stages.core.types import MotionState
from finwake.stages.tracking.single_object.color_elm.motion import PARTICLE_COUNT, ElmMotionModel

BOX = (100.0, 100.0, 40.0, 40.0)


def predict_state(displacements):
    steps = np.array([(1 / 30, dx, dy, 0, 0) for dx, dy in displacements], np.float32).reshape(
        -1, 5
    )
    motion_state = MotionState(1, BOX, np.array([BOX], "f4"), np.zeros(1, "f4"), steps, 0.0)
    return ElmMotionModel(0).predict_state(motion_state, None, 1 / 30, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("displacements", "expected"),
    [([], (0, 0)), ([(6, -2)] * 30, (6, -2)), ([(0, 6), (0, -6)] * 15, (0, 6))],
    ids=["new", "steady", "zigzag"],
)
def test_particles_are_centered_on_predicted_displacement(displacements, expected):
    result = predict_state(displacements)
    assert np.subtract(result.box, BOX) == pytest.approx([*expected, 0, 0], abs=0.5)
    assert result.particles.shape == (PARTICLE_COUNT, 4)
    assert result.particles.mean(axis=0) == pytest.approx(result.box, abs=0.2)
