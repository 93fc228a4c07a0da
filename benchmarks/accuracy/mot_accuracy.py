"""Measures how well discovery keeps one id for each fish, on real and synthetic video."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common.discovery import (
    BoxesByFrame,
    Frames,
    compute_idf1,
    get_scene_labels,
    iter_video_frames,
    match_ids,
    run_discovery,
)
from benchmarks.common.sequences import print_table
from finwake.simulators.scene.scenarios import create_reef_scene, create_school_scene

MIN_ID_FRACTION = 0.95  # of a fish's matched frames, for it to count as keeping one id


def iter_videos(
    data: Path, seed_count: int
) -> Iterator[tuple[str, Callable[[], Frames], BoxesByFrame]]:
    clip, labels = data / "fish" / "zebrafish", defaultdict(dict)
    for key, path in enumerate(sorted(clip.glob("*.csv"))):
        for index, *box in np.loadtxt(path, delimiter=",", comments="frame").tolist():
            labels[int(index)][key] = tuple(box)
    yield "`zebrafish`", partial(iter_video_frames, clip / "video.mp4"), labels
    for seed in range(3):
        scene = create_school_scene(seed, 16, (640, 360), 2.5, duration_s=4)
        yield "three crowded scenes", scene.__iter__, get_scene_labels(scene)
    for seed in range(seed_count):
        scene = create_reef_scene(seed, 60)
        yield f"the demo scene, 60 s, {seed_count} seeds", scene.__iter__, get_scene_labels(scene)


def compute_single_id_fraction(labels: BoxesByFrame, boxes: BoxesByFrame) -> float:
    """Return the fraction of the fish whose matched frames nearly all have one id."""
    counts = {key: Counter() for frame_labels in labels.values() for key in frame_labels}
    for (label_id, track_id), count in match_ids(labels, boxes, 0.5).items():
        counts[label_id][track_id] = count
    return float(
        np.mean(
            [max(c.values(), default=-1) >= MIN_ID_FRACTION * c.total() for c in counts.values()]
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=10, help="of the demo scene")
    parser.add_argument("--bytetrack", action="store_true", help="measure the baseline instead")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    scores = defaultdict(list)
    for name, iter_frames, labels in iter_videos(arguments.data, arguments.seeds):
        if arguments.bytetrack:
            from benchmarks.common.bytetrack import run_bytetrack

            candidates = run_bytetrack(iter_frames())
            results = {"ByteTrack": max(candidates, key=partial(compute_idf1, labels))}
        else:
            run = run_discovery(iter_frames())
            results = {"Finwake": run.get_seen_boxes(), "no second pass": run.get_seen_boxes(False)}
        for tracker, boxes in results.items():
            single_id_percent = 100 * compute_single_id_fraction(labels, boxes)
            scores[name, tracker].append((compute_idf1(labels, boxes), single_id_percent))
    rows = [(*key, *np.mean(values, axis=0)) for key, values in scores.items()]
    print_table(["video", "tracker", "IDF1", "fish with one id, %"], rows)


if __name__ == "__main__":
    main()
