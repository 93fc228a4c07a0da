"""The training objective: quality focal and IoU losses for each head, and an embedding loss."""

import torch
from torch import Tensor
from torch.nn import functional

from finwake.stages.models.postprocessing import CELL_CENTERS, OFFSET_UNIT_PX, SIZE_UNIT_PX
from finwake.stages.models.preprocessing import STRIDE_PX
from training.siamese.batches import Batch
from training.siamese.model import SiameseNetwork, dequantize_inputs, sample_template

ANCHORS = torch.tensor(CELL_CENTERS)
# In box sides from the center: cells that should score, and cells that should regress the box.
SCORE_RADIUS, REGRESSION_RADIUS = 0.3, 0.5
MIN_ASSIGNMENT_SIDE_PX = 0.72 * STRIDE_PX / SCORE_RADIUS  # so that some cell is always positive
DETECTION_SIDE_RANGE_PX = (11, 62)  # the detection head ignores other fish
BOX_WEIGHT, DETECTION_WEIGHT, EMBEDDING_WEIGHT = 2, 0.5, 0.15
# The errors of the recent template, in box sides. Large ones teach recovery from drift.
TEMPLATE_ERRORS = torch.tensor([0.08, 0.08, 0.08, 0.08, 0.08, 0.15, 0.15, 0.3, 0.6, 0.9])
FIRST_VIEWS, RECENT_VIEWS = torch.tensor([[1, 0, 0, 1], [3, 2, 1, 0]])  # each view's templates


