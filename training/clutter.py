"""Draws fish-free backgrounds that resemble fish: leaves, and debris on sand."""

import cv2
import numpy as np

from finwake.simulators.scene.backgrounds import generate_fractal_noise
from finwake.stages.core.types import Array, Image

SIZE_PX = 384


def draw_clutter(rng: np.random.Generator) -> Image:
    image = (_draw_plants if rng.random() < 0.55 else _draw_debris)(rng)
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.3))
    return blurred.clip(0, 255).astype(np.uint8)


def _draw_plants(rng: np.random.Generator) -> Image:
    water = rng.uniform(0, 1) ** 2 * rng.uniform((120, 100, 20), (230, 220, 130))
    shading = 1 + 0.15 * generate_fractal_noise(rng, SIZE_PX, SIZE_PX, 120)
    image = np.float32(water * shading[..., None])
    green = rng.uniform((10, 90, 30), (110, 200, 170))
    mean_length, width_ratio = rng.uniform(14, 60), rng.uniform(0.05, 0.25)
    plant_count = rng.integers(4, 30)
    for plant_index in range(plant_count):
        end, heading = rng.uniform(0, SIZE_PX, 2), rng.normal(-np.pi / 2, 0.9)
        gain = 0.2 + plant_index / plant_count  # distant plants are darker
        for _ in range(rng.integers(3, 14)):
            heading += rng.normal(0, 0.25)
            start, end = end, end + 0.5 * mean_length * _to_unit_vector(heading)
            cv2.line(image, np.int32(start), np.int32(end), 0.5 * gain * green, 1, cv2.LINE_AA)
            for sign in (-1, 1):
                color = green * gain * np.exp(rng.normal(0, 0.4) + rng.normal(0, 0.1, 3))
                length = mean_length * rng.uniform(0.5, 1.3)
                angle = heading + sign * rng.uniform(0.4, 1.6)
                _draw_leaf(rng, image, end, angle, length, width_ratio, color)
    return image * (1 + 0.12 * generate_fractal_noise(rng, SIZE_PX, SIZE_PX, 7))[..., None]


def _draw_leaf(
    rng: np.random.Generator,
    image: Image,
    base: Array,
    angle: float,
    length: float,
    width_ratio: float,
    color: Array,
) -> None:
    t = np.linspace(0, 1, 10)[:, None]
    normal = _to_unit_vector(angle + np.pi / 2)
    midrib = base + length * (t * _to_unit_vector(angle) + rng.normal(0, 0.2) * t**2 * normal)
    edge = length * width_ratio * rng.uniform(0.4, 1.2) * np.sin(np.pi * t**0.8) * normal
    for offset, gain in ((edge, 1), (-edge, rng.uniform(0.6, 1.1))):
        cv2.fillPoly(image, [np.int32(np.vstack([midrib, (midrib + offset)[::-1]]))], gain * color)


def _draw_debris(rng: np.random.Generator) -> Image:
    """Draw a seabed that is foreshortened, so that every spot is elongated like a fish."""
    height = int(SIZE_PX * rng.uniform(1.3, 3.5))
    shading = 1 + sum(
        rng.uniform(0.01, 0.05) * generate_fractal_noise(rng, SIZE_PX, height, scale)
        for scale in (4, 14, 70)
    )
    noise = generate_fractal_noise(rng, SIZE_PX, height, rng.uniform(14, 45))
    noise = noise + 0.45 * generate_fractal_noise(rng, SIZE_PX, height, 7)
    mask = (2.5 * (noise - np.quantile(noise, rng.uniform(0.92, 0.99)))).clip(0, 1)
    shading = shading * (1 - rng.uniform(0.2, 0.6) * mask) + 0.1 * np.roll(mask, -5, 0) * (1 - mask)
    color = rng.uniform(110, 210) * rng.uniform((0.7, 0.9, 0.2), (1.1, 1.1, 1.1))
    resized = cv2.resize(np.float32(shading), (SIZE_PX, SIZE_PX), interpolation=cv2.INTER_AREA)
    return resized[..., None] * color


def _to_unit_vector(angle: float) -> Array:
    return np.array([np.cos(angle), np.sin(angle)])
