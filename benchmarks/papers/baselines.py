"""The baselines of Nian et al., built on OpenCV. Each has `init` and `update`."""

import math

import cv2
import numpy as np

from finwake.stages.core.boxes import clip_box, compute_center
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.tracking.single_object.color_elm.likelihood import LIKELIHOOD_SIGMA
from finwake.stages.tracking.single_object.color_elm.motion import POSITION_SPREAD
from finwake.stages.tracking.single_object.particles import normalize_weights, resample_particles

CHANNELS, BINS, RANGES = [0, 1, 2], [8, 8, 8], [0, 256] * 3


def compute_histogram(image: Image, box: Box) -> Array:
    x, y, width, height = (round(value) for value in clip_box(box, *image.shape[1::-1]))
    if not (region := image[y : y + height, x : x + width]).size:
        return np.zeros(BINS, np.float32)
    return cv2.calcHist([region], CHANNELS, None, BINS, RANGES)


class BackgroundSubtraction:
    """Selects the foreground blob nearest to the last box, by a per-pixel Gaussian mixture."""

    WARM_UP_FRAME_COUNT = 3  # until then, every pixel is foreground
    MAX_AREA_RATIO = 4.0  # the largest ratio between a blob's area and the first box's
    MAX_DISTANCE = 1.5  # the largest distance from the last box, in units of the box's size

    def init(self, image: Image, box: Box) -> None:
        self._background = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
        self._background.apply(image)
        self._box, self._area, self._frame_count = box, box[2] * box[3], 0

    def update(self, image: Image) -> tuple[bool, Box]:
        foreground = cv2.morphologyEx(
            self._background.apply(image), cv2.MORPH_OPEN, np.ones((3, 3))
        )
        foreground = cv2.morphologyEx(foreground, cv2.MORPH_CLOSE, np.ones((7, 7)))
        self._frame_count += 1
        contours, _ = cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        blobs = [
            (distance, box)
            for box in map(cv2.boundingRect, contours)
            if 1 / self.MAX_AREA_RATIO < box[2] * box[3] / self._area < self.MAX_AREA_RATIO
            and (distance := math.dist(compute_center(box), compute_center(self._box)))
            < self.MAX_DISTANCE * self._area**0.5
        ]
        if self._frame_count < self.WARM_UP_FRAME_COUNT or not blobs:
            return False, self._box
        self._box = min(blobs)[1]
        return True, self._box


class MeanShift:
    """Mean shift on the back-projection of the first box's histogram over the image's."""

    TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1)

    def init(self, image: Image, box: Box) -> None:
        image_histogram = compute_histogram(image, (0, 0, *image.shape[1::-1]))
        ratios = 255 * compute_histogram(image, box) / (image_histogram + 1)
        self._ratios, self._box = cv2.Mat(ratios, wrap_channels=False), box

    def update(self, image: Image) -> tuple[bool, Box]:
        likelihoods = cv2.calcBackProject([image], CHANNELS, self._ratios, RANGES, 1)
        _, self._box = cv2.meanShift(likelihoods, self._box, self.TERMINATION_CRITERIA)
        return True, self._box


class ParticleFilter:
    """A random walk of boxes, weighted by the distance from a fixed color histogram."""

    SIZE_DEVIATION = 0.02  # of the log size; the other deviations are those of `colour-elm`

    def __init__(self, particle_count: int, seed: int) -> None:
        self._particle_count, self._rng = particle_count, np.random.default_rng(seed)

    def init(self, image: Image, box: Box) -> None:
        self._reference = compute_histogram(image, box)
        self._states = np.tile([*compute_center(box), *box[2:]], (self._particle_count, 1)).astype(
            float
        )

    def update(self, image: Image) -> tuple[bool, Box]:
        states, noise = self._states, self._rng.standard_normal((self._particle_count, 4))
        states[:, :2] += POSITION_SPREAD * np.sqrt(states[:, 2:3] * states[:, 3:]) * noise[:, :2]
        states[:, 2:] *= np.exp(self.SIZE_DEVIATION * noise[:, 2:])
        boxes = np.hstack([states[:, :2] - states[:, 2:] / 2, states[:, 2:]])
        distances = [
            cv2.compareHist(
                compute_histogram(image, box), self._reference, cv2.HISTCMP_BHATTACHARYYA
            )
            for box in boxes.tolist()
        ]
        weights = normalize_weights(np.exp(-0.5 * np.square(distances) / LIKELIHOOD_SIGMA**2))
        self._states = states[resample_particles(weights, self._particle_count, self._rng.random())]
        return True, tuple(weights @ boxes)
