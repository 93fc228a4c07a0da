"""Task-aligned assignment (Feng et al., TOOD), and quality focal loss."""

import torch
from torch import Tensor
from torch.nn import functional

from training.detector.model import STRIDES, get_anchor_centers

TOP_K = 10
MIN_CANDIDATE_SIDE_PX = 12  # a smaller box might contain no anchor


def convert_to_corners(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)


def compute_iou(first: Tensor, second: Tensor, generalized: bool = False) -> Tensor:
    width, height = (
        (
            torch.minimum(first[..., axis + 2], second[..., axis + 2])
            - torch.maximum(first[..., axis], second[..., axis])
        ).clamp(min=0)
        for axis in (0, 1)
    )
    intersection = width * height
    union = (
        sum((b[..., 2] - b[..., 0]) * (b[..., 3] - b[..., 1]) for b in (first, second))
        - intersection
        + 1e-6
    )
    if not generalized:
        return intersection / union
    hull = torch.maximum(first[..., 2:], second[..., 2:]) - torch.minimum(
        first[..., :2], second[..., :2]
    )
    return intersection / union - 1 + union / (hull[..., 0] * hull[..., 1] + 1e-6)


@torch.no_grad()
def assign_targets(
    logits: Tensor, corners: Tensor, truth: Tensor, size: tuple[int, int]
) -> tuple[Tensor, Tensor]:
    """Return each anchor's target score (0 for background) and box, for `size` (height, width)."""
    anchors = torch.cat(
        [get_anchor_centers(size[0] // s, size[1] // s, s, logits.device) for s in STRIDES]
    )
    sizes = truth[..., 2:] - truth[..., :2]
    centers, radii = truth[..., :2] + sizes / 2, sizes.clamp(min=MIN_CANDIDATE_SIDE_PX) / 2
    is_candidate = sizes[..., 0, None] > 0
    for axis in (0, 1):
        is_candidate = is_candidate & (
            (anchors[:, axis] - centers[..., axis, None]).abs() < radii[..., axis, None]
        )
    iou = compute_iou(corners[:, None], truth[:, :, None]) * is_candidate
    alignment = logits.sigmoid().sqrt()[:, None] * iou**6
    is_positive = (alignment >= alignment.topk(TOP_K).values[..., -1:]) & (alignment > 0)
    best_iou, best_index = (iou * is_positive).max(1)
    quality = iou.amax(2) / (alignment.amax(2) + 1e-30)
    scores = (
        alignment.gather(1, best_index[:, None])[:, 0]
        * quality.gather(1, best_index)
        * (best_iou > 0)
    )
    return scores.clamp(max=1), truth.gather(1, best_index[..., None].expand(-1, -1, 4))


def compute_loss(prediction: tuple[Tensor, Tensor], truth: Tensor, size: tuple[int, int]) -> Tensor:
    logits, corners = prediction[0], convert_to_corners(prediction[1])
    scores, target_corners = assign_targets(logits, corners, truth, size)
    focal_weights = (logits.detach().sigmoid() - scores).abs() + 0.1
    score_loss = functional.binary_cross_entropy_with_logits(logits, scores, reduction="none")
    box_loss = 1 - compute_iou(corners, target_corners, generalized=True)
    total = score_loss * focal_weights + 2.5 * box_loss * scores * (scores > 0.05)
    return total.sum() / scores.sum().clamp(min=1)