def compute_loss(
    network: SiameseNetwork, batch: Batch, is_hard: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the loss, and the mean IoU of the best box over the views that show the target."""
    inputs, targets, fish_boxes = batch
    with torch.autocast("cpu", torch.bfloat16):
        features, embeddings = network.extract_features(dequantize_inputs(inputs))
        templates = sample_episode_templates(embeddings, targets, is_hard)
        tracking_outputs = network.locate_target(features, embeddings, templates.bfloat16())
        detection_outputs = network.detection_head(features)
    boxes, is_present = targets[:, :4], targets[:, 4:] > 0
    loss, ious = _compute_head_loss(tracking_outputs, (boxes * is_present)[:, None], is_present)
    sides = fish_boxes[..., 2:].prod(-1).sqrt()
    is_in_range = (sides > DETECTION_SIDE_RANGE_PX[0]) & (sides < DETECTION_SIDE_RANGE_PX[1])
    detection_loss, _ = _compute_head_loss(detection_outputs, fish_boxes, is_in_range)
    first_templates = templates.chunk(2, dim=1)[0]
    embedding_loss = _compute_embedding_loss(embeddings, first_templates, boxes, is_present)
    loss = loss + DETECTION_WEIGHT * detection_loss + EMBEDDING_WEIGHT * embedding_loss
    return loss, ious[is_present[:, 0]].mean()


def sample_episode_templates(embeddings: Tensor, targets: Tensor, is_hard: bool = False) -> Tensor:
    """Return each view's first and recent template, from other views and with box errors."""
    count = len(targets)
    offsets, views = torch.arange(count) // 4 * 4, torch.arange(count) % 4
    first = offsets + FIRST_VIEWS[views]
    recent = torch.where(torch.rand(count) < 0.25, first, offsets + RECENT_VIEWS[views])
    recent_errors = TEMPLATE_ERRORS[torch.randint(len(TEMPLATE_ERRORS), (count, 1))]
    if is_hard:  # so many views lack the target that the network would learn to ignore `recent`
        recent = torch.where((targets[recent, 4] == 0) & (torch.rand(count) < 0.75), first, recent)
    templates = []
    for indices, error in ((first, 0.045), (recent, recent_errors)):
        corners, sizes = targets[indices, :2], targets[indices, 2:4]
        shifts, log_scales = error * torch.randn(2, count, 2)
        noisy_sizes = sizes * (1.3 * log_scales).clamp(-0.4, 0.4).exp()
        boxes = torch.cat([corners + sizes * (0.5 + shifts) - noisy_sizes / 2, noisy_sizes], 1)
        templates.append(sample_template(embeddings[indices], boxes))
    return torch.cat(templates, 1)


def _compute_head_loss(outputs: Tensor, boxes: Tensor, is_valid: Tensor) -> tuple[Tensor, Tensor]:
    """Return the loss, and the IoU of each crop's best box with the nearest ground truth.

    Args:
        boxes: Crops × boxes × 4, padded with zeros.
        is_valid: Crops × boxes. The cells of other boxes are ignored.
    """
    cells = outputs.float().flatten(2).transpose(1, 2)
    logits = cells[..., 0]
    centers = ANCHORS + OFFSET_UNIT_PX * cells[..., 1:3]
    log_sizes = cells[..., 3:].clamp(-3, 2)

    box_centers = boxes[..., :2] + boxes[..., 2:] / 2
    sides = boxes[:, None, :, 2:].clamp(min=MIN_ASSIGNMENT_SIDE_PX)
    all_distances = ((ANCHORS[None, :, None] - box_centers[:, None]) / sides).norm(dim=-1)
    distances, nearest = all_distances.masked_fill(boxes[:, None, :, 2] <= 0, 9).min(-1)
    truth = torch.cat([box_centers, boxes[..., 2:].clamp(min=1)], -1)
    true_centers, true_sizes = truth.gather(1, nearest[..., None].expand(-1, -1, 4)).chunk(2, -1)
    is_assigned = is_valid.gather(1, nearest)
    is_positive = (distances < SCORE_RADIUS) & is_assigned
    is_regressed = (distances < REGRESSION_RADIUS) & is_assigned

    ious = _compute_ious(centers, SIZE_UNIT_PX * log_sizes.exp(), true_centers, true_sizes)
    center_errors = ((centers - true_centers) / true_sizes.clamp(min=12)).abs().sum(-1)
    size_errors = (log_sizes - (true_sizes / SIZE_UNIT_PX).log()).abs().sum(-1)
    weights = is_regressed * (1.1 - distances / REGRESSION_RADIUS)
    errors = 1 - ious + 0.5 * center_errors + 0.25 * size_errors
    box_loss = (weights * errors).sum() / (weights.sum() + 1)

    taper = ((REGRESSION_RADIUS - distances) / (REGRESSION_RADIUS - SCORE_RADIUS)).clamp(0, 1)
    quality = ious.detach() * is_regressed * taper
    entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    is_scored = is_assigned | (distances >= REGRESSION_RADIUS)
    focal_weights = (logits.sigmoid() - quality).abs() * is_scored
    score_loss = (entropy * focal_weights).sum() / (is_positive.sum() + 1)
    best_ious = (ious * (distances < 1)).gather(1, logits.argmax(1, keepdim=True))[:, 0]
    return score_loss + BOX_WEIGHT * box_loss, best_ious.detach()


def _compute_embedding_loss(
    embeddings: Tensor, templates: Tensor, boxes: Tensor, is_present: Tensor
) -> Tensor:
    """Make a target's cells linearly separable from all others, which its OS-ELM relies on."""
    centers, sizes = boxes[:, None, :2] + boxes[:, None, 2:] / 2, boxes[:, None, 2:]
    distances = ((ANCHORS - centers) / sizes.clamp(min=MIN_ASSIGNMENT_SIDE_PX)).norm(dim=-1)
    is_positive = (distances < SCORE_RADIUS) & is_present
    is_negative = (distances > REGRESSION_RADIUS + 0.1) | ~is_present
    direction = functional.normalize(templates.mean(1, keepdim=True), dim=-1)
    logits = 14 * ((direction @ embeddings.float().flatten(2))[:, 0] - 0.7)
    labels = is_positive.float()
    entropy = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return (entropy * (labels + 0.3 * is_negative)).sum() / (labels.sum() + 1)


def _compute_ious(
    centers: Tensor, sizes: Tensor, true_centers: Tensor, true_sizes: Tensor
) -> Tensor:
    low = torch.maximum(centers - sizes / 2, true_centers - true_sizes / 2)
    high = torch.minimum(centers + sizes / 2, true_centers + true_sizes / 2)
    sides = (high - low).clamp(min=0)
    intersections = sides[..., 0] * sides[..., 1]
    areas = sizes[..., 0] * sizes[..., 1] + true_sizes[..., 0] * true_sizes[..., 1]
    return intersections / (areas - intersections)
