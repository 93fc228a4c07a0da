"""Measures the detector on whole validation images."""

from collections import defaultdict

import numpy as np
import torch
from torch.nn import functional
from torchvision.ops import box_iou, nms

from training.detector.dataset import Example
from training.detector.losses import convert_to_corners
from training.detector.model import Detector

BATCH_SIZE = 32
SIDE_PX = 640
PREVIOUS_FRAME_LAG = 3


def build_planes(example: Example, use_history: bool) -> torch.Tensor:
    past = example.video[: example.frame_index + 1 - PREVIOUS_FRAME_LAG] if use_history else []
    images = [example.image] * 3
    if past:
        background = np.mean([frame.image for frame in past[::-PREVIOUS_FRAME_LAG]], 0)
        images[1:] = past[-1].image, background.round().astype(np.uint8)
    planes = torch.from_numpy(np.dstack(images)).permute(2, 0, 1)
    return functional.pad(planes, (0, SIDE_PX - planes.shape[2], 0, SIDE_PX - planes.shape[1]))


@torch.no_grad()
def detect_fish(model: Detector, examples: list[Example], use_history: bool) -> list[torch.Tensor]:
    """Return each example's detections as rows of corners and score, best first."""
    device, detections = next(model.parameters()).device, []
    for start in range(0, len(examples), BATCH_SIZE):
        batch = examples[start : start + BATCH_SIZE]
        planes = torch.stack([build_planes(example, use_history) for example in batch]).to(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            logits, boxes = model(planes, torch.full((len(batch),), use_history * 1.0).to(device))
        for rows in torch.cat([convert_to_corners(boxes), logits.sigmoid()[..., None]], -1):
            rows = rows[rows[:, 4] > 0.03]
            detections.append(rows[nms(rows[:, :4], rows[:, 4], 0.5)[:100]].cpu())
    return detections


def compute_average_precision(examples: list[Example], detections: list[torch.Tensor]) -> float:
    """Return AP at an IoU of 0.5, in percent."""
    results = []
    for example, rows in zip(examples, detections, strict=True):
        ious = box_iou(rows[:, :4], torch.from_numpy(example.boxes).float()).numpy()
        for score, row in zip(rows[:, 4].tolist(), ious, strict=True):
            results.append((score, is_matched := row.max(initial=0) >= 0.5))
            if is_matched:
                ious[:, row.argmax()] = 0
    matches = np.array([is_matched for _, is_matched in sorted(results, reverse=True)], bool)
    precision = matches.cumsum() / np.arange(1, len(matches) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return 100 * float(envelope[matches].sum()) / max(sum(len(e.boxes) for e in examples), 1)


def evaluate_model(model: Detector, examples: list[Example]) -> dict[str, float]:
    """Return AP50 for each source, and for its videos again with history."""
    subsets = defaultdict(list)
    for example in examples:
        if len(example.video) == 1:
            subsets[example.source, False].append(example)
        elif example.frame_index % 6 == 5:
            subsets[example.source, False].append(example)
            subsets[example.source, True].append(example)
    return {
        source + " with history" * use_history: round(
            compute_average_precision(subset, detect_fish(model, subset, use_history)), 1
        )
        for (source, use_history), subset in subsets.items()
    }
