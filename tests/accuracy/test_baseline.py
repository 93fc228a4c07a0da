"""Fails when accuracy on synthetic scenes drops below `baseline.json`.

After an intended change, `python -m tests.accuracy.test_baseline` prints the new baseline.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.common.discovery import compute_idf1, get_scene_labels, run_discovery
from finwake.pipeline import Tracker
from finwake.simulators.scene.scenarios import create_reef_scene, create_school_scene
from finwake.stages.core.boxes import compute_iou

TOLERANCE = 3  # percentage points; another processor rounds the networks' outputs differently


def measure_idf1(scene):
    return compute_idf1(get_scene_labels(scene), run_discovery(scene).get_seen_boxes())


def measure_mean_iou(scene):
    labels, tracker, ious = get_scene_labels(scene), Tracker(), []
    for index, (time_s, image) in enumerate(scene):
        rows = tracker.follow(image, [] if index else [*labels[0].values()], time_s)
        boxes = {row.track_id - 1: row.box for row in rows}
        ious += [
            compute_iou(box, boxes[k]) if k in boxes else 0 for k, box in labels[index].items()
        ]
    return 100 * float(np.mean(ious))


MEASURES = {
    "crowd_idf1": lambda: measure_idf1(create_school_scene(7, 16, (640, 360), 2.5, duration_s=3)),
    "reef_idf1": lambda: measure_idf1(create_reef_scene(7, 5)),
    "selected_mean_iou": lambda: measure_mean_iou(
        create_school_scene(7, 9, (640, 360), duration_s=3)
    ),
}


@pytest.mark.parametrize("name", MEASURES)
def test_accuracy_is_not_below_the_baseline(name):
    baseline = json.loads(Path(__file__).with_name("baseline.json").read_text())
    assert MEASURES[name]() >= baseline[name] - TOLERANCE


if __name__ == "__main__":
    print(json.dumps({name: round(measure(), 1) for name, measure in MEASURES.items()}, indent=2))
