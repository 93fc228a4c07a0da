"""Renders fish and rocks with a drifting camera. World units are the first frame's pixels."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from finwake.simulators.scene.backgrounds import draw_rock, draw_seabed
from finwake.simulators.scene.fish_sprites import draw_fish
from finwake.simulators.scene.sprites import (
    bend_sprite,
    composite_sprite,
    compute_sprite_box,
    compute_sprite_transform,
)
from finwake.simulators.scene.water import WaterModel
from finwake.stages.core.boxes import clip_box, compute_center
from finwake.stages.core.types import Array, Box, Image

SEABED_MARGIN = 0.25  # of the frame size, by which the seabed extends past each edge
FISH_DISTANCE_M, ROCK_DISTANCE_M = 1.5, 1.0
FLAKES_PER_MEGAPIXEL = 500
NOISE_SIGMA = 2.0


@dataclass(frozen=True)
class SimulatedFish:
    trajectory: Callable[[float], tuple[float, float]]  # maps time in seconds to the center
    length_px: float
    appearance_seed: int  # equal seeds give equal markings


class GroundTruth(NamedTuple):
    box: Box  # clipped to the frame; includes occluded parts
    # The fraction of the fish that is in the frame and not occluded.
    visible_ratio: float


class Scene:
    """A deterministic scene, whose frames can be rendered in any order."""

    def __init__(
        self,
        fish: Sequence[SimulatedFish],  # far to near
        rocks: Sequence[Box] = (),
        *,
        size: tuple[int, int] = (640, 360),
        duration_s: float = 5.0,
        fps: float = 30.0,
        # The amplitude of pan and zoom, from 0 (a fixed camera) to 2.
        camera_drift: float = 1.0,
        water: WaterModel = WaterModel(),  # noqa: B008
        seed: int = 0,
    ) -> None:
        self.fish, self.size, self.fps = list(fish), size, fps
        self._frame_count, self._drift, self._seed = round(duration_s * fps), camera_drift, seed
        rng = np.random.default_rng(seed)
        width, height = size
        seabed_scale = 1 + 2 * SEABED_MARGIN
        self._seabed = draw_seabed(
            rng, round(seabed_scale * width), round(seabed_scale * height), water
        )
        self._fish_sprites = [
            water.attenuate_image(_create_fish_sprite(simulated_fish), FISH_DISTANCE_M)
            for simulated_fish in fish
        ]
        self._rocks = [
            (
                water.attenuate_image(
                    draw_rock(rng, round(box[2]), round(box[3])), ROCK_DISTANCE_M
                ),
                box,
            )
            for box in rocks
        ]
        self._flakes = rng.random((int(FLAKES_PER_MEGAPIXEL * width * height / 1e6), 3))
        self._noise = rng.normal(0, NOISE_SIGMA, (height + 32, width + 32, 3)).astype(np.int8)

    def __len__(self) -> int:
        return self._frame_count

    def __iter__(self) -> Iterator[tuple[float, Image]]:
        return ((index / self.fps, self.render_frame(index)) for index in range(len(self)))

    def get_camera_matrix(self, index: int) -> Array:
        """Return the affine map from world to frame coordinates."""
        time_s, (width, height) = index / self.fps, self.size
        zoom = 1 + 0.05 * self._drift * math.sin(0.45 * time_s)
        x = width / 2 + 0.07 * width * self._drift * math.sin(0.6 * time_s)
        y = height / 2 + 0.05 * height * self._drift * math.sin(0.9 * time_s)
        return np.array([[zoom, 0, width / 2 - zoom * x], [0, zoom, height / 2 - zoom * y]])

    def render_frame(self, index: int) -> Image:
        width, height = self.size
        to_world = np.array([[1, 0, -SEABED_MARGIN * width], [0, 1, -SEABED_MARGIN * height]])
        canvas = cv2.warpAffine(self._seabed, self._to_frame_transform(to_world, index), self.size)
        for sprite, matrix in self._build_layers(index):
            composite_sprite(canvas, sprite, matrix)
        image = cv2.cvtColor(canvas, cv2.COLOR_BGRA2BGR)
        self._draw_marine_snow(image, index)
        top, left = np.random.default_rng((self._seed, index)).integers(32, size=2)
        noise = self._noise[top : top + height, left : left + width]
        return cv2.add(image, noise, dtype=cv2.CV_8U)

    def get_ground_truth(self, index: int) -> list[GroundTruth]:
        """Return each fish's box and visible ratio."""
        coverage_mask = np.zeros(self.size[::-1], np.uint8)
        labels = []
        for sprite, matrix in reversed(self._build_layers(index)):
            x, y, width, height = box = clip_box(compute_sprite_box(sprite, matrix), *self.size)
            left, top, right, bottom = int(x), int(y), int(x + width), int(y + height)
            visible_area = 0.0
            if right > left and bottom > top:
                local_matrix = matrix - [[0, 0, left], [0, 0, top]]
                alpha = cv2.warpAffine(sprite[..., 3], local_matrix, (right - left, bottom - top))
                local_coverage = coverage_mask[top:bottom, left:right]
                visible_area = float(cv2.subtract(alpha, local_coverage).sum())
                np.maximum(local_coverage, alpha, out=local_coverage)
            total_area = sprite[..., 3].sum() * abs(np.linalg.det(matrix[:, :2]))
            labels.append(GroundTruth(box, min(float(visible_area / total_area), 1.0)))
        return labels[::-1][: len(self.fish)]

    def _to_frame_transform(self, to_world: Array, index: int) -> Array:
        return self.get_camera_matrix(index) @ np.vstack([to_world, (0, 0, 1)])

    def _build_layers(self, index: int) -> list[tuple[Image, Array]]:
        pairs = zip(self.fish, self._fish_sprites, strict=True)
        layers = [
            _compute_pose(simulated_fish, sprite, index / self.fps)
            for simulated_fish, sprite in pairs
        ]
        layers += [
            (rock, compute_sprite_transform(rock, *compute_center(box), 1, 1, 0))
            for rock, box in self._rocks
        ]
        return [(sprite, self._to_frame_transform(matrix, index)) for sprite, matrix in layers]

    def _draw_marine_snow(self, image: Image, index: int) -> None:
        time_s, proximities = index / self.fps, self._flakes[:, 2:]
        pan = self.get_camera_matrix(index)[:, 2] / self.size
        positions = self._flakes[:, :2] + (0.5 + proximities) * (
            np.array([0.015, 0.04]) * time_s + pan
        )
        for (x, y), proximity in zip(
            positions % 1 * self.size * 16, proximities[:, 0], strict=True
        ):
            color = np.array([170, 155, 110]) + 70 * proximity
            radius = int(4 + 20 * proximity**3)
            cv2.circle(image, (int(x), int(y)), radius, color.tolist(), -1, cv2.LINE_AA, 4)


