"""Compares `finwake track` with a NanoTrack script and with decoding, and scales its input."""

import sys

from benchmarks.common.baselines import get_nanotrack_paths
from benchmarks.common.harness import FINWAKE_EXECUTABLE
from benchmarks.common.resources import USAGE_COLUMNS, ResourceUsage, measure_command
from benchmarks.common.sequences import print_row, print_table
from benchmarks.performance.context import BenchmarkContext
from benchmarks.performance.videos import measure_decoding, measure_tracking

REPEAT_COUNT = 5  # the median is shown, because the script's threads make its time vary widely
NANOTRACK_SCRIPT = """
import cv2, sys
parameters = cv2.TrackerNano.Params()
video_path, box, parameters.backbone, parameters.neckhead = sys.argv[1:]
capture, tracker = cv2.VideoCapture(video_path), cv2.TrackerNano.create(parameters)
tracker.init(capture.read()[1], [int(value) for value in box.split(",")])
while (frame := capture.read()[1]) is not None:
    tracker.update(frame)
"""


def benchmark_scaling(context: BenchmarkContext) -> None:
    """`track` against NanoTrack and decoding, and with ten times the frames or fish"""
    print_table(["run", *USAGE_COLUMNS, "visible fish", "ratio"], [])
    _scale_duration(context)
    _scale_fish_count(context)
    _scale_frame_size(context)


def _print_run(
    name: str, usage: ResourceUsage, fish_count: float | None = None, ratio: str = ""
) -> None:
    print_row([name, *usage.format_cells(), "" if fish_count is None else fish_count, ratio])


def _format_time_ratio(usage: ResourceUsage, baseline: ResourceUsage) -> str:
    return f"{usage.wall_time_s / baseline.wall_time_s:.1f}× the wall time"


def _scale_duration(context: BenchmarkContext) -> None:
    video, duration_s = context.get_video("480p"), 12 * context.duration_scale
    help_usages = sorted(measure_command(FINWAKE_EXECUTABLE, "--help") for _ in range(REPEAT_COUNT))
    _print_run("`--help`", help_usages[REPEAT_COUNT // 2])
    _print_run("one frame", *measure_tracking(video.write_clip(0), video.boxes))
    short_usage, fish_count = measure_tracking(video.write_clip(duration_s), video.boxes)
    _print_run(f"one fish, {duration_s:g} s at 640×480", short_usage, fish_count)
    path, weight_paths = (
        video.write_clip(10 * duration_s),
        get_nanotrack_paths(context.data_directory),
    )
    command, runs = (sys.executable, "-c", NANOTRACK_SCRIPT, path, video.boxes[0]), []
    for _ in range(REPEAT_COUNT):
        usage, fish_count = measure_tracking(path, video.boxes)
        baseline = measure_command(*command, *weight_paths)
        runs.append((baseline.wall_time_s / usage.wall_time_s, usage, baseline))
    runs.sort()
    speedup, usage, baseline = runs[REPEAT_COUNT // 2]
    _print_run("ten times the frames", usage, fish_count, _format_time_ratio(usage, short_usage))
    ratio = f"Finwake is {speedup:.2f}× as fast ({runs[0][0]:.2f} to {runs[-1][0]:.2f})"
    _print_run("the same with `cv2.VideoCapture` and NanoTrack", baseline, ratio=ratio)


def _scale_fish_count(context: BenchmarkContext) -> None:
    video, duration_s = context.get_video("720p, 10 fish"), 18 * context.duration_scale
    baseline, fish_count = measure_tracking(path := video.write_clip(duration_s), video.boxes[:1])
    _print_run(f"one fish, {duration_s:g} s at 720p", baseline, fish_count)
    usage, fish_count = measure_tracking(path, video.boxes)
    _print_run("ten fish", usage, fish_count, _format_time_ratio(usage, baseline))
    _print_run("ten fish, with discovery", *measure_tracking(path, []))


def _scale_frame_size(context: BenchmarkContext) -> None:
    for name, default_duration_s in (("1080p", 40), ("4K", 20)):
        video, duration_s = context.get_video(name), default_duration_s * context.duration_scale
        usage, fish_count = measure_tracking(path := video.write_clip(duration_s), video.boxes)
        _print_run(f"one fish, {duration_s:g} s at {name}", usage, fish_count)
        baseline = measure_decoding(path)
        ratio = f"Finwake takes {usage.cpu_time_s / baseline.cpu_time_s:.2f}× the CPU time"
        _print_run("the same, only decoded to BGR by PyAV", baseline, ratio=ratio)
