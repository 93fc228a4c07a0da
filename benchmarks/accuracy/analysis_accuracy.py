"""Tracks synthetic dives, and compares the measures with the ground truth.

python -m benchmarks.accuracy.analysis_accuracy
"""

import math
import tempfile
from pathlib import Path

import click
import numpy as np

from benchmarks.common.sequences import print_row, print_table
from finwake.pipeline import load_dive
from finwake.pipeline.analysis.tables import DiveTables
from finwake.pipeline.batch.replay import replay_video
from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.types import Array, StartTrackCommand
from finwake.stages.video.writer import write_video
from finwake.stages.workers.commands import ScheduledCommand

LENGTH_PX, DURATION_S = 70, 4
# Each fish's start position, and its velocity in pixels per second. The first is stationary.
FISH = [((330, 290), (0, 0)), ((170, 70), (80, 0)), ((500, 140), (-60, 0)), ((190, 200), (45, 8))]


def create_known_scene(seed: int, drift: float, first_index: int = 0) -> Scene:
    fish = [
        SimulatedFish(
            lambda t, x=x, y=y, u=u, v=v: (x + u * t, y + v * t), LENGTH_PX, 10 * seed + index
        )
        for index, ((x, y), (u, v)) in enumerate(FISH)
    ]
    return Scene(fish[first_index:], duration_s=DURATION_S, camera_drift=drift, seed=seed)


def track_scene(scene: Scene, directory: Path, discover: bool) -> DiveTables:
    write_video(video := directory / "scene.mp4", scene, scene.fps)
    commands = (
        []
        if discover
        else [ScheduledCommand(StartTrackCommand(truth.box)) for truth in scene.get_ground_truth(0)]
    )
    replay_video(
        video, commands, TrackerConfig(discover=discover), directory / "dive", overwrite=False
    )
    return load_dive(directory / "dive")


def compute_maxn(scene: Scene) -> int:
    with tempfile.TemporaryDirectory() as directory:
        return track_scene(scene, Path(directory), discover=True).summary.maxn[0]


def measure_true_lengths_px(scene: Scene) -> tuple[Array, float]:
    """Return each fish's rendered length, which is less than its sprite's, and the median zoom."""
    frames = range(0, len(scene), 10)
    zooms = np.array([scene.get_camera_matrix(frame)[0, 0] for frame in frames])
    widths = np.array(
        [[truth.box[2] for truth in scene.get_ground_truth(frame)] for frame in frames]
    )
    return np.median(widths / zooms[:, None], axis=0), float(np.median(zooms))


@click.command()
@click.option("--seeds", default=5)
@click.option("--maxn/--no-maxn", default=True, help="Track each dive with discovery too.")
def main(seeds: int, maxn: bool) -> None:
    velocities = np.array([complex(*velocity) for _, velocity in FISH[1:]])
    print(f"true MaxN {len(FISH)}, polarisation {abs(np.mean(np.sign(velocities))):.2f}")
    header = ["camera, seed", "speed error", "length error", "stationary BL/s", "measured time"]
    print_table([*header, "polarisation", "MaxN", "MaxN without the stationary fish"], [])
    for drift, camera in ((0, "fixed"), (2, "moving")):
        for seed in range(seeds):
            scene = create_known_scene(seed, drift)
            with tempfile.TemporaryDirectory() as directory:
                dive = track_scene(scene, Path(directory), discover=False)
            variants = (scene, create_known_scene(seed, drift, first_index=1)) if maxn else ()
            counts = [compute_maxn(variant) for variant in variants]
            lengths_px, zoom = measure_true_lengths_px(scene)
            stationary_speed, *speeds = dive.fish.speed_bl_s
            ratios = (
                speeds / (np.abs(velocities) / lengths_px[1:]),
                (dive.fish.length_px / (zoom * lengths_px))[1:],
            )
            errors = [" ".join(f"{ratio - 1:+.1%}" for ratio in row) for row in ratios]
            measured_ratio = dive.fish.measured_s.sum() / math.prod((DURATION_S, len(FISH)))
            cells = f"{stationary_speed:.2f}", f"{measured_ratio:.0%}"
            polarization = f"{dive.summary.polarisation[0]:.2f}"
            print_row([f"{camera} {seed}", *errors, *cells, polarization, *counts])


if __name__ == "__main__":
    main()
