"""Tracks simulated transects without review, and compares their density with the truth.

python -m benchmarks.accuracy.density_accuracy
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

from finwake.pipeline import load_dive
from finwake.simulators.scene.transect import FRAME_SIZE, TransectScene


def count_true_crossings(scene: TransectScene) -> int:
    """Return the number of fish whose center passes the middle row inside the frame."""
    times_s = np.arange(0, scene.duration_s, 1 / scene.fps)
    centers = np.array([scene.locate_fish(time_s) for time_s in times_s])
    is_crossing = np.diff(centers.imag >= FRAME_SIZE[1] / 2, axis=0)
    is_in_frame = (centers.real[1:] >= 0) & (centers.real[1:] < FRAME_SIZE[0])
    return int((is_crossing & is_in_frame).any(axis=0).sum())


@click.command()
@click.option("--seeds", "seed_count", default=3, help="The number of transects.")
@click.option("--duration", "duration_s", default=60, help="Of each transect, in seconds.")
def main(seed_count: int, duration_s: int) -> None:
    executable = Path(sys.executable).with_name("finwake")
    click.echo("| Seed | Distance error | Fish that crossed | Counted | Density error |")
    click.echo("|---|---|---|---|---|")
    for seed in range(seed_count):
        commands = (
            f"simulate transect --seed {seed} --duration {duration_s} --out .",
            "track transect.mp4 --recordings sheet.csv --out dive",
        )
        with tempfile.TemporaryDirectory() as directory:
            for command in commands:
                arguments = [executable, *command.split()]
                subprocess.run(arguments, cwd=directory, check=True, stdout=subprocess.DEVNULL)
            row = load_dive(Path(directory, "dive")).density.iloc[0]
        scene = TransectScene(seed, duration_s)
        click.echo(
            f"| {seed} | {row.distance_m / scene.compute_distance_m(duration_s) - 1:+.1%}"
            f" | {count_true_crossings(scene)} | {row['count']}"
            f" | {row.density_per_m2 / scene.density_per_m2 - 1:+.1%} |"
        )


if __name__ == "__main__":
    main()
