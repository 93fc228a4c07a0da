"""Generates training samples: a current frame, a previous frame and a background, with boxes.

Real videos supply all three planes. For a still image, the other two are made by displacing its
fish, and also regions that are not fish, so that motion alone does not reveal a label.
"""

from collections.abc import Iterator

import cv2
import numpy as np
import torch

from training.detector.compositing import (
    Planes,
    draw_overlay_text,
    draw_particles,
    paste_sprite,
    sample_log_uniform,
)
from training.detector.dataset import Example, compute_sampling_weights, extract_sprites

MAX_BOX_COUNT = 80
SAMPLES_PER_MESSAGE = 8
NO_HISTORY_PROBABILITY = 0.25  # as in a first frame, a time-lapse or a click
MOTIONLESS_FISH_PROBABILITY = 0.15


class SampleGenerator(torch.utils.data.IterableDataset):
    def __init__(
        self, examples: list[Example], synthetic_sprites: list[Example], size: tuple[int, int]
    ) -> None:
        self._examples, (self._width, self._height) = examples, size
        self._cumulative_weights = np.cumsum(compute_sampling_weights(examples))
        photographed = [sprite for example in examples for sprite in extract_sprites(example)]
        drawn = [(example.image, example.record["is_fish"]) for example in synthetic_sprites]
        self._sprites = {
            (is_fish, is_drawn): [sprite for sprite, label in sprites if label == is_fish]
            for is_fish in (False, True)
            for is_drawn, sprites in enumerate((photographed, drawn))
        }

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        cv2.setNumThreads(0)
        rng = np.random.default_rng(torch.initial_seed())
        while True:
            samples = [self.generate_sample(rng) for _ in range(SAMPLES_PER_MESSAGE)]
            yield [np.stack(column) for column in zip(*samples, strict=True)]

    def generate_sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return the planes as (9, height, width), whether they have history, and padded boxes."""
        history_weights = rng.dirichlet(np.ones(rng.integers(1, 4)))
        if rng.random() < 0.5:  # a long history, in which a moving fish leaves little trace
            history_weights *= rng.uniform(0.1, 0.7)
        widths = [self._width]
        if rng.random() < 0.4:
            widths = [split := int(rng.uniform(0.25, 0.75) * self._width), self._width - split]
        crops = [self._sample_crop(rng, width, history_weights.sum()) for width in widths]
        planes = [np.hstack([crop[0][index] for crop in crops]) for index in range(3)]
        boxes = np.vstack([c[1] + np.tile((i * widths[0], 0), 2) for i, c in enumerate(crops)])
        if rng.random() < 0.55:
            boxes = self._paste_objects(rng, planes, boxes, history_weights)
        if rng.random() < 0.3:
            draw_particles(rng, planes)
        if rng.random() < 0.1:
            draw_overlay_text(rng, planes)
        has_history = rng.random() > NO_HISTORY_PROBABILITY
        planes = degrade_planes(rng, planes if has_history else planes[:1])
        if len(planes) == 1:
            planes *= 3
        elif rng.random() < 0.12:  # the second frame of a video, or a crop near a tracked fish
            planes[2] = planes[1]
        largest_first = np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1))[:MAX_BOX_COUNT]
        padded = np.zeros((MAX_BOX_COUNT, 4), np.float32)
        padded[: len(largest_first)] = boxes[largest_first]
        channels = np.stack([channel for plane in planes for channel in cv2.split(plane)])
        return channels, np.float32(has_history), padded

    def _sample_crop(
        self, rng: np.random.Generator, width: int, trace: float
    ) -> tuple[Planes, np.ndarray]:
        weights = self._cumulative_weights
        example = self._examples[np.searchsorted(weights, rng.uniform(0, weights[-1]))]
        size = np.array([width, self._height])
        transform = sample_transform(rng, example, size)
        is_video = len(example.video) > 1
        fill = (rng.uniform(0, 200) + rng.normal(0, 15, 3)) * (rng.random() < 0.8)
        planes = [
            cv2.warpAffine(image, transform, size, borderValue=fill.tolist())
            for image in (sample_history(rng, example) if is_video else [example.image])
        ]
        boxes = transform_boxes(example.boxes, transform, size)
        if not is_video:
            planes += synthesize_history(rng, planes[0], boxes, trace)
        if rng.random() < (0.3 if is_video else 0.8):
            planes[1:] = disturb_history(rng, planes[1:])
        return planes, boxes

    def _paste_objects(
        self, rng: np.random.Generator, planes: Planes, boxes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        for _ in range(rng.integers(1, 6)):
            is_fish = bool(rng.random() < 0.65)
            sprites = self._sprites[is_fish, int(rng.random() < 0.2)]
            sprite = sprites[rng.integers(len(sprites))]
            length_px = sample_log_uniform(rng, 14, 150 if rng.random() < 0.95 else 330)
            is_school = is_fish and length_px < 70 and rng.random() < 0.15
            is_shadow = is_fish and length_px > 50 and rng.random() < 0.12
            is_moving = rng.random() < (0.95 if is_fish else 0.4)
            motion = sample_log_uniform(rng, 0.02, 0.7) * is_moving
            for _ in range(rng.integers(3, 10) if is_school else 1):
                length = length_px * rng.uniform(0.8, 1.2)
                box = paste_sprite(rng, planes, sprite, length, boxes, weights, motion, is_shadow)
                if is_fish and box is not None:
                    boxes = np.vstack([boxes, box])
        return boxes


def sample_transform(rng: np.random.Generator, example: Example, size: np.ndarray) -> np.ndarray:
    """Return a random affine map from `example` to a crop of `size`."""
    image_size = np.array(example.image.shape[1::-1])
    zoom = sample_log_uniform(rng, 0.55, 1.7) * 640 / image_size.max()
    center = rng.uniform(0, image_size)
    if len(example.boxes) and rng.random() < 0.6:
        box = example.boxes[rng.integers(len(example.boxes))]
        center, length_px = (box[:2] + box[2:]) / 2, max(*(box[2:] - box[:2]), 1)
        if length_px > 100 and rng.random() < 0.35:  # a fish that fills the frame
            zoom = rng.uniform(0.8, 1.9) * size[1] / length_px
        zoom = min(zoom, 1.9 * size[1] / length_px)
        center += rng.uniform(-0.35, 0.35, 2) * size / zoom
    angle = rng.normal(0, 0.12) * (rng.random() < 0.4) + np.pi / 2 * rng.choice(4, p=_TURNS)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = rotation * zoom * np.exp(rng.uniform(-0.17, 0.17, 2)) * (rng.choice((-1, 1)), 1)
    middle, extent = linear @ image_size / 2, np.abs(linear) @ image_size
    slack = np.abs(extent - size) / 2
    offset = size / 2 - middle + np.clip(middle - linear @ center, -slack, slack)
    return np.column_stack([linear, offset])


_TURNS = (0.91, 0.035, 0.02, 0.035)  # probabilities of 0 to 3 quarter turns


def transform_boxes(boxes: np.ndarray, transform: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Map corners as the ellipses inside them, and drop boxes that are mostly outside `size`."""
    linear = transform[:, :2]
    centers = ((boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5) @ linear.T + transform[:, 2] + 0.5
    radii = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ linear.T**2)
    low, high = (centers - radii).clip(0, size), (centers + radii).clip(0, size)
    min_area = np.minimum(0.2 * (2 * radii).prod(1), 60**2)
    is_visible = ((high - low).min(1, initial=99) > 2.5) & ((high - low).prod(1) > min_area)
    return np.hstack([low, high])[is_visible]


