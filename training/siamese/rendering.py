"""Renders a scene as a crop, and degrades it as water and a camera do."""

import cv2
import numpy as np

from finwake.simulators.scene.sprites import composite_sprite, compute_sprite_box
from finwake.stages.core.boxes import clip_box, compute_center
from finwake.stages.core.image_ops import INVERSE_LINEAR, compute_crop_transform
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.models.preprocessing import CROP_SIZE_PX, to_crop_coordinates
from training.siamese.scenes import TrainingScene

CROP_SIZE = (CROP_SIZE_PX, CROP_SIZE_PX)


def render_scene(
    scene: TrainingScene, region: Box, target_index: int | None
) -> tuple[Image, list[Box], float]:
    """Return the crop of `region`, the boxes of its fish, and the target's visible fraction."""
    background, (x, y) = scene.background, np.array(region[:2]) / scene.zoom + scene.origin
    source = (x, y, region[2] / scene.zoom, region[3] / scene.zoom)
    level = int(np.clip(np.log2(source[2] * source[3] / CROP_SIZE_PX**2) / 2 + 0.3, 0, 3))
    crop = cv2.warpAffine(
        background.pyramid[level],
        compute_crop_transform(source, *CROP_SIZE) / 2**level,
        CROP_SIZE,
        flags=INVERSE_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    labeled_boxes = background.boxes[background.is_fish].tolist()
    fish_boxes = [to_crop_coordinates(box, source) for box in labeled_boxes]
    target = None if isinstance(scene.target, int) else to_crop_coordinates(scene.target, region)
    world_to_crop = cv2.invertAffineTransform(compute_crop_transform(region, *CROP_SIZE))
    crop[..., 3] = 0  # from here on, alpha accumulates what occludes the target
    for index, item in enumerate(scene.objects):
        sprite, sprite_to_world = item.apply_pose()
        matrix = world_to_crop[:, :2] @ sprite_to_world
        matrix[:, 2] += world_to_crop[:, 2]
        composite_sprite(crop, sprite, matrix)
        if item.is_fish:
            fish_boxes.append(compute_sprite_box(sprite, matrix))
        if index == target_index:
            target = compute_sprite_box(sprite, matrix)
            crop[..., 3] = 0
    left, top, width, height = map(round, clip_box(target or (0, 0, 0, 0), *CROP_SIZE))
    occlusion = crop[top : top + height, left : left + width, 3]
    return crop, fish_boxes, 1 - occlusion.mean() / 255 if occlusion.size else 0


def warp_locally(rng: np.random.Generator, crop: Image, box: Box, distance_px: float) -> Image:
    """Displace the pixels in `box`, which simulates the motion of a photographed animal."""
    rows, columns = np.indices(CROP_SIZE, np.float32)
    (x, y), (dx, dy) = map(float, compute_center(box)), rng.normal(0, distance_px, 2).tolist()
    squared_radii = ((columns - x) / float(box[2])) ** 2 + ((rows - y) / float(box[3])) ** 2
    weights = (2.2 - 7 * squared_radii).clip(0, 1)
    map_x, map_y = columns + dx * weights, rows + dy * weights
    return cv2.remap(crop, map_x, map_y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def sample_color_transform(rng: np.random.Generator) -> Array:
    """Return a matrix for BGRA with a color cast, lower saturation and contrast, and haze."""
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.4, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.4:
        mixing = mixing[rng.permutation(3)]
    contrast = rng.uniform(0.2, 0.7) if rng.random() < 0.3 else rng.uniform(0.7, 1.4)
    gains = np.exp(rng.normal(0, 0.22 * min(saturation, 1), (3, 1)))
    haze = max(1 - contrast, 0) * (rng.uniform(0, 170) + saturation * rng.normal(0, 35, (3, 1)))
    return np.hstack([contrast * gains * mixing, np.zeros((3, 1)), haze])


def degrade_crops(rng: np.random.Generator, crops: list[Image], transform: Array) -> list[Image]:
    """Apply one camera's color `transform`, blur, noise and compression to BGRA crops."""
    blur_x, blur_y = np.exp(rng.normal(-0.5, 0.55, 2)).clip(0.1, 2.2)
    noise_gain = rng.exponential(1.6) / 74  # 74 is the standard deviation of a uniform byte
    quality = int(rng.integers(20, 85)) if rng.random() < 0.35 else 0
    exposure = np.exp(rng.normal(0, 0.1))
    results = []
    for crop in crops:
        result = cv2.transform(crop, transform * exposure * (1 + rng.normal(0, 0.012)))
        result = cv2.GaussianBlur(result, (7, 7), blur_x, sigmaY=blur_y)
        noise = np.frombuffer(rng.bytes(result.size), np.uint8).reshape(result.shape)
        result = cv2.addWeighted(result, 1, noise, noise_gain, -127.5 * noise_gain)
        if quality:
            encoded = cv2.imencode(".jpg", result, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            result = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
        results.append(cv2.cvtColor(result, cv2.COLOR_BGR2BGRA))
    return results
