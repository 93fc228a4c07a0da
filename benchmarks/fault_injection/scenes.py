"""The scenes that fault injection tests stream, and the report of their checks."""

from pathlib import Path
from typing import Any, NamedTuple

import click

from benchmarks.common.live_scene import LiveTestHarness
from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.simulators.scene.scenarios import create_school_scene

FISH_COUNT = 3


class FaultTestScene(NamedTuple):
    size: tuple[int, int]
    fps: int
    directory: Path

    def create_school_harness(self) -> LiveTestHarness:
        scene = create_school_scene(0, FISH_COUNT, self.size, duration_s=4, fps=self.fps)
        return LiveTestHarness(scene, self.directory)

    def create_transit_harness(self) -> LiveTestHarness:
        """One fish stays. Three enter, and then leave for longer than a lost track's timeout."""
        width, height = self.size

        def create_transient_fish(lane: int) -> SimulatedFish:
            def compute_position(time_s: float) -> tuple[float, float]:
                progress = 0.15 * (time_s - 6 - 0.5 * lane)
                return width * (1 - progress if lane % 2 else progress), height * (0.2 + 0.2 * lane)

            return SimulatedFish(compute_position, width / 9, lane)

        resident = SimulatedFish(lambda t: (width * (0.3 + 0.04 * t), height * 0.17), width / 9, 0)
        fish = [resident, *map(create_transient_fish, (1, 2, 3))]
        scene = Scene(fish, size=self.size, duration_s=10.5, fps=self.fps)
        return LiveTestHarness(scene, self.directory)


def report_checks(results: dict[str, Any]) -> None:
    """Print each check's description and result, and exit with status 1 if one failed."""
    click.echo()
    for description, has_passed in results.items():
        click.echo(f"{'passed' if has_passed else 'FAILED'} {description}")
    if not all(results.values()):
        raise SystemExit(1)


def count_restarts(status: dict[str, Any]) -> int:
    return sum(stage["restarts"] for stage in status["stages"].values())
