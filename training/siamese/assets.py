"""The backgrounds and sprites from which episodes are composited."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from finwake.simulators.scene.backgrounds import generate_fractal_noise, generate_stone_texture
from finwake.simulators.scene.fish_sprites import draw_fish
from finwake.simulators.scene.sprites import create_sprite
from finwake.stages.core.types import Array, Image
from training.siamese.cutouts import SPRITE_SIZE_PX, Cutout, load_cutouts
from training.siamese.stills import LabeledImage, read_stills

SYNTHETIC_FISH_COUNT, SYNTHETIC_BACKGROUND_COUNT, FRAGMENT_COUNT = 1500, 60, 4000


@dataclass
class Background:
    pyramid: list[Image]  # BGRA
    boxes: Array
    is_fish: Array

    @classmethod
    def from_still(cls, still: LabeledImage) -> Background:
        pyramid = [cv2.cvtColor(still.image, cv2.COLOR_BGR2BGRA)]
        for _ in range(3):
            pyramid.append(cv2.pyrDown(pyramid[-1]))
        return cls(pyramid, still.boxes, still.is_fish)


class Assets:
    def __init__(
        self,
        aquarium: list[LabeledImage],
        kelp: list[LabeledImage],
        cutouts: list[Cutout],
        seed: int,
    ) -> None:
        rng = np.random.default_rng(seed)
        synthetic = [_draw_background(rng) for _ in range(SYNTHETIC_BACKGROUND_COUNT)]
        photographs = [Background.from_still(still) for still in aquarium + kelp[::3]]
        self.labeled_backgrounds = [photo for photo in photographs if len(photo.boxes)]
        # Trackers fail in clutter, so cluttered images are sampled more often than open water.
        subset = photographs[: len(aquarium) + len(kelp) // 12]
        cluttered = sorted(subset, key=_measure_clutter)[-len(subset) // 3 :]
        self.backgrounds = subset + 2 * cluttered + 2 * [*map(Background.from_still, synthetic)]
        self._cutouts = cutouts
        height_ratios = np.exp(rng.uniform(np.log(0.08), np.log(0.7), SYNTHETIC_FISH_COUNT))
        self._synthetic_fish = [draw_fish(rng, SPRITE_SIZE_PX, ratio) for ratio in height_ratios]
        self._fragments = [self._create_fragment(rng) for _ in range(FRAGMENT_COUNT)]

    def sample_sprite(self, rng: np.random.Generator, fragment_probability: float) -> Cutout:
        if rng.random() < fragment_probability:
            return choose_item(rng, self._fragments), False
        if rng.random() < 0.22:
            return choose_item(rng, self._synthetic_fish), True
        return choose_item(rng, self._cutouts)

    def _create_fragment(self, rng: np.random.Generator) -> Image:
        """Return a random polygon of background, which stands for any object that is not a fish."""
        width, height = SPRITE_SIZE_PX, int(SPRITE_SIZE_PX * rng.uniform(0.25, 1))
        color, alpha = self._sample_patch(rng, width, height), np.zeros((height, width), np.uint8)
        for index in range(rng.integers(1, 4)):
            angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(8, 30)))
            radii = rng.uniform(rng.uniform(0.3, 1), 1, len(angles)) * (0.7 if index else 1)
            center = 0.5 + rng.uniform(-0.2, 0.2, 2) * (index > 0)
            vertices = center + 0.5 * (radii * [np.cos(angles), np.sin(angles)]).T
            mask = cv2.fillPoly(0 * alpha, [(vertices * (width, height)).astype(np.int32)], 255)
            if index and rng.random() < 0.6:
                cv2.copyTo(self._sample_patch(rng, width, height), mask, color)
            alpha |= mask
        cv2.circle(alpha, (width // 2, height // 2), height // 4, 255, -1)
        return create_sprite(color, cv2.GaussianBlur(alpha, (5, 5), 0.8))

    def _sample_patch(self, rng: np.random.Generator, width: int, height: int) -> Image:
        image = choose_item(rng, self.backgrounds).pyramid[rng.integers(2)]
        top, left = (rng.integers(side - SPRITE_SIZE_PX) for side in image.shape[:2])
        return image[top : top + height, left : left + width, :3].copy()


def load_assets(stills_directory: Path, split: str, work_directory: Path, seed: int) -> Assets:
    aquarium, kelp = (read_stills(stills_directory / name, split) for name in ("aquarium", "kelp"))
    cutouts = load_cutouts(aquarium + kelp[::4], work_directory / f"{split}-cutouts.pickle")
    return Assets(aquarium, kelp, cutouts, seed)


def choose_item[Item](rng: np.random.Generator, items: Sequence[Item]) -> Item:
    return items[rng.integers(len(items))]


def _measure_clutter(background: Background) -> float:
    edges = np.abs(cv2.Laplacian(background.pyramid[1], cv2.CV_32F))
    return float(np.median(edges[..., 1])) / (1 + len(background.boxes) / 15)


def _draw_background(rng: np.random.Generator) -> LabeledImage:
    """Draw stones or open water, with lines and text for ropes, frames and overlays."""
    if rng.random() < 0.55:
        image = generate_stone_texture(rng, 512, 512, rng.uniform(25, 70))
    else:
        color, amplitude = rng.uniform(60, 200, 3), rng.uniform(2, 20)
        noise = generate_fractal_noise(rng, 512, 512, 150)[..., None]
        image = (color + amplitude * noise).clip(0, 255).astype(np.uint8)
    for _ in range(int(30 * rng.random() ** 2)):
        start, end = rng.integers(512, size=(2, 2)).tolist()
        gray = 3 * [int(rng.integers(256))]
        if rng.random() < 0.5:
            cv2.line(image, start, end, gray, int(rng.integers(1, 9)), cv2.LINE_AA)
        else:
            text = bytes(rng.integers(45, 123, 12).tolist()).decode()
            cv2.putText(image, text, start, 0, rng.uniform(0.4, 1.4), gray, 2, cv2.LINE_AA)
    return LabeledImage(image, np.zeros((0, 4)), np.zeros(0, bool))
