"""Composites episodes: four views of one target, each with its frame difference.

Views 0 and 1 are far apart in time and always show the target. View 2 closely follows view 1, and
view 3 view 0; in these the target may be occluded or absent. The views are each other's templates.
"""

from dataclasses import replace

import numpy as np

from finwake.simulators.scene.sprites import compute_sprite_box
from finwake.stages.core.boxes import clip_box, compute_center, compute_iou, create_box_from_center
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.models.preprocessing import (
    CROP_SIZE_PX,
    INPUT_CHANNELS,
    align_previous_crop,
    build_input_tensor,
    compute_search_region,
    to_crop_coordinates,
)
from training.siamese.assets import Assets, choose_item
from training.siamese.rendering import (
    CROP_SIZE,
    degrade_crops,
    render_scene,
    sample_color_transform,
    warp_locally,
)
from training.siamese.scenes import (
    TARGET_SIZE,
    TrainingScene,
    add_hard_negative,
    advance_scene,
    create_object,
    sample_distractors,
    sample_photograph_scene,
    sample_sprite_scenes,
)

# That the target is a photographed animal, or a region of background. Otherwise it is a sprite.
ANIMAL_PROBABILITY, BACKGROUND_PROBABILITY = 0.26, 0.035
MIN_VISIBLE_FRACTION = 0.3  # of a target that counts as present
MAX_FISH_COUNT = 16  # boxes per view
ABSENT_BOX = create_box_from_center(CROP_SIZE_PX / 2, CROP_SIZE_PX / 2, TARGET_SIZE, TARGET_SIZE)


def sample_episode(rng: np.random.Generator, assets: Assets, is_hard: bool) -> tuple[Array, ...]:
    """Return each view's input tensor, the target's box and presence, and every fish's box.

    In a hard episode the target is absent more often, and a negative usually replaces it.
    """
    sample = rng.random()
    if sample < ANIMAL_PROBABILITY + BACKGROUND_PROBABILITY:
        first = sample_photograph_scene(rng, assets, is_animal=sample < ANIMAL_PROBABILITY)
        second = replace(first, objects=sample_distractors(rng, assets, rng.poisson(0.7)))
    else:
        first, second = sample_sprite_scenes(rng, assets, is_hard)
    scenes = [first, second, advance_scene(rng, second), advance_scene(rng, first)]
    color = sample_color_transform(rng)
    later_color = color + rng.uniform(0, 0.4) * (sample_color_transform(rng) - color)
    views = [
        _render_view(rng, assets, scene, later_color if i in (1, 2) else color, i >= 2, is_hard)
        for i, scene in enumerate(scenes)
    ]
    return tuple(map(np.stack, zip(*views, strict=True)))


