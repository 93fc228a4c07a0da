"""Compares the default tracker with NanoTrack: accuracy, speed, robustness and re-acquisition."""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.common.baselines import create_benchmark_tracker
from benchmarks.common.sequences import (
    MIN_CORRECT_IOU,
    LabeledSequence,
    compute_fps,
    decode_video,
    iter_clip_sequences,
    iter_sequences,
    print_table,
    run_tracker,
)
from benchmarks.common.trials import (
    FPS,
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
    create_school_scene,
)
from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.types import Image
from finwake.stages.video.writer import write_video

TRACKER_NAMES = ("ensemble", "nano")
TRIAL_COUNT = 20
SCHOOL_SIZE = 16
FIRST_BOX_ERROR = 0.15
FRAME_STEP = 3
COMPRESSION_CRF = 38
CONFIDENCE_BINS = (0, 0.5, 0.7, 0.85, 0.95, 1.001)

type Results = dict[str, dict[str, list[float]]]  # by row, then by tracker


def print_accuracy(data_directory: Path) -> None:
    rows = []
    for dataset in ("fish", "reef", "otb"):
        runs = defaultdict(list)
        for sequence in iter_sequences(data_directory / dataset):
            for name in TRACKER_NAMES:
                tracker = create_benchmark_tracker(name, data_directory)
                runs[name].append(run_tracker(tracker, sequence))
        for name, tracker_runs in runs.items():
            means = np.mean([(run.auc, run.precision) for run in tracker_runs], axis=0)
            rows.append((f"`{dataset}`", name, *means, compute_fps(tracker_runs)))
    print_table(["clips", "tracker", "AUC", "precision, %", "FPS"], rows)


def print_school_speed(data_directory: Path) -> None:
    sequences = create_scene_sequences(create_school_scene(0, SCHOOL_SIZE, duration_s=3))
    frames, tracker, start_s = sequences[0].frames, Tracker(), time.process_time()
    tracker.follow(frames[0], [sequence.ground_truth[0] for sequence in sequences])
    records = [tracker.follow(frame) for frame in frames[1:]][-1]
    fps = len(frames) / (time.process_time() - start_s)
    runs = [run_tracker(create_benchmark_tracker("nano", data_directory), s) for s in sequences]
    baseline_fps = compute_fps(runs) / SCHOOL_SIZE
    header = ["fish tracked at the end", "FPS", f"FPS of {SCHOOL_SIZE} NanoTracks", "ratio"]
    print_table(header, [(len(records), fps, baseline_fps, fps / baseline_fps)])


class SubsampledTracker:
    """Gives a tracker the times of every `FRAME_STEP`th frame, if it accepts times."""

    def __init__(self, tracker: Any) -> None:
        self._tracker, self._frame_index = tracker, 0
        self.init = tracker.init

    def update(self, frame: Image) -> tuple:
        self._frame_index += FRAME_STEP
        if isinstance(self._tracker, Tracker):
            return self._tracker.update(frame, self._frame_index / FPS)
        return self._tracker.update(frame)


def _compress_frames(frames: list[Image]) -> list[Image]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "compressed.mp4")
        timed_frames = ((index / FPS, frame) for index, frame in enumerate(frames))
        write_video(path, timed_frames, FPS, COMPRESSION_CRF)
        return decode_video(path)


def print_robustness(data_directory: Path) -> None:
    results, rng = defaultdict(lambda: defaultdict(list)), np.random.default_rng(0)
    label_paths = [*data_directory.glob("fish/*/*.csv"), *data_directory.glob("reef/*/*.csv")]
    for clip in sorted({path.parent for path in label_paths}):
        frames = decode_video(clip / "video.mp4")
        versions = (iter_clip_sequences(clip, v) for v in (frames, _compress_frames(frames)))
        for sequence, compressed in zip(*versions, strict=True):
            perturbed = sequence.perturb_first_box(*FIRST_BOX_ERROR * rng.choice((-1, 1), (2, 2)))
            subsampled = LabeledSequence(
                sequence.name, sequence.frames[::FRAME_STEP], sequence.ground_truth[::FRAME_STEP]
            )
            for name in TRACKER_NAMES:
                create_tracker = partial(create_benchmark_tracker, name, data_directory)
                run, rows = (
                    run_tracker(create_tracker(), sequence),
                    np.s_[FRAME_STEP - 1 :: FRAME_STEP],
                )
                baseline = replace(run, ground_truth=run.ground_truth[rows], boxes=run.boxes[rows])
                auc = run_tracker(SubsampledTracker(create_tracker()), subsampled).auc
                results[f"one frame in {FRAME_STEP}"][name].append(auc - baseline.auc)
                for label, degraded in (
                    (f"first box off by {FIRST_BOX_ERROR:.0%}", perturbed),
                    (f"x264 at CRF {COMPRESSION_CRF}", compressed),
                ):
                    results[label][name].append(
                        run_tracker(create_tracker(), degraded).auc - run.auc
                    )
    _print_means("change in AUC", results, 1)


