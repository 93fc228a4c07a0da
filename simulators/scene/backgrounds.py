"""Procedural textures, the seabed and rocks."""

import cv2
import numpy as np

from finwake.simulators.scene.sprites import create_sprite
from finwake.simulators.scene.water import WaterModel
from finwake.stages.core.types import Array, Image


def generate_fractal_noise(
    rng: np.random.Generator, width: int, height: int, grain_px: float
) -> Array:
    """Return noise of about unit variance, with octaves at `grain_px` and two finer scales."""
    total = np.zeros((height, width), np.float32)
    for amplitude, grain in ((0.9, grain_px), (0.5, grain_px / 2.3), (0.3, grain_px / 5)):
        coarse = rng.standard_normal((int(height / grain) + 2, int(width / grain) + 2), np.float32)
        total += amplitude * cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return total


def generate_stone_texture(
    rng: np.random.Generator, width: int, height: int, max_size_px: float
) -> Image:
    """Return overlapping shaded stones, of sizes up to `max_size_px`."""
    base_color = rng.uniform(70, 170) + rng.normal(0, 18, 3)
    image: Image = np.full((height, width, 3), base_color.clip(0, 255), np.uint8)
    count = int(12 * width * height / max_size_px**2)
    for size in max_size_px * (0.08 + 0.92 * rng.random(count) ** 5):
        x, y, angle = rng.uniform(0, width), rng.uniform(0, height), rng.uniform(0, 180)
        axes = (size, size * rng.uniform(0.4, 1))
        color = base_color * rng.uniform(0.55, 1.4) + rng.normal(0, 10, 3)
        for offset_y, brightness in ((0.12 * size, 0.5), (0, 1)):
            cv2.ellipse(image, ((x, y + offset_y), axes, angle), (brightness * color).tolist(), -1)
    rows, columns = np.indices((height, width), np.float32)
    distorted_grid = [
        grid + 2 * generate_fractal_noise(rng, width, height, 14) for grid in (columns, rows)
    ]
    image = cv2.remap(
        image, distorted_grid[0], distorted_grid[1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    shade = (
        1
        + 0.2 * generate_fractal_noise(rng, width, height, 3 * max_size_px)
        + 0.1 * generate_fractal_noise(rng, width, height, 7)
    )
    return (image * shade[..., None]).clip(0, 255).astype(np.uint8)


def draw_seabed(rng: np.random.Generator, width: int, height: int, water: WaterModel) -> Image:
    """Return a stony slope whose distance increases towards the top."""
    texture = cv2.cvtColor(
        generate_stone_texture(rng, width, height, 0.075 * height), cv2.COLOR_BGR2BGRA
    )
    slope = np.linspace(1, 0, height)[:, None] + 0.05 * generate_fractal_noise(
        rng, width, height, height / 3
    )
    return water.attenuate_image(texture, 2.0 + 16 * slope.clip(0, 1) ** 2.2)


def draw_rock(rng: np.random.Generator, width: int, height: int) -> Image:
    """Return the sprite of a rounded rock that nearly fills it."""
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    radius = np.abs(x) ** 3 + np.abs(y) ** 5 + 0.1 * generate_fractal_noise(rng, width, height, 35)
    surface = (
        generate_stone_texture(rng, width, height, 26)
        * (0.95 - 0.45 * radius.clip(0, 1))[..., None]
    )
    alpha = (255 * (12 * (0.8 - radius)).clip(0, 1)).astype(np.uint8)
    return create_sprite(surface.astype(np.uint8), alpha)
