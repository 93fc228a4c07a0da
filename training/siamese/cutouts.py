"""Segments the labelled animals in the stills with SAM 2.1, and stores them as sprites."""

import pickle
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch

from finwake.simulators.scene.sprites import create_sprite
from finwake.stages.core.boxes import (
    compute_center,
    compute_iou,
    compute_iou_batch,
    create_box_from_center,
)
from finwake.stages.core.image_ops import crop_and_resize
from finwake.stages.core.types import Array, Image
from training.siamese.stills import LabeledImage

SEGMENTATION_MODEL = "facebook/sam2.1-hiera-tiny"
MOSAIC_SIZE_PX, TILES_PER_SIDE = 1024, 5  # one inference segments a mosaic of 25 animals
TILE_SIZE_PX = MOSAIC_SIZE_PX // TILES_PER_SIDE
SPRITE_SIZE_PX = 72
MIN_SIDE_PX = 30
MAX_CUTOUTS_PER_IMAGE = 6  # the fish of a school are near duplicates
MIN_MASK_IOU = 0.75  # of a mask's bounding box with the label

type Cutout = tuple[Image, bool]  # a sprite, and whether it is a fish


def load_cutouts(stills: list[LabeledImage], cache_path: Path) -> list[Cutout]:
    if not cache_path.exists():
        cache_path.write_bytes(pickle.dumps(list(_iter_cutouts(stills))))
    return pickle.loads(cache_path.read_bytes())


def _iter_tiles(stills: list[LabeledImage]) -> Iterator[tuple[Image, Array, bool]]:
    """Yield a square crop of each large, untruncated and unoccluded animal, and its box there."""
    for still in stills:
        boxes, image_size = still.boxes, still.image.shape[1::-1]
        sides = np.sqrt(boxes[:, 2] * boxes[:, 3])
        is_isolated = (compute_iou_batch(boxes[:, None], boxes[None]) > 0.15).sum(axis=1) == 1
        margins = np.hstack([boxes[:, :2], image_size - boxes[:, :2] - boxes[:, 2:]])
        indices = np.flatnonzero(is_isolated & (sides > MIN_SIDE_PX) & (margins > 2).all(axis=1))
        for index in indices[np.argsort(-sides[indices])][:MAX_CUTOUTS_PER_IMAGE]:
            side = 1.25 * boxes[index, 2:].max()
            region = create_box_from_center(*compute_center(boxes[index]), side, side)
            tile = crop_and_resize(still.image, region, TILE_SIZE_PX, TILE_SIZE_PX)
            size = boxes[index, 2:] * TILE_SIZE_PX / side
            box = create_box_from_center(TILE_SIZE_PX / 2, TILE_SIZE_PX / 2, *size)
            yield tile, np.array(box), bool(still.is_fish[index])


def _iter_cutouts(stills: list[LabeledImage]) -> Iterator[Cutout]:
    from transformers import Sam2Model

    model = Sam2Model.from_pretrained(SEGMENTATION_MODEL).eval()
    for batch in batched(_iter_tiles(stills), TILES_PER_SIDE**2, strict=False):
        mosaic = np.zeros((MOSAIC_SIZE_PX, MOSAIC_SIZE_PX, 3), np.uint8)
        corners = [TILE_SIZE_PX * np.array(divmod(i, TILES_PER_SIDE)) for i in range(len(batch))]
        prompts = []
        for (x, y), (tile, box, _) in zip(corners, batch, strict=True):
            normalized = cv2.normalize(tile, None, 0, 255, cv2.NORM_MINMAX)
            mosaic[y : y + TILE_SIZE_PX, x : x + TILE_SIZE_PX] = normalized
            prompts.append([*(box[:2] + np.array([x, y])), *(box[:2] + box[2:] + (x, y))])
        pixels = (mosaic[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
            masks = model(
                pixel_values=torch.tensor(pixels).float().permute(2, 0, 1)[None],
                input_boxes=torch.tensor([prompts]).float(),
                multimask_output=False,
            ).pred_masks[0, :, 0]
        for (x, y), (tile, box, is_fish), mask in zip(corners, batch, masks, strict=True):
            logits = cv2.resize(mask.float().numpy(), (MOSAIC_SIZE_PX, MOSAIC_SIZE_PX))
            alpha = _fill_largest_contour(logits[y : y + TILE_SIZE_PX, x : x + TILE_SIZE_PX] > 0)
            if compute_iou(cv2.boundingRect(alpha), tuple(box)) > MIN_MASK_IOU:
                yield _trim_sprite(create_sprite(tile, alpha)), is_fish


def _fill_largest_contour(mask: Array) -> Array:
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    largest = sorted(contours, key=cv2.contourArea)[-1:]
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), largest, -1, 255, -1)


def _trim_sprite(sprite: Image) -> Image:
    x, y, width, height = cv2.boundingRect(sprite[..., 3])
    scale = SPRITE_SIZE_PX / max(width, height)
    cropped = sprite[y : y + height, x : x + width]
    resized = cv2.resize(cropped, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(resized, 2, 2, 2, 2, cv2.BORDER_CONSTANT)
