"""Fails when the default tracker's accuracy on the synthetic scenes drops."""

import numpy as np
import pytest

from benchmarks.common.sequences import run_tracker
from benchmarks.common.trials import create_scene_sequences, create_scene_trial, has_stable_ids
from finwake.pipeline import Tracker
from finwake.simulators.scene.scenarios import (
    create_crossing_scene,
    create_distractor_scene,
    create_occlusion_scene,
    create_out_of_view_scene,
    create_reef_scene,
    create_school_scene,
)

SEEDS = range(6)


def test_school_auc_exceeds_baseline():
    scenes = [create_school_scene(seed, 4, (640, 360), duration_s=3) for seed in range(3)]
    sequences = [sequence for scene in scenes for sequence in create_scene_sequences(scene)]
    assert np.mean([run_tracker(Tracker(), sequence).auc for sequence in sequences]) > 74


@pytest.mark.parametrize("create_scene", [create_occlusion_scene, create_out_of_view_scene])
def test_absent_target_is_unreported_and_then_recovered(create_scene):
    trials = (create_scene_trial(create_scene(seed, 1.0)) for seed in SEEDS)
    assert sum(all(trial.evaluate_tracker(Tracker())) for trial in trials) >= 5


@pytest.mark.parametrize(
    ("create_scene", "target_count"), [(create_crossing_scene, 2), (create_distractor_scene, 1)]
)
def test_ids_are_stable_when_similar_fish_cross(create_scene, target_count):
    trials = (create_scene_sequences(create_scene(seed))[:target_count] for seed in SEEDS)
    assert sum(has_stable_ids(sequences, Tracker) for sequences in trials) >= 5


def test_perturbed_first_box_costs_less_than_five_auc_points():
    losses = []
    for sequence in create_scene_sequences(create_school_scene(5, 4, (640, 360), duration_s=1.5)):
        perturbed = sequence.perturb_first_box(np.array([0.075, -0.075]), np.array([-0.15, 0.15]))
        losses.append(run_tracker(Tracker(), sequence).auc - run_tracker(Tracker(), perturbed).auc)
    assert np.mean(losses) < 5


def test_camouflaged_target_does_not_drift_to_a_stone_while_occluded():
    sequence = create_scene_sequences(create_reef_scene(0, duration_s=4.5))[2]
    assert run_tracker(Tracker(), sequence).ious[-1] > 0.5