def print_reacquisition(data_directory: Path) -> None:
    results, seeds = defaultdict(lambda: defaultdict(list)), range(TRIAL_COUNT)
    trials_by_label = {
        "scene, hidden 0.5-2 s": (
            create_scene_trial(create_occlusion_scene(seed, 0.5 + seed % 4 / 2)) for seed in seeds
        ),
        "scene, out of view 1-5 s": (
            create_scene_trial(create_out_of_view_scene(seed, 1 + seed % 5)) for seed in seeds
        ),
        "real, rock drawn in 1-2 s": (
            create_occluder_trial(sequence, 1 + seed % 2, seed)
            for seed, sequence in enumerate(_iter_real_sequences(data_directory))
        ),
    }
    for label, trials in trials_by_label.items():
        for trial in filter(None, trials):
            for name in TRACKER_NAMES:
                tracker = create_benchmark_tracker(name, data_directory)
                is_recovered, is_unreported = trial.evaluate_tracker(tracker)
                results[f"{label}: found within 0.5 s"][name].append(is_recovered)
                results[f"{label}: not reported while hidden"][name].append(is_unreported)
    for label, create_scene, target_count in (
        ("two similar fish cross: both keep their ids", create_crossing_scene, 2),
        ("a larger untracked distractor passes: id kept", create_distractor_scene, 1),
    ):
        for seed in seeds:
            sequences = create_scene_sequences(create_scene(seed))[:target_count]
            for name in TRACKER_NAMES:
                create_tracker = partial(create_benchmark_tracker, name, data_directory)
                results[label][name].append(has_stable_ids(sequences, create_tracker))
    _print_means("% of trials", results, 100)


def print_calibration(data_directory: Path) -> None:
    """Print how often records are correct, by confidence. Every target has the same weight."""
    samples = []
    for sequence in _iter_real_sequences(data_directory):
        tracker, weight = Tracker(), 1 / np.isfinite(sequence.ground_truth[:, 0]).sum()
        tracker.init(sequence.frames[0], sequence.ground_truth[0])
        for frame, box in zip(sequence.frames[1:], sequence.ground_truth[1:], strict=True):
            samples += [
                (record.confidence, compute_iou(record.box, box) >= MIN_CORRECT_IOU, weight)
                for record in tracker.follow(frame)
                if np.isfinite(box[0])
            ]
    table, rows = np.array(samples), []
    bins = np.digitize(table[:, 0], CONFIDENCE_BINS)
    for index in np.unique(bins):
        members = table[bins == index]
        means = 100 * np.average(members[:, :2], axis=0, weights=members[:, 2])
        label = f"{CONFIDENCE_BINS[index - 1]} to {min(CONFIDENCE_BINS[index], 1)}"
        rows.append((label, len(members), *means))
    print_table(["confidence", "rows", "mean, %", "correct, %"], rows)


def _iter_real_sequences(data_directory: Path) -> Iterator[LabeledSequence]:
    for dataset in ("fish", "reef"):
        yield from iter_sequences(data_directory / dataset)


def _print_means(title: str, results: Results, scale: float) -> None:
    rows = [
        (label, len(values["ensemble"]), *(scale * np.mean(values[n]) for n in TRACKER_NAMES))
        for label, values in results.items()
    ]
    print_table([title, "trials", *TRACKER_NAMES], rows)


TABLES: dict[str, Callable[[Path], None]] = {
    "accuracy": print_accuracy,
    "school": print_school_speed,
    "robustness": print_robustness,
    "reacquisition": print_reacquisition,
    "calibration": print_calibration,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    for name in arguments.only:
        TABLES[name](arguments.data_directory)
        print()


if __name__ == "__main__":
    main()
