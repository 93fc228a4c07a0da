"""Samples the scenes of an episode: a background, and sprites in random poses."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from finwake.simulators.scene.sprites import bend_sprite, compute_sprite_transform
from finwake.stages.core.boxes import compute_center, create_box_from_center
from finwake.stages.core.types import Array, Box, Image
from training.siamese.assets import Assets, Background, choose_item

TARGET_SIZE = 36.0  # in world units, which makes a unit about one pixel of a crop
AGILE_PROBABILITY = 0.15  # that a fish is slender, bends strongly and turns on the spot
OVERLAP_PROBABILITY = 0.3  # that a target overlaps another animal, which its box must exclude


@dataclass
class SceneObject:
    sprite: Image
    is_fish: bool
    x: float
    y: float
    scale: float
    length_scale: float  # ±1 for a side view, and near 0 for a frontal view
    angle: float
    tail_phase: float
    tail_amplitude: float
    curvature: float
    height_scale: float = 1.0  # below 1 for a view from above
    agility: float = 1.0

    def perturb_pose(self, rng: np.random.Generator, distance: float, change: float) -> SceneObject:
        """Return a copy about `distance` units away, with its pose altered by `change` (0 to 1)."""
        dx, dy, growth, yaw, pitch, phase, bend = rng.standard_normal(7).tolist()
        length_scale = min(max(abs(self.length_scale) + 0.45 * change * yaw, 0.25), 1.15)
        is_mirrored = (self.length_scale < 0) != (rng.random() < 0.4 * change**2)
        curvature = self.curvature + self.agility * self.tail_amplitude * change * bend
        return replace(
            self,
            x=self.x + distance * dx,
            y=self.y + 0.7 * distance * dy,
            scale=self.scale * np.exp(0.15 * change * growth),
            length_scale=-length_scale if is_mirrored else length_scale,
            angle=self.angle + 0.5 * self.agility * change * pitch,
            tail_phase=self.tail_phase + 8 * change * phase,
            curvature=min(max(curvature, -0.7), 0.7),
        )

    def apply_pose(self) -> tuple[Image, Array]:
        """Return the bent sprite, and its transform to world coordinates."""
        sprite = bend_sprite(self.sprite, self.tail_phase, self.tail_amplitude, self.curvature)
        scales = self.scale * self.length_scale, self.scale * self.height_scale
        return sprite, compute_sprite_transform(sprite, self.x, self.y, *scales, self.angle)


@dataclass
class TrainingScene:
    background: Background
    origin: Array  # the background pixel at the world's origin
    zoom: float  # world units per background pixel
    objects: list[SceneObject]  # from far to near
    target: int | Box  # an index into `objects`, or a box on the background


def create_object(
    rng: np.random.Generator, sprite: Image, is_fish: bool, size: float
) -> SceneObject:
    angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.3 else rng.normal(0, 0.2)
    scale = size / np.sqrt(np.prod(np.maximum(sprite.shape[:2], max(sprite.shape) / 3)))
    length_scale = rng.choice((-1, 1)) * rng.uniform(0.6, 1.15)
    item = SceneObject(
        sprite, is_fish, 0, 0, scale, length_scale, angle, 0, rng.uniform(0, 0.11), 0
    )
    if is_fish and rng.random() < AGILE_PROBABILITY:
        pose = rng.uniform((-np.pi, 0.05, 0.4), (np.pi, 0.2, 0.9)).tolist()
        item.angle, item.tail_amplitude, item.height_scale, item.agility = *pose, 3.5
    return item


def sample_distractors(rng: np.random.Generator, assets: Assets, count: int) -> list[SceneObject]:
    sizes = TARGET_SIZE * np.exp(rng.normal(-0.12, 0.45, count))
    return [
        _displace_object(rng, create_object(rng, *assets.sample_sprite(rng, 0.35), size))
        for size in sizes
    ]


def sample_photograph_scene(
    rng: np.random.Generator, assets: Assets, is_animal: bool
) -> TrainingScene:
    """Return a scene whose target is part of a photograph: a labelled animal, or any region."""
    if is_animal:
        background = choose_item(rng, assets.labeled_backgrounds)
        weights = np.minimum(background.boxes[:, 2:].prod(axis=1), 40**2)
        box = background.boxes[rng.choice(len(weights), p=weights / weights.sum())]
        origin, zoom = np.array(compute_center(box)), TARGET_SIZE / np.sqrt(box[2] * box[3])
        size = box[2:] * zoom
    else:
        background, origin, zoom = _sample_location(rng, assets)
        size = TARGET_SIZE * np.exp(rng.normal(0, 0.25) * np.array([1, -1]))
    objects = sample_distractors(rng, assets, rng.poisson(0.4))
    return TrainingScene(background, origin, zoom, objects, create_box_from_center(0, 0, *size))


def sample_sprite_scenes(
    rng: np.random.Generator, assets: Assets, is_hard: bool
) -> list[TrainingScene]:
    """Return two scenes, far apart in time, whose target is one sprite."""
    location = _sample_location(rng, assets)
    sprite, is_fish = assets.sample_sprite(rng, 0.16)
    target = create_object(rng, _match_color(rng, sprite, *location[:2]), is_fish, TARGET_SIZE)
    is_school = rng.random() < 0.3
    scenes = []
    for _ in range(2):
        background, origin, zoom = location
        others = sample_distractors(rng, assets, rng.poisson(0.9))
        if rng.random() < OVERLAP_PROBABILITY:
            others.append(_displace_object(rng, *sample_distractors(rng, assets, 1), 0.2, 0.75))
        for item in others:
            item.sprite = _match_color(rng, item.sprite, background, origin)
        for _ in range(rng.integers(1, 4) if is_school else 0):
            gain = np.exp(rng.normal(0, 0.15))
            duplicate = replace(target, sprite=cv2.multiply(target.sprite, (gain, gain, gain, 1)))
            if is_hard:
                duplicate.scale *= np.exp(rng.normal(0.12, 0.35))
            others.append(_displace_object(rng, duplicate.perturb_pose(rng, 0, 0.8)))
        index = int(rng.binomial(len(others), 0.7))
        scenes.append(TrainingScene(*location, [*others[:index], target, *others[index:]], index))
        target = target.perturb_pose(rng, 0, rng.uniform(0.2, 1))
        shifted = (background, origin + rng.normal(0, 35, 2) / zoom, zoom)
        location = shifted if rng.random() < 0.7 else _sample_location(rng, assets)
    return scenes


def advance_scene(rng: np.random.Generator, scene: TrainingScene) -> TrainingScene:
    """Return `scene` a few frames later."""
    objects = [item.perturb_pose(rng, 9, rng.uniform(0.05, 0.4)) for item in scene.objects]
    return replace(scene, objects=objects)


def add_hard_negative(
    rng: np.random.Generator, assets: Assets, scene: TrainingScene, region: Box
) -> TrainingScene:
    """Put in `region` what re-detection meets: another background, another animal, or both."""
    if rng.random() < 0.55:
        scene = TrainingScene(*_sample_location(rng, assets), [], scene.target)
        if rng.random() < 0.6:
            return scene
    sprite, is_fish = assets.sample_sprite(rng, 0.3)
    origin = scene.origin.clip(0, np.array(scene.background.pyramid[0].shape[1::-1]) - 8)
    sprite = _match_color(rng, sprite, scene.background, origin)
    negative = create_object(rng, sprite, is_fish, TARGET_SIZE)
    negative.x, negative.y = compute_center(region)
    return replace(scene, objects=[*scene.objects, negative.perturb_pose(rng, 6, 1)])


def _displace_object(
    rng: np.random.Generator, item: SceneObject, min_sizes: float = 0.4, max_sizes: float = 1.7
) -> SceneObject:
    distance, angle = TARGET_SIZE * rng.uniform(min_sizes, max_sizes), rng.uniform(0, 2 * np.pi)
    return replace(item, x=distance * np.cos(angle), y=0.8 * distance * np.sin(angle))


def _sample_location(rng: np.random.Generator, assets: Assets) -> tuple[Background, Array, float]:
    background = choose_item(rng, assets.backgrounds)
    origin = rng.uniform(0.15, 0.85, 2) * background.pyramid[0].shape[1::-1]
    return background, origin, np.exp(rng.uniform(-1.1, 0.5))


def _match_color(
    rng: np.random.Generator, sprite: Image, background: Background, origin: Array
) -> Image:
    """Shift a sprite's color towards the background's, so that color alone cannot locate it."""
    x, y = (origin / 8).astype(int)
    neighborhood = background.pyramid[3][max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4]
    background_color = np.array(cv2.mean(neighborhood)[:3])
    premultiplied = np.array(cv2.mean(sprite))
    color = 255 * premultiplied[:3] / premultiplied[3]
    fraction = rng.uniform(0, 1) ** 0.6
    new_color = color + fraction * (background_color * np.exp(rng.normal(-0.1, 0.45)) - color)
    contrast = min(rng.uniform(0.4, 1.3), 1.5 * (new_color.mean() + 5) / (color.mean() + 5))
    matrix = np.diag([contrast] * 3 + [1.0])
    matrix[:3, 3] = (new_color - contrast * color) / 255
    return cv2.transform(sprite, matrix)
