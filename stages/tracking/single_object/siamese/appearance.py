"""A target's appearance: its templates, its re-identification gallery and its online classifier."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from finwake.stages.core.boxes import compute_center
from finwake.stages.core.parameters import SIAMESE
from finwake.stages.core.types import Array, Box
from finwake.stages.models.postprocessing import CELL_CENTERS
from finwake.stages.models.preprocessing import (
    EMBEDDING_SIZE,
    GRID_SIZE,
    STRIDE_PX,
    TEMPLATE_GRID_SIZE,
    to_crop_coordinates,
)
from finwake.stages.tracking.single_object.elm import HiddenLayer
from finwake.stages.tracking.single_object.siamese.response import TARGET_RADIUS, NetworkResponse

GALLERY_SIZE = 32
# The differences between two descriptors that each count as a distance of 1.
EMBEDDING_UNIT, LOG_BRIGHTNESS_UNIT, CHROMA_UNIT = 0.45, 0.7, 0.15
BRIGHTNESS_OFFSET = 25  # in gray levels; damps the noise of a dark target's chroma
CENTER_POINTS = np.outer(*[np.isin(range(TEMPLATE_GRID_SIZE), (1, 2))] * 2).ravel().astype("f4")

NODE_COUNT, INPUT_GAIN, RIDGE = 64, 1.2, 0.5
FORGETTING_FACTOR = 0.95  # per update
BACKGROUND_RADIUS = 0.6  # in box sides from the center; cells beyond it are negatives
MIN_TARGET_RADIUS_CELLS = 0.72  # so that at least one cell is positive
POSITIVE_WEIGHT = 4.0  # balances the few positive cells
# The embeddings ignore absolute color, so the classifier adds brightness and two opponent channels.
OPPONENT_TRANSFORM = np.array([[0.3, 0.3, 0.3], [2, -1, -1], [0, -1.7, 1.7]], np.float32).T / 160


@dataclass(slots=True)
class AppearanceModel:
    """Identifies a target. Its arrays are never modified in place, so messages can share them."""

    template: np.ndarray  # the points of the first box, then a running mean of later boxes
    gallery: np.ndarray  # descriptors, starting with that of the first box
    classifier_weights: np.ndarray
    mean_color: np.ndarray  # of the first search region
    running_means: np.ndarray  # width, height, score and motion
    size_correction: np.ndarray  # the first box's size over the network's, as users' boxes differ

    @property
    def mean_size(self) -> tuple[float, float]:
        return float(self.running_means[0]), float(self.running_means[1])

    @property
    def mean_score(self) -> float:
        return float(self.running_means[2])

    @property
    def mean_motion(self) -> float:
        return float(self.running_means[3])

    def compute_gallery_distance(self, descriptor: Array) -> float:
        """Return the squared distance from `descriptor` to the nearest gallery entry."""
        return float(_compute_distances(self.gallery, descriptor).min())

    def add_sample(self, response: NetworkResponse, box: Box, score: float) -> None:
        """Update the recent template, the running means and the gallery."""
        first, recent = self.template.reshape(2, -1, EMBEDDING_SIZE)
        recent = recent + SIAMESE.template_rate * (response.sample_template(box) - recent)
        self.template = np.concatenate([first, recent])
        motion = response.measure_motion(box) or self.mean_motion
        change = np.array([*box[2:], score, motion], np.float32) - self.running_means
        self.running_means = self.running_means + SIAMESE.running_mean_rate * change
        descriptor, gallery = extract_descriptor(response, box), self.gallery
        if len(gallery) == GALLERY_SIZE:
            gallery = np.delete(
                gallery, 1 + _compute_distances(gallery[1:], descriptor).argmin(), 0
            )
        self.gallery = np.concatenate([gallery, descriptor[None]])


def extract_descriptor(response: NetworkResponse, box: Box) -> Array:
    """Return the embedding and the color of the center of `box`, for re-identification."""
    embedding = CENTER_POINTS @ response.sample_template(box)
    blue, green, red, _ = cv2.mean(response.crop[response.get_center_slices(box)])
    brightness = (blue + green + red) / 3 + BRIGHTNESS_OFFSET
    color = (
        math.log(brightness) / LOG_BRIGHTNESS_UNIT,
        (red - green) / brightness / CHROMA_UNIT,
        (blue - green) / brightness / CHROMA_UNIT,
    )
    norm = math.sqrt(embedding @ embedding) + 1e-6
    return np.concatenate([embedding / (norm * EMBEDDING_UNIT), color], dtype=np.float32)


def _compute_distances(gallery: Array, descriptor: Array) -> Array:
    differences = gallery - descriptor
    return (differences * differences).sum(axis=1)


class TargetClassifier:
    """The hidden layer of the OS-ELM that separates a target's cells from all other cells."""

    def __init__(self, seed: int) -> None:
        self._hidden_layer = HiddenLayer(EMBEDDING_SIZE + 3, NODE_COUNT, INPUT_GAIN, seed)

    def compute_activations(
        self, response: NetworkResponse, mean_color: Array, cells: Array | slice = slice(None)
    ) -> Array:
        samples = cv2.resize(response.crop, (2 * GRID_SIZE, 2 * GRID_SIZE))
        colors = cv2.resize(samples, (GRID_SIZE, GRID_SIZE)).reshape(-1, 4)[cells, :3]
        features = [response.embeddings[cells], (colors - mean_color) @ OPPONENT_TRANSFORM]
        return self._hidden_layer(np.concatenate(features, axis=1))

    def sample_cells(
        self, response: NetworkResponse, mean_color: Array, box: Box
    ) -> tuple[Array, Array, Array]:
        """Return every cell's activations, label and weight, for a target in `box`."""
        cell_box = to_crop_coordinates(box, response.region, GRID_SIZE)
        sides = np.maximum(cell_box[2:], MIN_TARGET_RADIUS_CELLS / TARGET_RADIUS)
        distances = np.hypot(*((CELL_CENTERS / STRIDE_PX - compute_center(cell_box)) / sides).T)
        labels = distances < TARGET_RADIUS
        weights = POSITIVE_WEIGHT * labels + (distances > BACKGROUND_RADIUS)
        return self.compute_activations(response, mean_color), labels, weights