def _render_view(
    rng: np.random.Generator,
    assets: Assets,
    scene: TrainingScene,
    color_transform: Array,
    can_be_absent: bool,
    is_hard: bool,
) -> tuple[Array, Array, Array]:
    scene, is_sprite = replace(scene, objects=list(scene.objects)), isinstance(scene.target, int)
    box = (
        compute_sprite_box(*scene.objects[scene.target].apply_pose()) if is_sprite else scene.target
    )
    region = _sample_search_region(rng, box)
    is_absent = can_be_absent and rng.random() < (0.3 if is_hard else 0.1)
    if is_absent:
        dx = rng.choice((-1, 1)) * region[2] * rng.uniform(0.9, 1.5)
        if is_sprite and rng.random() < 0.7:
            del scene.objects[scene.target]
        else:
            region = (region[0] + dx, *region[1:])
        if is_hard and rng.random() < 0.75:
            scene = add_hard_negative(rng, assets, scene, region)
    elif rng.random() < (0.3 if can_be_absent else 0.08):
        size = TARGET_SIZE * rng.uniform(0.5, 1.9 if can_be_absent else 0.8)
        occluder = create_object(rng, *assets.sample_sprite(rng, 0.7), size)
        occluder.x, occluder.y = compute_center(box)
        scene.objects.append(occluder.perturb_pose(rng, 14, 1))

    target_index = scene.target if is_sprite and not is_absent else None
    crop, fish_boxes, visible_fraction = render_scene(scene, region, target_index)
    target = to_crop_coordinates(box, region)
    if is_absent and rng.random() < (0.05 if is_hard else 0.12):  # a failure of the lights
        color_transform = color_transform * rng.uniform(0, 0.02)
    if rng.random() < (0.8 if is_sprite else 0.6):
        jitter = rng.normal(0, (0.04, 0.04, 0.03, 0.03)) * np.tile(region[2:], 2)
        previous_region = tuple(region + jitter)
        animal_box = None if is_sprite else to_crop_coordinates(box, previous_region)
        previous = _render_previous_crop(rng, scene, previous_region, animal_box, is_hard)
        crops = degrade_crops(rng, [crop, previous], color_transform)
        crops[1] = align_previous_crop(crops[1], previous_region, crops[0], region)
    else:  # no previous frame, as at initialization
        crops = degrade_crops(rng, [crop], color_transform)
    size = _add_image_border(rng, crops, target) if rng.random() < 0.08 else CROP_SIZE
    clipped = clip_box(target, *size)
    visible_fraction = min(visible_fraction, compute_iou(clipped, target))
    is_present = not is_absent and visible_fraction > MIN_VISIBLE_FRACTION

    retained = [part for box in fish_boxes if compute_iou(part := clip_box(box, *size), box) > 0.1]
    padded = np.zeros((MAX_FISH_COUNT, 4), np.float32)
    padded[: len(retained)] = np.reshape(retained[-MAX_FISH_COUNT:], (-1, 4))
    label = np.array([*(clipped if is_present else ABSENT_BOX), is_present], np.float32)
    return build_input_tensor(crops[0], crops[-1])[..., INPUT_CHANNELS], label, padded


def _sample_search_region(rng: np.random.Generator, box: Box) -> Box:
    """Return a region with a tracker's small error or, less often, a re-detection's large one."""
    is_redetection = rng.random() < 0.35
    log_scale, log_aspect = rng.normal(0, (0.32, 0.27) if is_redetection else (0.15, 0.12))
    size = box[2] * np.exp(log_scale + log_aspect), box[3] * np.exp(log_scale - log_aspect)
    x, y, width, height = compute_search_region(create_box_from_center(*compute_center(box), *size))
    dx, dy = rng.uniform(-0.36, 0.36, 2) if is_redetection else rng.normal(0, 0.08, 2)
    return x + dx * width, y + dy * height, width, height


def _render_previous_crop(
    rng: np.random.Generator,
    scene: TrainingScene,
    region: Box,
    animal_box: Box | None,
    is_hard: bool,
) -> Image:
    """Render `region` a moment earlier, with a random error in camera motion compensation."""
    speed, motion_probability = np.exp(rng.normal(1.1, 0.9)), 0.1 if is_hard else 0.4
    objects = [
        item.perturb_pose(rng, speed, min(0.04 * speed, 0.35))
        if (item.is_fish and rng.random() < 0.9)
        or index == scene.target
        or rng.random() < motion_probability
        else item
        for index, item in enumerate(scene.objects)
    ]
    scene = replace(scene, objects=objects)
    error = choose_item(rng, [0.001, 0.001, 0.005, 0.012, 0.04]) * rng.normal(0, (1, 1, 0.6, 0.6))
    misaligned = np.array(region) + error * np.tile(region[2:], 2)
    if rng.random() < 0.1:  # the camera pans with the fish, so the background moves
        scene.origin = scene.origin + rng.normal(0, speed, 2) / scene.zoom
    crop = render_scene(scene, tuple(misaligned), None)[0]
    if animal_box and rng.random() < 0.7:
        crop = warp_locally(rng, crop, animal_box, min(speed, 3))
    return crop


def _add_image_border(rng: np.random.Generator, crops: list[Image], box: Box) -> tuple[int, int]:
    """Replicate pixels beyond a right or bottom border near `box`, and return the size inside."""
    axis = int(rng.integers(2))
    border = int(np.clip(box[axis] + box[axis + 2] * rng.uniform(0.5, 1.3), 8, CROP_SIZE_PX))
    for crop in crops:
        lines = crop if axis else crop.swapaxes(0, 1)
        lines[border:] = lines[border - 1]
    return (CROP_SIZE_PX, border) if axis else (border, CROP_SIZE_PX)
