"""Compares the CPU time of `Tracker` and NanoTrack."""

import time
from pathlib import Path

from benchmarks.common.baselines import create_benchmark_tracker
from benchmarks.common.sequences import print_table
from benchmarks.performance.context import BenchmarkContext
from finwake.pipeline import Tracker
from finwake.stages.video.reader import VideoReader

DURATION_S = 5
# A video's name, and how many of its fish are selected.
CASES = [
    ("480p", 1),
    ("1080p", 1),
    ("4K", 1),
    ("720p, 10 fish", 1),
    ("720p, 10 fish", 10),
    ("720p, 64 fish", 64),
]


def benchmark_tracker(context: BenchmarkContext) -> None:
    """`Tracker`, in milliseconds of CPU time per frame"""
    rows = []
    for name, fish_count in CASES:
        video = context.get_video(name)
        boxes = [list(map(int, box.split(","))) for box in video.boxes[:fish_count]]
        path = video.write_clip(DURATION_S * context.duration_scale)
        visible_count, time_ms, baseline_ms = _time_trackers(path, boxes, context.data_directory)
        baseline_ms *= fish_count
        speedup = f"{baseline_ms / time_ms:.1f}×"
        rows.append([name, fish_count, visible_count, f"{time_ms:.2f}", baseline_ms, speedup])
    header = ["video", "selected fish", "visible fish", "`Tracker`", "NanoTrack × fish", "speedup"]
    print_table(header, rows)


def _time_trackers(
    video_path: Path, boxes: list[list[int]], data_directory: Path
) -> tuple[float, float, float]:
    """Return the visible fish, `Tracker`'s ms and one NanoTrack's ms, as means per frame."""
    tracker, baseline = Tracker(), create_benchmark_tracker("nano", data_directory)
    time_s, baseline_time_s, visible_counts = 0.0, 0.0, []
    with VideoReader(video_path) as reader:
        images = map(reader.convert_frame, reader)
        tracker.follow(first_image := next(images), boxes)
        baseline.init(first_image, boxes[0])
        for image in images:
            start_s = time.process_time()
            records = tracker.follow(image)
            middle_s = time.process_time()
            baseline.update(image)
            time_s += middle_s - start_s
            baseline_time_s += time.process_time() - middle_s
            visible_counts.append(sum(record.status == "seen" for record in records))
    count = len(visible_counts)
    return sum(visible_counts) / count, 1000 * time_s / count, 1000 * baseline_time_s / count
