"""Labelled sequences, and one-pass evaluation of a tracker from a target's first box."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from finwake.stages.core.boxes import compute_iou_batch
from finwake.stages.core.types import Array, Image
from finwake.stages.video.reader import VideoReader

IOU_THRESHOLDS = np.linspace(0, 1, 21)
MIN_CORRECT_IOU = 0.3  # from which a box is on its target


@dataclass
class LabeledSequence:
    name: str
    frames: Sequence[Image]
    ground_truth: Array  # one box per frame: NaN if unlabelled, zeros if the target is absent

    def reverse_time(self) -> LabeledSequence:
        """Return the sequence backwards, from the last frame in which the target is labelled."""
        last = np.flatnonzero(self.ground_truth[:, 2] > 0)[-1]
        return LabeledSequence(self.name, self.frames[last::-1], self.ground_truth[last::-1])

    def perturb_first_box(self, shift: Array, scaling: Array) -> LabeledSequence:
        """Return a copy whose first box is moved and resized by fractions of its sides."""
        ground_truth, size = self.ground_truth.copy(), self.ground_truth[0, 2:]
        ground_truth[0] += (*(size * (shift - scaling / 2)), *(size * scaling))
        return replace(self, ground_truth=ground_truth)


@dataclass
class TrackerRun:
    """A tracker's output for each frame after the first. A lost frame repeats the last box."""

    ground_truth: Array
    boxes: Array
    is_visible: Array
    cpu_time_s: float

    @property
    def ious(self) -> Array:
        return np.nan_to_num(compute_iou_batch(self.boxes, self.ground_truth))

    @property
    def success_curve(self) -> Array:
        """The fraction of the frames with the target whose IoU exceeds each threshold."""
        return (self.ious[self.ground_truth[:, 2] > 0, None] > IOU_THRESHOLDS).mean(axis=0)

    @property
    def auc(self) -> float:
        return 100 * float(self.success_curve.mean())

    @property
    def precision(self) -> float:
        """The percentage of the reported boxes that are correct."""
        is_reported = self.is_visible & ~np.isnan(self.ground_truth[:, 2])
        return 100 * np.sum(self.ious[is_reported] >= MIN_CORRECT_IOU) / max(is_reported.sum(), 1)


def decode_video(video_path: Path) -> list[Image]:
    with VideoReader(video_path) as reader:
        return [reader.convert_frame(frame) for frame in reader]


def iter_clip_sequences(clip_directory: Path, frames: Sequence[Image]) -> Iterator[LabeledSequence]:
    """Yield a sequence for each CSV file of `frame,x,y,w,h` rows in `clip_directory`."""
    for label_path in sorted(clip_directory.glob("*.csv")):
        rows = np.loadtxt(label_path, delimiter=",", ndmin=2)
        indices = rows[:, 0].astype(int)
        span = frames[indices[0] : indices[-1] + 1]
        ground_truth = np.full((indices[-1] - indices[0] + 1, 4), np.nan)
        ground_truth[indices - indices[0]] = rows[:, 1:]
        name = f"{clip_directory.name}/{label_path.stem}"
        yield LabeledSequence(name, span, ground_truth[: len(span)])


def iter_sequences(directory: Path) -> Iterator[LabeledSequence]:
    """Yield the sequences of every labelled `video.mp4` under `directory`."""
    for video_path in sorted(directory.rglob("video.mp4")):
        if any(video_path.parent.glob("*.csv")):
            yield from iter_clip_sequences(video_path.parent, decode_video(video_path))


def run_tracker(tracker: Any, sequence: LabeledSequence) -> TrackerRun:
    """Run a tracker that has OpenCV's `init` and `update`."""
    boxes, visibility = [tuple(sequence.ground_truth[0])], []
    start_s = time.process_time()
    tracker.init(sequence.frames[0], tuple(round(value) for value in sequence.ground_truth[0]))
    for frame in sequence.frames[1:]:
        is_visible, box = tracker.update(frame)
        boxes.append(tuple(box) if is_visible else boxes[-1])
        visibility.append(bool(is_visible))
    cpu_time_s = time.process_time() - start_s
    return TrackerRun(
        sequence.ground_truth[1:], np.array(boxes[1:], float), np.array(visibility), cpu_time_s
    )


def compute_fps(runs: Sequence[TrackerRun]) -> float:
    """Return the frames per second of CPU time."""
    return sum(len(run.is_visible) + 1 for run in runs) / sum(run.cpu_time_s for run in runs)


def print_row(row: Sequence[object]) -> None:
    """Print a row of a Markdown table."""
    cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
    print(f"| {' | '.join(cells)} |", flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print_row(row)