def sample_history(rng: np.random.Generator, example: Example) -> Planes:
    """Return a video frame, a frame near it, and a mean of frames on the same side of it."""
    earlier = example.video[: example.frame_index][::-1]
    later = example.video[example.frame_index + 1 :]
    past = earlier if rng.random() * (len(earlier) + len(later)) < len(earlier) else later
    lag = min(round(sample_log_uniform(rng, 1, 6 if rng.random() < 0.8 else 30)), len(past))
    history_length = min(round(lag * sample_log_uniform(rng, 1, 40)), len(past))
    indices = np.linspace(lag - 1, history_length - 1, 8).round().astype(int)
    background = np.zeros(example.image.shape, np.float32)
    for index in indices:
        cv2.accumulate(past[index].image, background)
    return [example.image, past[lag - 1].image, cv2.convertScaleAbs(background, alpha=1 / 8)]


def synthesize_history(
    rng: np.random.Generator, image: np.ndarray, boxes: np.ndarray, trace: float
) -> Planes:
    """Return a previous frame and a background in which `boxes` and some decoys have moved.

    `trace` is how strongly a moving object shows in the background.
    """
    previous, background = image.copy(), image.copy()
    size = np.array(image.shape[1::-1])
    corners = rng.uniform(0, size, (rng.poisson(1 + 0.25 * len(boxes)), 2))
    decoys = np.hstack([corners, corners + np.exp(rng.uniform(2.5, 4.6, corners.shape))])
    is_moving = rng.random(len(boxes)) > MOTIONLESS_FISH_PROBABILITY
    for box in np.vstack([decoys, boxes[is_moving]]):
        center, radii = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2
        step = rng.normal(0, (1, 0.4)) * radii.max() * sample_log_uniform(rng, 0.03, 0.5)
        margin = 1.3 * radii + np.abs(step) + 2
        (left, top), (right, bottom) = np.clip([center - margin, center + margin], 0, size).astype(
            int
        )
        x, y = np.meshgrid(np.arange(left, right, dtype="f4"), np.arange(top, bottom, dtype="f4"))
        distance = np.hypot((x - center[0]) / margin[0], (y - center[1]) / margin[1]).astype("f4")
        mask, region = ((1 - distance) * 5).clip(0, 1), np.s_[top:bottom, left:right]
        step_x, step_y = step.tolist()
        previous[region] = remap_image(previous, x + step_x * mask, y + step_y * mask)
        # The scenery behind the object is unknown, so that next to it stands in.
        shift_y = float(rng.choice((-2, 2)) * radii[1] * rng.uniform(0.9, 1.3))
        is_slow = rng.random() < 0.3
        shift_x, shift_y = (3 * step_x * mask, 3 * step_y * mask) if is_slow else (0, shift_y)
        scenery = remap_image(image, x + shift_x, y + shift_y)
        scenery = cv2.addWeighted(scenery, 1 - 0.6 * trace, previous[region], 0.6 * trace, 0)
        background[region] = cv2.blendLinear(scenery, background[region], mask, 1 - mask)
    return [previous, background]


