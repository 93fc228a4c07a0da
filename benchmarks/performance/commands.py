"""Measures the commands that read recordings and dives, each from start to exit."""

import sys
from pathlib import Path

from benchmarks.common.harness import FINWAKE_EXECUTABLE
from benchmarks.common.resources import ResourceUsage, measure_command
from benchmarks.performance.analysis_scale import (
    measure_review_usage,
    write_long_dive,
    write_reef_clip,
)
from benchmarks.performance.context import BenchmarkContext, print_usage_header, print_usage_row
from benchmarks.performance.videos import measure_decoding, measure_tracking

VIDEO_CASES = [("480p", 5), ("480p", 50), ("1080p", 2), ("4K", 1)]  # name, and duration in seconds
DIVE_DURATIONS_S = (5, 60, 600)
BATCH_SIZE = 10
# The encoder settings that Finwake uses.
FFMPEG_OPTIONS = ["-c:v", "libx264", "-crf", 20, "-preset", "veryfast", "-threads", 2]
CSV_SCRIPT = """
import csv, sqlite3, sys
rows = sqlite3.connect(sys.argv[1]).execute("SELECT * FROM boxes JOIN frames USING (frame)")
csv.writer(sys.stdout).writerows(rows)
"""
PANDAS_SCRIPT = """
import pandas, sqlite3, sys
for table in ("frames", "boxes"):
    pandas.read_sql(f"SELECT * FROM {table}", sqlite3.connect(sys.argv[1]))
"""


def benchmark_large_inputs(context: BenchmarkContext) -> None:
    """`track` on a long video and on a crowded one"""
    print_usage_header()
    for name, default_duration_s in (("480p", 600), ("720p, 64 fish", 5)):
        video, duration_s = context.get_video(name), default_duration_s * context.duration_scale
        path = video.write_clip(duration_s)
        _print_tracking(f"{duration_s:g} s of {name}", path, video.boxes, measure_decoding(path))


def benchmark_video_commands(context: BenchmarkContext) -> None:
    """`track`, `render` and `enhance`, by duration and frame size"""
    print_usage_header()
    output_path = context.scratch_directory / "output.mp4"
    for name, default_duration_s in VIDEO_CASES:
        video, duration_s = context.get_video(name), default_duration_s * context.duration_scale
        path, description = video.write_clip(duration_s), f"{duration_s:g} s of {name}"
        decoding = measure_decoding(path)
        for boxes in ([], video.boxes):
            _print_tracking(description, path, boxes, decoding)
        baseline = measure_command(
            "ffmpeg", "-nostdin", "-v", "error", "-y", "-i", path, *FFMPEG_OPTIONS, output_path
        )
        for command, source in (("render", path.with_name("dive")), ("enhance", path)):
            usage = _measure_finwake(command, source, "--out", output_path, "--overwrite")
            print_usage_row(f"`{command}`, {description}", usage, "ffmpeg, re-encoding", baseline)


def benchmark_batch(context: BenchmarkContext) -> None:
    """A directory of recordings"""
    video, duration_s = context.get_video("480p"), 5 * context.duration_scale
    clip_path, box_flag = video.write_clip(duration_s), f"--box={video.boxes[0]}"
    scratch = context.scratch_directory
    (video_directory := scratch / "videos").mkdir()
    paths = [clip_path.copy(video_directory / f"{index}.mp4") for index in range(BATCH_SIZE)]
    usages = [_measure_finwake("track", p, box_flag, "--out", scratch / p.stem) for p in paths]
    baseline = ResourceUsage(*map(sum, zip(*usages, strict=True)))
    print_usage_header()
    for name in (f"{BATCH_SIZE} recordings of {duration_s:g} s", "the same, already complete"):
        usage = _measure_finwake("track", video_directory, box_flag, "--out", scratch / "dives")
        print_usage_row(name, usage, "one command per recording", baseline)


def benchmark_dive_commands(context: BenchmarkContext) -> None:
    """`report`, `export` and `review`, on dives with three fish in view"""
    clip_path = write_reef_clip(context.cache_directory).copy_into(context.scratch_directory)
    print_usage_header()
    for default_duration_s in DIVE_DURATIONS_S:
        duration_s = max(default_duration_s * context.duration_scale, 1)
        dive = write_long_dive(clip_path, duration_s)
        pandas_baseline, csv_baseline = (
            (name, measure_command(sys.executable, "-c", script, dive / "dive.sqlite"))
            for name, script in (("pandas, loading", PANDAS_SCRIPT), ("`csv`, writing", CSV_SCRIPT))
        )
        for command, baseline in (("report", pandas_baseline), ("export", csv_baseline)):
            usage = _measure_finwake(command, dive)
            print_usage_row(f"`{command}`, {duration_s:g} s", usage, *baseline)
        for step, usage in measure_review_usage(dive).items():
            print_usage_row(f"`review`, {duration_s:g} s, to its {step}", usage, *pandas_baseline)


def _measure_finwake(*arguments: object) -> ResourceUsage:
    return measure_command(FINWAKE_EXECUTABLE, *arguments)


def _print_tracking(
    description: str, video_path: Path, boxes: list[str], decoding: ResourceUsage
) -> None:
    usage, fish_count = measure_tracking(video_path, boxes)
    name = f"`track` with {'boxes' if boxes else 'discovery'}, {description}, {fish_count:.1f} fish"
    print_usage_row(name, usage, "PyAV, decoding to BGR", decoding)
