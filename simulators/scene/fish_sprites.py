"""Generates a random fish sprite: body, fins, tail, markings and an eye."""

import cv2
import numpy as np

from finwake.simulators.scene.backgrounds import generate_fractal_noise
from finwake.simulators.scene.sprites import create_sprite
from finwake.stages.core.types import Array, Image


def draw_fish(rng: np.random.Generator, length_px: int, depth: float) -> Image:
    """Return a right-facing sprite. `depth` is height over length: 0.1 for an eel, 0.7 a disc."""
    height = int(1.6 * depth * length_px) + 6
    x = np.linspace(1.02, -0.02, length_px, dtype=np.float32)[None, :]  # 0 at the snout
    y = (np.arange(height, dtype=np.float32)[:, None] - height / 2) / (depth * length_px / 2)
    body, fins = _generate_masks(rng, x, y)
    color = _generate_texture(rng, x, y)
    color = np.where(body[..., None], color, 0.5 * color + 0.5 * rng.uniform(10, 200, 3))
    image = color.clip(0, 255).astype(np.uint8)
    eye = (int(0.89 * length_px), int(height / 2 - 0.08 * depth * length_px))
    cv2.circle(image, eye, max(length_px // 45, 1), (15, 15, 15), -1, cv2.LINE_AA)
    alpha = np.maximum(255 * body, rng.integers(145, 255) * fins).astype(np.uint8)
    return create_sprite(image, cv2.GaussianBlur(alpha, (3, 3), 0.6))


def _generate_masks(rng: np.random.Generator, x: Array, y: Array) -> tuple[Array, Array]:
    peduncle = rng.uniform(0.74, 0.85)
    fraction = (x / (peduncle + 0.06)).clip(0, 1)
    girth = np.abs(np.sin(np.pi * fraction ** rng.uniform(0.55, 0.95))) ** rng.uniform(0.6, 1)
    body = np.abs(y) < girth
    spread = (x - peduncle) / (1 - peduncle)
    fork = 1 - rng.uniform(0, 0.6) * (1 - np.abs(y)).clip(0, 1)
    fins = (spread > 0) & (spread < fork) & (np.abs(y) < 0.2 + rng.uniform(0.3, 0.9) * spread)
    for side in (-1, 1):
        start, span = rng.uniform(0.2, 0.5), rng.uniform(0.12, 0.35)
        rise = (x - start) / span
        fin_height = girth + rng.uniform(0.1, 0.6) * rise
        fins |= (rise > 0) & (rise < 1) & (side * y > 0) & (side * y < fin_height)
    return body, fins


def _generate_texture(rng: np.random.Generator, x: Array, y: Array) -> Array:
    base, marking_color = (rng.uniform(30, 220) + rng.normal(0, 45, 3) for _ in range(2))
    mottle = generate_fractal_noise(rng, x.size, y.size, x.size / rng.uniform(5, 14))
    patterns = (
        np.sin(x * rng.uniform(12, 40) + 0.6 * y**2),
        np.sin(y * rng.uniform(3, 9) + x),
        mottle - 0.6,
        x - rng.uniform(0.3, 0.8) + 0 * y,
        np.full_like(mottle, -1),
    )
    marking_mask = (5 * patterns[rng.integers(len(patterns))]).clip(0, 1)[..., None]
    belly = 1 + rng.uniform(0, 0.4) * y.clip(-1, 1) - 0.2 * y.clip(-1, 1) ** 2
    return (base + (marking_color - base) * marking_mask) * (belly + 0.06 * mottle)[..., None]
