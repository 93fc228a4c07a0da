"""Scores the default tracker with components disabled, one at a time and jointly.

Run 0 uses the labelled first boxes. Each later run has its own seed, perturbed first boxes and
synthetic scenes, and the odd runs play the real clips backwards.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks.common.sequences import LabeledSequence, iter_sequences, print_table, run_tracker
from benchmarks.common.trials import (
    ReacquisitionTrial,
    create_occluder_trial,
    create_scene_sequences,
    create_scene_trial,
    has_stable_ids,
)
from finwake.pipeline import Tracker
from finwake.simulators.scene.scenarios import (
    create_crossing_scene,
    create_distractor_scene,
    create_occlusion_scene,
    create_out_of_view_scene,
)

PARAMETERS = "finwake.stages.core.parameters.SIAMESE"
PACKAGE = "finwake.stages.tracking.single_object.siamese"
# The attributes to patch, by the name of the component that they disable.
ABLATIONS: dict[str, dict[str, object]] = {
    "nothing": {},
    "motion-elm": {f"{PARAMETERS}.motion_ridge": 1e9},
    "particles": {f"{PARAMETERS}.motion_prior_floor": 1e3},
    "os-elm": {f"{PARAMETERS}.classifier_weight": 0},
    "gate": {f"{PARAMETERS}.gate_bias": 1e3},
    "gallery": {f"{PACKAGE}.appearance.AppearanceModel.compute_gallery_distance": lambda *_: 0.5},
    "motion-evidence": {f"{PARAMETERS}.gate_motion_weight": 0},
    "redetection": {f"{PARAMETERS}.redetection_delay_s": math.inf},
    "second-hypothesis": {f"{PARAMETERS}.merge_size_ratio": math.inf},
    "frame-difference": {f"{PACKAGE}.tracker.align_previous_crop": lambda *inputs: inputs[2]},
    "recent-template": {f"{PARAMETERS}.template_rate": 0},
    "size-correction": {f"{PARAMETERS}.max_size_correction": 1},
    "template-matching": {f"{PARAMETERS}.matching_duration_s": 0},
    "camera-motion": {"finwake.stages.workers.enhancement.estimate_camera_motion": lambda *_: None},
}
ABLATIONS["elms-and-particles"] = (
    ABLATIONS["motion-elm"] | ABLATIONS["os-elm"] | ABLATIONS["particles"]
)
SCENES_PER_RUN = 5
FIRST_BOX_DEVIATION = 0.03  # of the position and the size, in box sides

type Trial = tuple[str, Callable[[Tracker], float]]  # a column, and the function that scores it


def iter_real_trials(data_directory: Path, run_count: int) -> Iterator[tuple[int, Trial]]:
    """Yield each run's trials on the real clips, each of which is decoded once."""
    rng = np.random.default_rng(0)
    for name in ("fish", "reef"):
        for index, labeled in enumerate(iter_sequences(data_directory / name)):
            for run in range(run_count):
                sequence = labeled.reverse_time() if run % 2 else labeled
                if trial := create_occluder_trial(sequence, 1, index + 100 * run):
                    yield run, ("rock, % found", partial(_score_recovery, trial))
                if run:
                    sequence = sequence.perturb_first_box(
                        *rng.normal(0, FIRST_BOX_DEVIATION, (2, 2))
                    )
                yield run, (f"AUC on `{name}`", partial(_score_auc, sequence))


def iter_synthetic_trials(run_count: int) -> Iterator[tuple[int, Trial]]:
    for seed in range(100, 100 + run_count * SCENES_PER_RUN):
        run = seed % run_count
        for create_scene in (create_occlusion_scene, create_out_of_view_scene):
            trial = create_scene_trial(create_scene(seed, 1.5))
            yield run, ("absence, % correct", partial(_score_absence, trial))
        crossing = create_scene_sequences(create_crossing_scene(seed))
        yield run, ("crossing, % kept", partial(_score_ids, crossing))
        passing = create_scene_sequences(create_distractor_scene(seed))[:1]
        yield run, ("distractor, % kept", partial(_score_ids, passing))


def _score_auc(sequence: LabeledSequence, tracker: Tracker) -> float:
    return run_tracker(tracker, sequence).auc


def _score_recovery(trial: ReacquisitionTrial, tracker: Tracker) -> float:
    return 100 * trial.evaluate_tracker(tracker)[0]


def _score_absence(trial: ReacquisitionTrial, tracker: Tracker) -> float:
    return 100 * all(trial.evaluate_tracker(tracker))


def _score_ids(sequences: list[LabeledSequence], tracker: Tracker) -> float:
    return 100 * has_stable_ids(sequences, lambda: tracker)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="contains fish/ and reef/")
    parser.add_argument("--only", nargs="+", choices=ABLATIONS, default=ABLATIONS)
    parser.add_argument("--runs", dest="run_count", type=int, default=4)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    scores = {name: defaultdict(list) for name in arguments.only}
    for trials in (
        iter_real_trials(arguments.data_directory, arguments.run_count),
        iter_synthetic_trials(arguments.run_count),
    ):
        for seed, (column, score_tracker) in trials:
            for name, columns in scores.items():
                with ExitStack() as patches:
                    for target, value in ABLATIONS[name].items():
                        patches.enter_context(patch(target, value))
                    columns[column].append(score_tracker(Tracker(seed=seed)))
    header = sorted(next(iter(scores.values())))
    rows = [(name, *(np.mean(columns[key]) for key in header)) for name, columns in scores.items()]
    print_table(["without", *header], rows)


if __name__ == "__main__":
    main()
