"""Identity trials: a target that disappears and returns, and similar fish that cross."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from benchmarks.common.sequences import MIN_CORRECT_IOU, LabeledSequence, run_tracker
from finwake.pipeline import Tracker
from finwake.simulators.scene.backgrounds import draw_rock
from finwake.simulators.scene.renderer import Scene
from finwake.simulators.scene.sprites import composite_sprite, compute_sprite_transform
from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.types import Array

FPS = 30
MAX_FALSE_FRAMES = 2  # in which an absent target may still be reported
MAX_HIDDEN_RATIO, MIN_RETURNED_RATIO = 0.05, 0.7  # of the target's area that is visible
OCCLUSION_START_FRAME = 20


@dataclass
class ReacquisitionTrial:
    sequence: LabeledSequence
    is_hidden: Array  # one flag per frame
    return_frame: int

    def evaluate_tracker(self, tracker: Any) -> tuple[bool, bool]:
        """Return whether the target was found within 0.5 s, and was unreported while hidden."""
        run = run_tracker(tracker, self.sequence)
        is_correct = run.is_visible & (run.ious >= MIN_CORRECT_IOU)
        is_recovered = is_correct[self.return_frame - 1 : self.return_frame + FPS // 2].any()
        false_count = np.sum(run.is_visible & self.is_hidden[1:])
        return bool(is_recovered), bool(false_count <= MAX_FALSE_FRAMES)


def create_scene_trial(scene: Scene) -> ReacquisitionTrial:
    """Return the trial for the first fish of `scene`, which must disappear and return."""
    labels = [scene.get_ground_truth(index)[0] for index in range(len(scene))]
    ratios = np.array([label.visible_ratio for label in labels])
    last_hidden = np.flatnonzero(ratios < MAX_HIDDEN_RATIO)[-1]
    return_frame = int(last_hidden + np.argmax(ratios[last_hidden:] > MIN_RETURNED_RATIO))
    end = return_frame + FPS // 2 + 1
    frames = [scene.render_frame(index) for index in range(end)]
    sequence = LabeledSequence("scene", frames, np.array([label.box for label in labels[:end]]))
    return ReacquisitionTrial(sequence, ratios[:end] < MAX_HIDDEN_RATIO, return_frame)


def create_occluder_trial(
    sequence: LabeledSequence, hidden_s: float, seed: int
) -> ReacquisitionTrial | None:
    """Draw a rock over the target for `hidden_s`. Return None if `sequence` is too short."""
    return_frame = OCCLUSION_START_FRAME + round(hidden_s * FPS)
    end, labeled = return_frame + FPS // 2 + 1, np.flatnonzero(sequence.ground_truth[:, 2] > 0)
    if labeled[-1] < end or (sequence.ground_truth[:end, 2] == 0).any():
        return None
    indices, columns = np.arange(end), sequence.ground_truth[labeled].T
    ground_truth = np.stack([np.interp(indices, labeled, column) for column in columns], axis=1)
    is_hidden = (indices >= OCCLUSION_START_FRAME) & (indices < return_frame)
    boxes = ground_truth[is_hidden]
    low, high = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    rock = draw_rock(np.random.default_rng(seed), 200, 200)
    matrix = compute_sprite_transform(rock, *(low + high) / 2, *(1.45 * (high - low) / 200), 0)
    frames = list(sequence.frames[:end])
    for index in indices[is_hidden]:
        image = cv2.cvtColor(frames[index], cv2.COLOR_BGR2BGRA)
        composite_sprite(image, rock, matrix)
        frames[index] = cv2.cvtColor(image, cv2.COLOR_BGRA2BGR)
    occluded = LabeledSequence(sequence.name, frames, ground_truth)
    return ReacquisitionTrial(occluded, is_hidden, return_frame)


def create_scene_sequences(scene: Scene) -> list[LabeledSequence]:
    """Return a sequence for each fish, unlabelled where less than half of it is visible."""
    frames = [image for _, image in scene]
    boxes = [
        [label.box if label.visible_ratio > 0.5 else [np.nan] * 4 for label in labels]
        for labels in map(scene.get_ground_truth, range(len(scene)))
    ]
    return [LabeledSequence("scene", frames, truth) for truth in np.array(boxes).swapaxes(0, 1)]


def has_stable_ids(sequences: list[LabeledSequence], create_tracker: Callable[[], Any]) -> bool:
    """Return whether every target ends under its first id. A baseline runs once per target."""
    if not isinstance(tracker := create_tracker(), Tracker):
        runs = (run_tracker(create_tracker(), sequence) for sequence in sequences)
        return all(run.ious[-1] >= MIN_CORRECT_IOU for run in runs)
    first_frame, *frames = sequences[0].frames
    records = tracker.follow(first_frame, [sequence.ground_truth[0] for sequence in sequences])
    for frame in frames:
        records = tracker.follow(frame)
    ious = [compute_iou(r.box, sequences[r.track_id - 1].ground_truth[-1]) for r in records]
    return sum(iou >= MIN_CORRECT_IOU for iou in ious) == len(sequences)
