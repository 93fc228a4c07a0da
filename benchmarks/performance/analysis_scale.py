"""Times `report`, `export` and the start of `review` on hours of synthetic tracks.

python -m benchmarks.performance.analysis_scale
"""

import math
import os
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.request import urlopen

import click
import numpy as np
import psutil

from benchmarks.common.harness import FINWAKE_EXECUTABLE
from benchmarks.common.resources import (
    USAGE_COLUMNS,
    ResourceUsage,
    get_cpu_time_s,
    get_memory_mb,
    measure_command,
)
from benchmarks.common.sequences import print_table
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.metadata import (
    DiveMetadata,
    SurveyMetadata,
    VideoFileInfo,
    compute_fingerprint,
    write_survey_metadata,
)
from finwake.pipeline.telemetry.types import Alignment, TelemetrySeries
from finwake.pipeline.utils.files import write_atomically
from finwake.pipeline.utils.paths import DATABASE_FILE
from finwake.simulators.scene.scenarios import create_reef_scene
from finwake.stages.core.config import TrackerConfig
from finwake.stages.video.writer import write_video

FPS, CLIP_DURATION_S = 30, 10
VISIBLE_FISH_COUNT, TRACK_DURATION_S, SPECIES_COUNT = 3, 20, 8


def write_reef_clip(directory: Path) -> Path:
    if not (clip_path := directory / "reef.mp4").exists():
        with write_atomically(clip_path) as temporary_path:
            write_video(temporary_path, create_reef_scene(duration_s=CLIP_DURATION_S), FPS, crf=35)
    return clip_path


def write_looped_video(clip_path: Path, duration_s: float) -> Path:
    video_path = clip_path.with_name(f"{duration_s:.0f}.mp4")
    repeat_count = str(math.ceil(duration_s / CLIP_DURATION_S) - 1)
    input_options = ["-v", "error", "-stream_loop", repeat_count, "-i", str(clip_path)]
    subprocess.run(["ffmpeg", *input_options, "-c", "copy", video_path], check=True)
    return video_path


def write_long_dive(clip_path: Path, duration_s: float) -> Path:
    """Write a dive with three fish in view, each for 20 s, camera motion and a 4 Hz log."""
    video_path = write_looped_video(clip_path, duration_s)
    dive_directory = video_path.with_suffix("")
    source = VideoFileInfo(
        path=str(video_path), fingerprint=compute_fingerprint(video_path), width=640, height=360
    )
    config = TrackerConfig(discover=True)
    DiveDatabase.create(
        dive_directory,
        DiveMetadata(finwake_version="", config=config, source=source, outcome="complete"),
    )
    range_query = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {})"
    with closing(sqlite3.connect(dive_directory / DATABASE_FILE)) as connection:
        connection.executescript(f"""
            PRAGMA journal_mode = OFF;
            {range_query.format(round(duration_s * FPS))} INSERT INTO frames
            SELECT i, round(i / {FPS}.0, 6), 0, 0, 1, 0, sin(i / 90.0), 0, NULL FROM n;
            {range_query.format(VISIBLE_FISH_COUNT)} INSERT INTO boxes
            SELECT frame, 1 + i + {VISIBLE_FISH_COUNT} * (frame / {TRACK_DURATION_S * FPS}),
                   280 + 200 * sin(frame / (50.0 + 20 * i)), 40 + 90 * i + 20 * sin(frame / 31.0),
                   70, 30, 'seen', 0.75 + 0.2 * sin(frame / 7.0)
            FROM frames CROSS JOIN n;
            INSERT INTO species SELECT DISTINCT track_id, 'Species ' || (track_id % {SPECIES_COUNT})
            FROM boxes;
        """)
    times_s = np.arange(0, duration_s, 0.25)
    depths = 15 - 14 * np.cos(2 * np.pi * times_s / duration_s)
    columns = {"depth_m": depths, "water_temp_c": 14 - depths / 6, "heading_deg": times_s % 360}
    alignment = Alignment(method="construction", start_utc_s=1.7e9, logs=["synthetic"])
    series = [
        TelemetrySeries.from_samples(name, times_s, values) for name, values in columns.items()
    ]
    write_survey_metadata(
        dive_directory,
        SurveyMetadata(video_fingerprint=source.fingerprint, alignment=alignment),
        series,
    )
    return dive_directory


def measure_review_usage(dive_directory: Path) -> dict[str, ResourceUsage]:
    """Measure `finwake review` from its start to its first frame, and to its timeline."""

    def get_usage() -> ResourceUsage:
        return ResourceUsage(
            time.monotonic() - start_s, get_cpu_time_s([server]), get_memory_mb([server])
        )

    command = [FINWAKE_EXECUTABLE, "review", str(dive_directory), "--http", "0", "--no-open"]
    start_s = time.monotonic()
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            link = server.stdout.readline().split()[1]
            for path in ("", "api/dive", "api/frames/0", "api/frames/0/image"):
                urlopen(link + path).read()
            opened = get_usage()
            urlopen(link + "api/overview").read()
            return {"first frame": opened, "timeline": get_usage()}
        finally:
            server.terminate()


@click.command()
@click.option("--hours", default=10.0, help="The duration of the synthetic dive.")
@click.option(
    "--keep", "output_directory", type=Path, help="A new directory in which to keep the dive."
)
def main(hours: float, output_directory: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        directory = (output_directory or Path(scratch)).absolute()
        directory.mkdir(exist_ok=True)
        dive_directory = write_long_dive(write_reef_clip(directory), 3600 * hours)
        os.sync()  # otherwise the write-back of the dive is timed too
        usages = {
            f"`{name}`": measure_command(FINWAKE_EXECUTABLE, name, dive_directory)
            for name in ("report", "export")
        }
        usages |= {
            f"`review`, to its {step}": usage
            for step, usage in measure_review_usage(dive_directory).items()
        }
    print_table(["task", *USAGE_COLUMNS], [(name, *usage) for name, usage in usages.items()])


if __name__ == "__main__":
    main()
