"""A color likelihood, which the paper lacks: HOG alone drifts when a target bends or turns."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from finwake.stages.core.boxes import compute_center, compute_centers
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.tracking.single_object.hog_elm.features import (
    CONTEXT_RATIO,
    WINDOW_PX,
)

COLOR_WEIGHT = 0.8  # added to the score of a box with only target colors; 0 in the paper
COLOR_UPDATE_RATE = 0.1  # fraction of the histograms that each update replaces
TARGET_SIZE_PX = round(WINDOW_PX / CONTEXT_RATIO)  # of the target in a scan's crop
FILTER_SIZE_PX = (TARGET_SIZE_PX - 1) | 1  # of the box filter; odd, so that it is centered
TARGET_RADIUS = 0.4  # in box sizes: the region that is assumed to be target
CHANNELS, BINS, RANGES = [0, 1, 2], [16] * 3, [0, 256] * 3


@dataclass(frozen=True, slots=True)
class ColorLikelihood:
    """The crop of one sliding-window search, and the map from frame to crop coordinates."""

    crop: np.ndarray
    scale: np.ndarray
    origin: np.ndarray

    @classmethod
    def from_crop(cls, crop: Image, box: Box) -> Self:
        scale = np.divide(TARGET_SIZE_PX, box[2:])
        return cls(crop, scale, np.subtract(crop.shape[1::-1], 1) / 2 - scale * compute_center(box))

    def compute_histograms(self, box: Box) -> Array:
        """Return the histograms of the target in `box` and of its surroundings."""
        x, y = self.origin + self.scale * compute_center(box)
        rows, columns = (np.arange(length) for length in self.crop.shape[:2])
        distances = np.maximum(np.abs(rows - y)[:, None], np.abs(columns - x)) / TARGET_SIZE_PX
        masks = (mask.view(np.uint8) for mask in (distances < TARGET_RADIUS, distances > 0.5))
        counts = np.array(
            [cv2.calcHist([self.crop], CHANNELS, mask, BINS, RANGES) for mask in masks]
        )
        return counts / np.maximum(counts.sum(axis=(1, 2, 3), keepdims=True), 1)

    def compute_score_map(self, histograms: Array) -> Array:
        """Return the color score of a box centered on each pixel."""
        target, background = histograms
        table = cv2.Mat(target / (target + background + 1e-4), wrap_channels=False)
        probabilities = cv2.calcBackProject([self.crop], CHANNELS, table, RANGES, 255)
        return (
            COLOR_WEIGHT
            / 255
            * cv2.boxFilter(probabilities, cv2.CV_32F, (FILTER_SIZE_PX, FILTER_SIZE_PX))
        )

    def sample_score_map(self, score_map: Array, boxes: Array) -> Array:
        points = self.origin + self.scale * compute_centers(boxes)
        coordinates = points.astype(np.float32).reshape(1, -1, 2)
        scores = cv2.remap(
            score_map, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return scores.reshape(boxes.shape[:-1])
