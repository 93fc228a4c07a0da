"""Generates packs from the simulator: short videos, fish-free clutter, and sprites."""

from collections.abc import Iterator

import cv2
import numpy as np

from finwake.simulators.scene.backgrounds import draw_rock
from finwake.simulators.scene.fish_sprites import draw_fish
from finwake.simulators.scene.scenarios import create_school_scene
from training.clutter import draw_clutter

FIRST_SEED = 100_000  # tests and benchmarks use small seeds
MIN_VISIBLE_FRACTION = 0.25


def iter_scene_frames(scene_count: int = 40) -> Iterator[tuple[np.ndarray, dict]]:
    for seed in range(FIRST_SEED, FIRST_SEED + scene_count):
        rng = np.random.default_rng(seed)
        rocks = [(*rng.uniform((0, 120), (540, 260)), *rng.uniform(60, 200, 2))]
        scene = create_school_scene(
            seed, int(rng.integers(3, 14)), (640, 360), 2.5, rocks=rocks, camera_drift=0
        )
        first_index = int(rng.integers(150))
        for index in range(first_index, first_index + 28, 4):
            visible = [
                t.box
                for t in scene.get_ground_truth(index)
                if t.visible_ratio > MIN_VISIBLE_FRACTION
            ]
            boxes = [[x, y, x + width, y + height] for x, y, width, height in visible]
            yield scene.render_frame(index), {"weight": 0.4, "sequence": str(seed), "boxes": boxes}


def iter_clutter(image_count: int = 150) -> Iterator[tuple[np.ndarray, dict]]:
    rng = np.random.default_rng(FIRST_SEED)
    for _ in range(image_count):
        yield draw_clutter(rng), {"weight": 0.3, "boxes": []}


def iter_sprites(sprite_count: int = 500) -> Iterator[tuple[np.ndarray, dict]]:
    """Yield BGRA sprites of fish, from eels to discs, and of rocks."""
    rng = np.random.default_rng(FIRST_SEED)
    for index in range(sprite_count):
        if is_fish := index % 5 > 0:
            sprite = draw_fish(rng, 112, np.exp(rng.uniform(np.log(0.1), np.log(0.7))))
        else:
            sprite = draw_rock(rng, *rng.integers(40, 112, 2).tolist())
        yield cv2.cvtColor(sprite, cv2.COLOR_mRGBA2RGBA), {"is_fish": is_fish}