def remap_image(image: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def disturb_history(rng: np.random.Generator, planes: Planes) -> Planes:
    """Add swaying vegetation, parallax, misregistration and flickering light."""
    height, width = planes[0].shape[:2]
    x, y = np.arange(width, dtype="f4")[None], np.arange(height, dtype="f4")[:, None]

    def sample_field(deviation: float, cell_count: int) -> np.ndarray:
        values = rng.normal(0, deviation, (cell_count, cell_count + 2)).astype("f4")
        return cv2.resize(values * (rng.random(values.shape) < density), (width, height))

    density, cell_count = rng.uniform(0.1, 1), int(sample_log_uniform(rng, 2, 30))
    sway_px = sample_log_uniform(rng, 0.1, 3.5)
    flicker = sample_log_uniform(rng, 0.01, 0.2) * (rng.random() < 0.4)
    flow_x, flow_y = sample_field(sway_px, cell_count), sample_field(sway_px / 2, cell_count)
    gain = cv2.merge([sample_field(flicker, int(sample_log_uniform(rng, 3, 50)))] * 3)
    disturbed = []
    for plane, scale in zip(planes, (1, float(rng.uniform(0.7, 2.5))), strict=True):
        plane = remap_image(plane, x + scale * flow_x, y + scale * flow_y)
        if flicker:
            plane = cv2.multiply(plane, gain + np.float32(rng.normal(1, 0.02)), dtype=cv2.CV_8U)
        disturbed.append(plane)
    disturbed[1] = cv2.GaussianBlur(disturbed[1], (5, 5), 0.2 + rng.uniform(0, 0.6) * sway_px)
    return disturbed


def degrade_planes(rng: np.random.Generator, planes: Planes) -> Planes:
    """Apply a low resolution and compression, as an old or narrow-band camera does."""
    if rng.random() < 0.55:
        return planes
    scale, quality = rng.uniform(0.38, 1), int(sample_log_uniform(rng, 18, 85))
    contrast = rng.uniform(1, 1.7) if rng.random() < 0.3 else 1
    height, width = planes[0].shape[:2]
    size = round(scale * width), round(scale * height)
    degraded = []
    for plane in planes:
        small = cv2.resize(cv2.blur(plane, (2, 2)) if scale < 0.6 else plane, size)
        small = cv2.addWeighted(small, contrast, small, 0, 110 * (1 - contrast))
        data = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        degraded.append(cv2.resize(cv2.imdecode(data, cv2.IMREAD_COLOR), (width, height)))
    return degraded
