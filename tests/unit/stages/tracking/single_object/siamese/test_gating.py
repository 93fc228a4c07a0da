import numpy as np
import pytest

from finwake.stages.core.types import PredictedState
from finwake.stages.tracking.single_object.base import TrackQuery
from finwake.stages.tracking.single_object.siamese.gating import (
    GateDecision,
    GateEvidence,
    validate_measurement,
)

PREDICTED_BOX = (100.0, 100.0, 40.0, 20.0)


def run_gate(score=1.0, gallery_distance=0.3, dx=0.0, lost_s=0.0, distance=0.0, motion=1.0):
    prediction = PredictedState(1, PREDICTED_BOX, np.array([PREDICTED_BOX]), np.ones(1))
    evidence = GateEvidence((100 + dx, *PREDICTED_BOX[1:]), score, gallery_distance, motion)
    return validate_measurement(evidence, TrackQuery(prediction, lost_s, [], distance))


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        pytest.param({}, GateDecision.UPDATE, id="clear view"),
        pytest.param(
            {"score": 0.5, "gallery_distance": 1.5, "dx": 5}, GateDecision.ACCEPT, id="turn"
        ),
        pytest.param({"dx": 45}, GateDecision.ACCEPT, id="dart"),
        pytest.param({"motion": 0.25}, GateDecision.UPDATE, id="target comes to rest"),
        pytest.param({"motion": 0.01}, GateDecision.UPDATE, id="target stops completely"),
        pytest.param(
            {"score": 0.8, "gallery_distance": 1.2, "dx": 20, "motion": 0.2},
            GateDecision.REJECT,
            id="similar stone",
        ),
        pytest.param(
            {"score": 0.2, "gallery_distance": 12, "dx": 15}, GateDecision.REJECT, id="occluder"
        ),
        pytest.param(
            {"score": 0.55, "gallery_distance": 1, "lost_s": 0.4},
            GateDecision.WEAK,
            id="partial view",
        ),
        pytest.param({"lost_s": 1, "distance": 0.5}, GateDecision.ACCEPT, id="near re-detection"),
        pytest.param({"lost_s": 0.2, "distance": 5}, GateDecision.REJECT, id="unreachable"),
        pytest.param({"lost_s": 8, "distance": 5}, GateDecision.ACCEPT, id="reachable later"),
    ],
)
def test_gate_decision(inputs, expected):
    assert run_gate(**inputs)[0] == expected


def test_weak_redetection_does_not_move_the_track():
    inputs = {"score": 0.7, "gallery_distance": 1, "lost_s": 1}
    assert run_gate(**inputs)[0] == GateDecision.WEAK
    assert run_gate(**inputs, distance=0.1)[0] == GateDecision.REJECT


def test_confidence_is_a_probability_that_falls_with_worse_evidence():
    rng = np.random.default_rng(0)
    for score, gallery_distance, dx, lost_s in rng.uniform(0, (1.2, 20, 30, 0.5), (100, 4)):
        inputs = {"score": score, "gallery_distance": gallery_distance, "dx": dx, "lost_s": lost_s}
        confidence = run_gate(**inputs)[1]
        for name, factor in {"score": 0.5, "gallery_distance": 2, "dx": 2, "lost_s": 2}.items():
            assert 0 <= run_gate(**inputs | {name: factor * inputs[name]})[1] < confidence <= 1
