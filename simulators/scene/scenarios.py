"""Predefined scenes, each varied by a seed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.stages.core.boxes import create_box_from_center

type Trajectory = Callable[[float], tuple[float, float]]


def _sample_appearance_seeds(rng: np.random.Generator, count: int) -> list[int]:
    return rng.integers(1 << 30, size=count).tolist()


def _create_oscillation(
    x: float, y: float, amplitude_x: float, period_s: float, phase: float, amplitude_y: float
) -> Trajectory:
    """Return a sinusoidal trajectory around (x, y)."""

    def compute_position(time_s: float) -> tuple[float, float]:
        angle = 2 * math.pi * time_s / period_s + phase
        return x + amplitude_x * math.sin(angle), y + amplitude_y * math.sin(1.7 * angle + phase)

    return compute_position


def _interpolate_waypoints(times_s: list[float], xs: list[float], ys: list[float]) -> Trajectory:
    return lambda t: (float(np.interp(t, times_s, xs)), float(np.interp(t, times_s, ys)))


def _create_fish(rng: np.random.Generator, trajectories: list[Trajectory]) -> list[SimulatedFish]:
    seeds = _sample_appearance_seeds(rng, len(trajectories))
    pairs = zip(trajectories, seeds, strict=True)
    return [SimulatedFish(trajectory, rng.uniform(55, 75), seed) for trajectory, seed in pairs]


def create_reef_scene(seed: int = 0, duration_s: float = 10.0) -> Scene:
    """Return four fish that turn, cross each other and pass behind a rock."""
    rng = np.random.default_rng(seed)
    paths = [
        _create_oscillation(320, 85, 210, 11, -1.1, 25),
        _create_oscillation(310, 130, 190, 9, 2.0, 30),
        _create_oscillation(340, 255, 220, 13, -0.9, 18),
        _create_oscillation(190, 205, 90, 8, 2.7, 40),
    ]
    lengths = rng.uniform(62, 92, len(paths))
    fish = [
        SimulatedFish(*parts)
        for parts in zip(paths, lengths, _sample_appearance_seeds(rng, 4), strict=True)
    ]
    return Scene(fish, [(360, 185, 115, 230)], duration_s=duration_s, seed=seed)


def create_school_scene(
    seed: int,
    count: int,
    size: tuple[int, int] = (1280, 720),
    range_scale: float = 1.0,
    **scene: Any,
) -> Scene:
    """Return `count` fish that start in grid cells, and oscillate into the neighboring cells."""
    rng = np.random.default_rng(seed)
    column_count = math.ceil(math.sqrt(count))
    cell_width, cell_height = (
        0.8 * size[0] / column_count,
        0.8 * size[1] / math.ceil(count / column_count),
    )
    fish = []
    for index, appearance_seed in enumerate(_sample_appearance_seeds(rng, count)):
        row, column = divmod(index, column_count)
        x, y = (
            0.1 * size[0] + (column + 0.5) * cell_width,
            0.1 * size[1] + (row + 0.5) * cell_height,
        )
        amplitude_x = (
            min(0.7 * range_scale * cell_width, x - 0.1 * size[0], 0.9 * size[0] - x) * 0.8
        )
        path = _create_oscillation(
            x,
            y,
            amplitude_x,
            rng.uniform(5, 9),
            math.pi * rng.integers(2),
            min(0.3 * range_scale, 0.65) * cell_height,
        )
        fish.append(
            SimulatedFish(
                path, rng.uniform(0.7, 1) * min(0.5 * cell_width, size[0] / 9), appearance_seed
            )
        )
    return Scene(fish, size=size, seed=seed, **scene)


def create_occlusion_scene(seed: int, hidden_s: float) -> Scene:
    """Return a fish that stays behind a rock and exits on either side, and a distractor."""
    rng = np.random.default_rng(seed)
    y, exit_direction = rng.uniform(170, 230), rng.choice((-1, 1))
    times = [-1, 1.5, 1.5 + hidden_s / 2, 1.5 + hidden_s, 4.5 + hidden_s]
    xs = [70, 300, 320, 320 + 20 * exit_direction, 320 + 270 * exit_direction]
    path = _interpolate_waypoints(times, xs, [y, y, y, y, y + rng.uniform(-70, 70)])
    fish = _create_fish(rng, [path, _create_oscillation(320, 50, 200, 12, 0, 10)])
    return Scene(
        fish, [create_box_from_center(320, 250, 130, 290)], duration_s=3.5 + hidden_s, seed=seed
    )


def create_out_of_view_scene(seed: int, absence_s: float) -> Scene:
    """Return a fish that leaves the frame and re-enters at another height, and a distractor."""
    rng = np.random.default_rng(seed)
    exit_y, entry_y = rng.uniform(70, 290, 2)
    times = [-1, 1.5, 1.5 + absence_s / 2, 1.5 + absence_s, 4.5 + absence_s]
    path = _interpolate_waypoints(
        times, [330, 690, 780, 690, 300], [exit_y, exit_y, 180, entry_y, entry_y]
    )
    fish = _create_fish(rng, [path, _create_oscillation(250, 120, 130, 9, 0, 30)])
    return Scene(fish, duration_s=3.5 + absence_s, camera_drift=0.4, seed=seed)


def create_crossing_scene(seed: int) -> Scene:
    """Return two identical fish that cross at one point, head on or overtaking."""
    rng = np.random.default_rng(seed)
    (appearance_seed,), length = _sample_appearance_seeds(rng, 1), rng.uniform(55, 80)
    speeds = (rng.uniform(90, 120), rng.choice((-90, -60, 30)))
    vertical_speeds = rng.uniform(5, 35) * np.array([1, -1])
    fish = [
        SimulatedFish(
            _interpolate_waypoints([-1, 5], [320 - 3 * u, 320 + 3 * u], [180 - 3 * v, 180 + 3 * v]),
            length,
            appearance_seed,
        )
        for u, v in zip(speeds, vertical_speeds, strict=True)
    ]
    return Scene(fish, duration_s=4, camera_drift=0.5, seed=seed)


def create_distractor_scene(seed: int) -> Scene:
    """Return a slow fish that a nearer one with the same markings briefly occludes."""
    small = SimulatedFish(_interpolate_waypoints([-1, 4], [355, 230], [185, 185]), 55, seed)
    large = SimulatedFish(_interpolate_waypoints([-1, 4], [-60, 790], [178, 178]), 100, seed)
    return Scene([small, large], duration_s=2.4, camera_drift=0.3, seed=seed)