def _create_fish_sprite(simulated_fish: SimulatedFish) -> Image:
    rng = np.random.default_rng(simulated_fish.appearance_seed)
    depth = rng.uniform(0.25, 0.5)
    fish = draw_fish(rng, round(simulated_fish.length_px), depth)
    return cv2.copyMakeBorder(fish, 3, 3, 3, 3, cv2.BORDER_CONSTANT)


def _compute_pose(
    simulated_fish: SimulatedFish, sprite: Image, time_s: float
) -> tuple[Image, Array]:
    """Return the sprite and its transform. A fish faces its velocity, and narrows in a turn."""
    dx, dy = (
        np.subtract(
            simulated_fish.trajectory(time_s + 0.1), simulated_fish.trajectory(time_s - 0.1)
        )
        * 5
    )
    speed_scale = 0.3 * simulated_fish.length_px  # below this speed, yaw and pitch fade out
    facing = math.copysign(0.35 + 0.65 * math.tanh(abs(dx) / speed_scale), dx)
    pitch = 0.7 * math.atan2(dy, abs(dx) + speed_scale) * math.tanh(dx / speed_scale)
    bent = bend_sprite(
        sprite, 11 * time_s + simulated_fish.appearance_seed + simulated_fish.length_px, 0.06
    )
    return bent, compute_sprite_transform(
        bent, *simulated_fish.trajectory(time_s), facing, 1, pitch
    )
