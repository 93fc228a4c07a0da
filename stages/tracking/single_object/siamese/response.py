"""Runs the Siamese network on search regions, and samples features from its output."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from finwake.stages.core.image_ops import INVERSE_LINEAR, compute_crop_transform
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.models.inference import run_siamese_network
from finwake.stages.models.preprocessing import (
    CROP_SIZE_PX,
    GRID_SIZE,
    TEMPLATE_GRID_SIZE,
    build_input_tensor,
    to_crop_coordinates,
)

TARGET_RADIUS = 0.32  # in box sides from the center; the pixels within it are mostly target
NOISE_LEVELS = 2.0  # added to a frame difference, so that a ratio of two ignores noise


class NetworkInput(NamedTuple):
    region: Box
    crop: Image
    previous_crop: Image
    template: Array


class NetworkResponse(NamedTuple):
    """The network's output for one search region, with cells in row-major order."""

    region: Box
    crop: Image
    previous_crop: Image
    outputs: Array
    embeddings: Array

    def get_center_slices(self, box: Box) -> tuple[slice, slice]:
        """Return the rows and columns of the crop that are mostly target, for a target in `box`."""
        x, y, width, height = to_crop_coordinates(box, self.region)
        left = int(min(max(x + (0.5 - TARGET_RADIUS) * width, 0), CROP_SIZE_PX - 1))
        top = int(min(max(y + (0.5 - TARGET_RADIUS) * height, 0), CROP_SIZE_PX - 1))
        right, bottom = left + int(2 * TARGET_RADIUS * width), top + int(2 * TARGET_RADIUS * height)
        return slice(top, bottom + 1), slice(left, right + 1)

    def measure_motion(self, box: Box) -> float | None:
        """Return the frame difference in `box`, in gray levels, or None with no previous frame."""
        slices = self.get_center_slices(box)
        difference = sum(cv2.mean(cv2.absdiff(self.crop[slices], self.previous_crop[slices]))[:3])
        return difference / 3 + NOISE_LEVELS if difference else None

    def sample_template(self, box: Box) -> Array:
        """Return the embeddings at a grid of points over `box`."""
        size = (TEMPLATE_GRID_SIZE, TEMPLATE_GRID_SIZE)
        points = cv2.warpAffine(
            self.embeddings.reshape(GRID_SIZE, GRID_SIZE, -1),
            compute_crop_transform(to_crop_coordinates(box, self.region, GRID_SIZE), *size),
            size,
            flags=INVERSE_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return points.reshape(TEMPLATE_GRID_SIZE**2, -1)


def compute_responses(inputs: Sequence[NetworkInput]) -> list[NetworkResponse]:
    """Run the network on all inputs in one batch."""
    if not inputs:
        return []
    regions, crops, previous_crops, templates = zip(*inputs, strict=True)
    tensors = np.array([*map(build_input_tensor, crops, previous_crops, strict=True)])
    return [
        *map(
            NetworkResponse,
            regions,
            crops,
            previous_crops,
            *run_siamese_network(tensors, np.array(templates)),
            strict=True,
        )
    ]
