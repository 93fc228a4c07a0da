"""Measures the memory of `finwake track` with discovery on a short and a long video.

Linux only: python -m benchmarks.performance.replay_memory [SECONDS...]
"""

import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import pandas as pd
import psutil

from benchmarks.common.harness import FINWAKE_EXECUTABLE
from benchmarks.performance.analysis_scale import CLIP_DURATION_S, write_looped_video
from finwake.pipeline.storage.database import DiveDatabase
from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.stages.video.writer import write_video

FRAME_SIZE, FISH_COUNT = (320, 180), 3  # small, so that frame buffers do not hide a leak


def get_anonymous_memory_mb(process: psutil.Process) -> float:
    """Return the proportional set size without mapped files, which other programs share."""
    smaps = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", smaps))) / 1024


def measure_replay_memory(video: Path) -> None:
    dive, samples = video.with_suffix(""), []
    with psutil.Popen(
        [FINWAKE_EXECUTABLE, "track", video, "--out", dive], stdout=subprocess.DEVNULL
    ) as run:
        while run.poll() is None:
            with suppress(psutil.Error, OSError):
                processes = run, *run.children()
                samples.append({p.name(): get_anonymous_memory_mb(p) for p in processes})
            time.sleep(1)
    assert run.returncode == 0
    with DiveDatabase(dive) as database:
        print(f"{database.count_frames()} frames, {len(database.get_track_spans())} tracks")
    memory_mb = pd.DataFrame(samples).assign(all=lambda table: table.sum(axis=1))
    print("peak memory in MB, for each fifth of the run")
    print(memory_mb.groupby(1 + 5 * memory_mb.index // len(memory_mb)).max().round().T.to_string())


@click.command()
@click.argument("durations_s", type=int, nargs=-1)
def main(durations_s: tuple[int, ...]) -> None:
    fish = [
        SimulatedFish(lambda t, n=n: (-60 - 50 * n + (55 + 10 * n) * t, 40 + 50 * n), 50, n)
        for n in range(FISH_COUNT)
    ]
    scene = Scene(fish, size=FRAME_SIZE, duration_s=CLIP_DURATION_S)
    with tempfile.TemporaryDirectory() as directory:
        write_video(clip := Path(directory, "clip.mp4"), scene, scene.fps)
        for duration_s in durations_s or (60, 600):
            measure_replay_memory(write_looped_video(clip, duration_s))


if __name__ == "__main__":
    main()
