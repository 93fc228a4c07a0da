"""The benchmarks' directories and videos, and the table that compares a command with a baseline."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.common.resources import USAGE_COLUMNS, ResourceUsage
from benchmarks.common.sequences import print_row, print_table
from benchmarks.performance.analysis_scale import write_reef_clip
from benchmarks.performance.videos import VIDEO_SPECS, LoopedVideo


@dataclass(frozen=True)
class BenchmarkContext:
    data_directory: Path
    cache_directory: Path
    scratch_directory: Path
    duration_scale: float  # multiplies each input's default duration

    def get_video(self, name: str) -> LoopedVideo:
        return LoopedVideo(self.cache_directory, *VIDEO_SPECS[name])

    def render_videos(self) -> None:
        """Render every video into the cache."""
        write_reef_clip(self.cache_directory)
        for name in VIDEO_SPECS:
            self.get_video(name)


def print_usage_header() -> None:
    baseline_columns = ["baseline", *USAGE_COLUMNS[:2], "CPU time ratio"]
    print_table(["run", *USAGE_COLUMNS, *baseline_columns], [])


def print_usage_row(
    name: str, usage: ResourceUsage, baseline_name: str, baseline: ResourceUsage
) -> None:
    ratio = f"{usage.cpu_time_s / baseline.cpu_time_s:.2f}"
    print_row([name, *usage.format_cells(), baseline_name, *baseline.format_cells()[:2], ratio])
