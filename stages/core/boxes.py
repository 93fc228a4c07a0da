"""Box geometry. A box is left, top, width, height; pixel (0, 0) covers the unit square."""

import math

import numpy as np

from finwake.stages.core.types import Array, Box


def compute_center(box: Box) -> tuple[float, float]:
    return box[0] + box[2] / 2, box[1] + box[3] / 2


def compute_centers(boxes: Array) -> Array:
    return boxes[..., :2] + boxes[..., 2:] / 2


def compute_length(box: Box) -> float:
    """Return the length of the diagonal of `box`."""
    return math.hypot(box[2], box[3])


def create_box_from_center(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, width, height


def clip_box(box: Box, width: float, height: float) -> Box:
    """Return the part of `box` inside a `width`×`height` image, which may have zero size."""
    left, top = min(max(box[0], 0.0), width), min(max(box[1], 0.0), height)
    right, bottom = min(box[0] + box[2], width), min(box[1] + box[3], height)
    return left, top, max(right - left, 0.0), max(bottom - top, 0.0)


def compute_iou(first: Box, second: Box) -> float:
    """Return the intersection over union of two boxes."""
    overlap_width = min(first[0] + first[2], second[0] + second[2]) - max(first[0], second[0])
    overlap_height = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    if overlap_width <= 0 or overlap_height <= 0:
        return 0.0
    return (
        overlap_width
        * overlap_height
        / (first[2] * first[3] + second[2] * second[3] - overlap_width * overlap_height)
    )


def compute_ioa(box: Box, other: Box) -> float:
    """Return the intersection of two boxes over the area of `box`."""
    *_, width, height = clip_box((box[0] - other[0], box[1] - other[1], *box[2:]), *other[2:])
    return width * height / (box[2] * box[3])


def compute_iou_batch(first: Array, second: Array) -> Array:
    """Return the IoU along the last axis of two arrays of boxes that broadcast."""
    # One array per coordinate, since NumPy broadcasts slowly over a last axis of length 2.
    (x, y, w, h), (u, v, s, t) = (
        [boxes[..., column] for column in range(4)] for boxes in (first, second)
    )
    overlap_width = np.maximum(np.minimum(x + w, u + s) - np.maximum(x, u), 0)
    intersection = overlap_width * np.maximum(np.minimum(y + h, v + t) - np.maximum(y, v), 0)
    return intersection / (w * h + 1e-9 + s * t - intersection)


def compute_ioa_batch(first: Array, second: Array) -> Array:
    """Return the intersection over the smaller area, for two arrays of boxes that broadcast."""
    iou = compute_iou_batch(first, second)
    areas = first[..., 2] * first[..., 3], second[..., 2] * second[..., 3]
    return iou * (areas[0] + areas[1]) / (1 + iou) / (np.minimum(*areas) + 1e-9)


def fuse_boxes(boxes: Array, weights: Array, min_iou: float) -> tuple[Box, int]:
    """Return the weighted mean of the boxes that overlap the top-weighted one, and its index."""
    best_index = int(weights.argmax())
    votes = (weights + 1e-9) ** 3 * (compute_iou_batch(boxes, boxes[best_index]) > min_iou)
    return tuple((votes @ boxes / votes.sum()).tolist()), best_index


# Unit steps in x and y, as `perturbations` for `perturb_box`.

NEIGHBOR_OFFSETS = np.array([(x, y, 0, 0) for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))])


def perturb_box(box: Box, perturbations: Array) -> Array:
    """Return one box per row of `perturbations`: dx, dy (relative to size), log scale x, y."""
    sizes = np.exp(perturbations[:, 2:]) * box[2:]
    return np.hstack([compute_center(box) + perturbations[:, :2] * box[2:] - sizes / 2, sizes])
