"""Nian et al.'s figures 10 and 11: four trackers through an occlusion and a change of pose."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common.sequences import LabeledSequence, TrackerRun, run_tracker
from benchmarks.common.trials import create_scene_sequences
from benchmarks.papers import baselines
from benchmarks.papers.common import create_figure_path, create_parser, iter_labeled_sequences
from finwake.pipeline import Tracker
from finwake.simulators.scene.scenarios import create_occlusion_scene
from finwake.stages.video.images import write_image

COLUMN_COUNT, TILE_WIDTH_PX = 6, 240
WHITE, YELLOW = (255, 255, 255), (0, 220, 255)


def save_strips(path: Path, target: LabeledSequence, runs: Mapping[str, TrackerRun]) -> None:
    """Save a row of frames per tracker, with the ground truth in white and its box in yellow."""
    scale, rows = TILE_WIDTH_PX / target.frames[0].shape[1], []
    for name, run in runs.items():
        tiles = []
        for index in np.linspace(0, len(run.is_visible) - 1, COLUMN_COUNT).astype(int):
            tile = cv2.resize(target.frames[index + 1], None, None, scale, scale, cv2.INTER_AREA)
            if run.ground_truth[index, 2] > 0:
                cv2.rectangle(tile, (scale * run.ground_truth[index]).round().astype(int), WHITE)
            if run.is_visible[index]:
                cv2.rectangle(tile, (scale * run.boxes[index]).round().astype(int), YELLOW, 2)
            tiles.append(tile)
        row = cv2.copyMakeBorder(np.hstack(tiles), 22, 0, 0, 0, cv2.BORDER_CONSTANT)
        cv2.putText(row, f"{name}: AUC {run.auc:.0f}", (4, 16), 0, 0.5, WHITE, 1, cv2.LINE_AA)
        rows.append(row)
    write_image(path, np.vstack(rows))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--example", default="lifeclef-13/fish1", help="a reef fish that turns")
    arguments = parser.parse_args()
    reef = (target for _, target in iter_labeled_sequences(arguments.data, ["reef"]))
    turning_target = next((target for target in reef if target.name == arguments.example), None)
    if turning_target is None:
        raise SystemExit(f"reef has no target named {arguments.example}")
    occluded_target = create_scene_sequences(create_occlusion_scene(10, 1.0))[0]
    for file_name, target in (
        ("figure-10.png", occluded_target),
        ("figure-11.png", turning_target),
    ):
        trackers = {
            "background subtraction": baselines.BackgroundSubtraction(),
            "mean shift": baselines.MeanShift(),
            "particle filter": baselines.ParticleFilter(100, 0),
            "colour-elm": Tracker("colour-elm"),
        }
        runs = {name: run_tracker(tracker, target) for name, tracker in trackers.items()}
        save_strips(create_figure_path(arguments.out, file_name), target, runs)


if __name__ == "__main__":
    main()
