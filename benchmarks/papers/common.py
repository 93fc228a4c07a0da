"""The experiments' arguments, sequences, method variants and figure paths."""

import argparse
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common.sequences import LabeledSequence, TrackerRun, iter_sequences, run_tracker
from finwake.pipeline import Tracker
from finwake.stages.core.boxes import compute_centers

FISH_DATASETS = ["reef", "fish"]
MAX_FISH_FRAME_COUNT = 100  # per target in `fish`, whose long clips would otherwise dominate
COLOR_ELM_PACKAGE = "finwake.stages.tracking.single_object.color_elm"
HOG_ELM_PACKAGE = "finwake.stages.tracking.single_object.hog_elm"


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory of the datasets")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("build/papers"), help="figure directory")
    return parser


def iter_labeled_sequences(
    data_directory: Path, datasets: Sequence[str]
) -> Iterator[tuple[str, LabeledSequence]]:
    for dataset in datasets:
        if not any((data_directory / dataset).glob("*/video.mp4")):
            raise SystemExit(f"{data_directory / dataset} has no */video.mp4")
        for target in iter_sequences(data_directory / dataset):
            end = MAX_FISH_FRAME_COUNT if dataset == "fish" else None
            yield (
                dataset,
                LabeledSequence(target.name, target.frames[:end], target.ground_truth[:end]),
            )


def run_variant(
    method: str, patches: Mapping[str, Any], seed: int, target: LabeledSequence
) -> TrackerRun:
    """Track `target` after replacing the attributes that `patches` lists by dotted name."""
    with ExitStack() as stack:
        for name, value in patches.items():
            owner, _, attribute = name.rpartition(".")
            stack.enter_context(patch.object(pkgutil.resolve_name(owner), attribute, value))
        return run_tracker(Tracker(method, seed), target)


def format_auc_over_seeds(runs_by_seed: Mapping[int, Sequence[TrackerRun]]) -> str:
    """Return the mean AUC, and half its range over the seeds."""
    means = [np.mean([run.auc for run in runs]) for runs in runs_by_seed.values()]
    return f"{np.mean(means):.1f}" + (f" ± {np.ptp(means) / 2:.1f}" if len(means) > 1 else "")


def compute_center_errors(run: TrackerRun) -> np.ndarray:
    """Return the error in pixels for each frame in which the target is visible."""
    offsets = compute_centers(run.boxes) - compute_centers(run.ground_truth)
    return np.hypot(*offsets[run.ground_truth[:, 2] > 0].T)


def create_figure_path(output_directory: Path, name: str) -> Path:
    output_directory.mkdir(parents=True, exist_ok=True)
    print(f"Figure: {output_directory / name}")
    return output_directory / name
