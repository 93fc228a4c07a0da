"""Runs the detector on crops: under a click, and near a detection that arrived late."""

import numpy as np

from finwake.stages.core.boxes import (
    clip_box,
    compute_center,
    compute_centers,
    compute_length,
    create_box_from_center,
    fuse_boxes,
)
from finwake.stages.core.image_ops import crop_and_resize
from finwake.stages.core.parameters import ASSOCIATION, DETECTION
from finwake.stages.core.types import Box, Image
from finwake.stages.detection.detector import compute_detection_scale, run_detector

CROP_SIZE_PX = 128
REGION_SIDES_PX = (90, 190, 400, 840)  # in the pixels of the detector's whole-frame input
MAX_CENTER_OFFSET = 0.5  # in box sides; a box whose center is further from the point counts little
SEARCH_LENGTHS = 5  # the side of the region in which a late detection is found again
SEARCH_SIZE_PX = 192
MIN_WEIGHT = 0.02
DEFAULT_SIDE_PX = 40  # of the box for a point with no fish, in the same pixels as the regions


def detect_at_point(image: Image, x: float, y: float) -> Box:
    """Return the most probable box around a point, or a default one if no fish is there."""
    height, width = image.shape[:2]
    scale, results = compute_detection_scale(width, height), []
    for side in REGION_SIDES_PX:
        region = create_box_from_center(x, y, side / scale, side / scale)
        boxes, scores = run_detector(
            [crop_and_resize(image, region, CROP_SIZE_PX, CROP_SIZE_PX)], region
        )
        # A box that reaches the edge of its crop is probably a part of a larger fish.
        extents = np.abs(compute_centers(boxes) - (x, y)) + boxes[:, 2:] / 2
        results.append((boxes, scores * np.where(extents.max(1) > 0.48 * side / scale, 0.3, 1)))
    boxes, scores = (np.concatenate(column) for column in zip(*results, strict=True))
    offsets = np.hypot(*((compute_centers(boxes) - (x, y)) / boxes[:, 2:]).T)
    weights = scores * np.exp(-((offsets / MAX_CENTER_OFFSET) ** 4))
    box = fuse_boxes(boxes, weights, DETECTION.nms_iou)[0]
    if weights.max() < MIN_WEIGHT:
        box = create_box_from_center(x, y, DEFAULT_SIDE_PX / scale, DEFAULT_SIDE_PX / scale)
    return clip_box(box, width, height)


def detect_near_box(image: Image, expected: Box) -> Box | None:
    """Return the fish of about the size of `expected` that is nearest to it, if there is one."""
    center, length = compute_center(expected), compute_length(expected)
    region = create_box_from_center(*center, SEARCH_LENGTHS * length, SEARCH_LENGTHS * length)
    boxes, scores = run_detector(
        [crop_and_resize(image, region, SEARCH_SIZE_PX, SEARCH_SIZE_PX)], region
    )
    distances = np.hypot(*(compute_centers(boxes) - center).T) / length
    size_errors = np.log(np.hypot(*boxes[:, 2:].T) / length) / ASSOCIATION.size_deviation
    weights = scores * np.exp(-0.5 * size_errors**2)
    box, best = fuse_boxes(boxes, weights / (1 + distances), DETECTION.nms_iou)
    return box if weights[best] >= ASSOCIATION.confident_score else None
