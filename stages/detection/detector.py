"""Detects fish in whole frames and in crops, from their appearance and their motion."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from finwake.stages.core.boxes import compute_ioa_batch, compute_iou_batch, fuse_boxes
from finwake.stages.core.parameters import DETECTION
from finwake.stages.core.types import Array, Box, Detections, FrameInfo, Image, SimilarityTransform
from finwake.stages.detection.descriptors import compute_descriptors
from finwake.stages.models.inference import DETECTOR_MODEL_PATH, load_session
from finwake.stages.motion.frame_history import FrameHistory

STRIDE_PX = 32  # the network's input sides are multiples of this
MIN_ANCHOR_SCORE = 0.1  # weaker anchors have no vote in a fused box
MAX_INPUT_SIDE_PX = 1280
MIN_PART_IOU = 0.12  # a much smaller box inside another may be a fish that passes in front of it


@dataclass(slots=True)
class Detector:
    """Detects fish in the frames of one video, given in order."""

    history: FrameHistory = field(default_factory=FrameHistory)

    def detect_fish(
        self,
        resized: Image,
        frame: FrameInfo,
        objects: tuple[Array, Array, list[str]] | None = None,
    ) -> tuple[Detections, SimilarityTransform | None]:
        """Return the detections, and the camera's motion since the previous call.

        Args:
            resized: The result of `resize_for_detection` for the frame's image.
            frame: The frame, in whose coordinates the results are.
            objects: Boxes, scores and labels from a user's model, in place of the network's.
        """
        past, motion = self.history.add_image(resized, frame.time_s)
        height, width = resized.shape[:2]
        scale_x, scale_y = frame.width / width, frame.height / height
        if motion:
            motion = (*motion[:2], motion[2] * scale_x, motion[3] * scale_y)
        scale = np.array([scale_x, scale_y] * 2)
        if objects is None:
            boxes, scores = apply_nms(*run_detector([resized, *past], (0, 0, width, height)))
            objects = boxes * scale, scores, []
        boxes, scores, labels = objects
        return Detections(
            boxes, scores, compute_descriptors(resized, boxes / scale), labels
        ), motion


def compute_detection_scale(width: int, height: int) -> float:
    """Return the factor by which a frame of this size is scaled for the network."""
    scale = (DETECTION.input_area_px / (width * height)) ** 0.5
    return min(scale, DETECTION.max_upscale, MAX_INPUT_SIDE_PX / max(width, height))


def resize_for_detection(image: Image) -> Image:
    """Return a copy of `image` at the network's input size."""
    sides = image.shape[1::-1]
    scale = compute_detection_scale(*sides)
    width, height = (STRIDE_PX * max(round(side * scale / STRIDE_PX), 1) for side in sides)
    if scale > 0.7:
        return cv2.resize(image, (width, height))
    # Area averaging is fast only at an integer ratio.
    if sides != (2 * width, 2 * height):
        image = cv2.resize(image, (2 * width, 2 * height))
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def run_detector(planes: Sequence[Image], region: Box) -> tuple[Array, Array]:
    """Return the boxes and scores of the anchors that reach `MIN_ANCHOR_SCORE`, or the best one.

    Args:
        planes: The current image, alone or followed by the previous image and the background.
        region: Where the planes lie in the frame, whose coordinates the boxes are in.
    """
    has_history = len(planes) > 1
    height, width = planes[0].shape[:2]
    channels = np.empty((3, 3, height, width), np.uint8)
    for index in range(3):
        cv2.split(planes[index * has_history], list(channels[index]))
    inputs = {
        "planes": channels.reshape(1, 9, height, width),
        "has_history": np.array([has_history], np.float32),
    }
    (scores,), (boxes,) = load_session(DETECTOR_MODEL_PATH).run(None, inputs)
    is_retained = scores >= min(MIN_ANCHOR_SCORE, scores.max())
    centers, sizes = np.hsplit(boxes[is_retained].astype(float), 2)
    low, high = (np.clip(centers + sign * sizes / 2, 0, (width, height)) for sign in (-1, 1))
    scale = np.divide(region[2:], (width, height))
    boxes = np.hstack([low * scale + region[:2], np.maximum(high - low, 1) * scale])
    return boxes, scores[is_retained]


def apply_nms(boxes: Array, scores: Array) -> tuple[Array, Array]:
    """Return one fused box and one score for each fish, in descending order of score."""
    rows = []
    while scores.max(initial=0) >= DETECTION.min_score:
        box, best = fuse_boxes(boxes, scores, DETECTION.nms_iou)
        rows.append((*box, scores[best]))
        is_distinct = ~is_duplicate(boxes, boxes[best])
        boxes, scores = boxes[is_distinct], scores[is_distinct]
    table = np.reshape(rows, (-1, 5))
    boxes, scores, areas = table[:, :4], table[:, 4], table[:, 2] * table[:, 3]
    # A small box inside a large fish is more often its eye or its fin than another fish.
    is_inside = compute_ioa_batch(boxes[:, None], boxes) > DETECTION.nms_ioa
    scores *= 1 - (scores * is_inside * (areas[:, None] < areas)).max(axis=1, initial=0)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= DETECTION.min_score)]
    return boxes[order], scores[order]


def is_duplicate(first: Array, second: Array) -> Array:
    """Return whether boxes, which broadcast, cover the same fish or a fish and a part of it."""
    iou = compute_iou_batch(first, second)
    is_part = (compute_ioa_batch(first, second) > DETECTION.nms_ioa) & (iou > MIN_PART_IOU)
    return (iou > DETECTION.nms_iou) | is_part
