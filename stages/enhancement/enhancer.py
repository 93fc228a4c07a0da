"""Enhances image regions for tracking, and whole images and videos for display."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import cv2
import numpy as np

from finwake.stages.core.image_ops import create_thumbnail
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.enhancement.denoising import denoise_luminance
from finwake.stages.enhancement.filters import (
    apply_homomorphic_filter,
    compute_color_matrix,
    compute_illumination_gains,
)

FULL_REGION: Box = (0.0, 0.0, 1.0, 1.0)


def enhance_image(
    image: Image, gains: Array | None, region: Box = FULL_REGION, denoise: bool = True
) -> Image:
    """Filter and denoise the luminance, keeping the chroma (Nian et al., section 4.1).

    Args:
        gains: The illumination gain map of the full frame, or None to skip that filter.
        region: The position of `image` in the full frame, as fractions of its dimensions.
    """
    luminance, *chroma = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb))
    levels = (
        luminance.astype(np.float32)
        if gains is None
        else apply_homomorphic_filter(luminance, gains, region)
    )
    levels = denoise_luminance(levels) if denoise else levels
    rounded = cv2.convertScaleAbs(np.maximum(levels, 0))
    return cv2.cvtColor(cv2.merge([rounded, *chroma]), cv2.COLOR_YCrCb2BGR)


COLOR_TIME_CONSTANT_S = 0.5  # of the color correction; shorter flickers as fish pass
COLOR_SAMPLE_SIZE = (128, 72)  # of the copy from which the colors are measured
THREAD_COUNT = 2
MMAP_THRESHOLD_BYTES = 31 * 2**20  # just under the maximum of glibc's dynamic mmap threshold
CAPTIONS = ("(a) original", "(b) wavelet", "(c) homomorphic", "(d) enhanced")


def _enhance_luminance(image: Image) -> Image:
    return enhance_image(image, compute_illumination_gains(create_thumbnail(image)[0]))


class VideoEnhancer:
    """Enhances one photograph, or the frames of one video in order, for display."""

    def __init__(self, restore_color: bool = True) -> None:
        self._should_restore_color = restore_color
        self._previous_correction: tuple[float, Array] | None = None
        # Freeing a large block raises glibc's mmap threshold, so that frame arrays are reused.
        # Otherwise page faults take a fifth of the time.
        np.empty(MMAP_THRESHOLD_BYTES, np.uint8)

    def enhance_frame(self, image: Image, time_s: float = 0.0) -> Image:
        return self._correct_color(_enhance_luminance(image), time_s)

    def enhance_frames(
        self, frames: Iterable[tuple[float, Image]]
    ) -> Iterator[tuple[float, Image]]:
        """Enhance (time, image) pairs, running the stateless luminance step in threads."""
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            jobs = ((time_s, pool.submit(_enhance_luminance, image)) for time_s, image in frames)
            pending = deque(islice(jobs, THREAD_COUNT + 1))
            while pending:
                time_s, job = pending.popleft()
                pending.extend(islice(jobs, 1))
                yield time_s, self._correct_color(job.result(), time_s)

    def _correct_color(self, image: Image, time_s: float) -> Image:
        if not self._should_restore_color:
            return image
        matrix = compute_color_matrix(cv2.resize(image, COLOR_SAMPLE_SIZE))
        if self._previous_correction:
            previous_time_s, previous_matrix = self._previous_correction
            matrix += (previous_matrix - matrix) * math.exp(
                (previous_time_s - time_s) / COLOR_TIME_CONSTANT_S
            )
        self._previous_correction = time_s, matrix
        return cv2.transform(image, matrix)

    def render_panels(self, image: Image, time_s: float = 0.0) -> Image:
        """Return figure 8 of Nian et al.: the image, each filter alone, and the full result."""
        filtered = enhance_image(
            image, compute_illumination_gains(create_thumbnail(image)[0]), denoise=False
        )
        panels = [
            image.copy(),
            enhance_image(image, None),
            filtered,
            self.enhance_frame(image, time_s),
        ]
        font_scale = max(min(image.shape[:2]) / 600, 0.4)
        for panel, caption in zip(panels, CAPTIONS, strict=True):
            corner = round(12 * font_scale), round(32 * font_scale)
            # a shadow, for bright backgrounds
            for shift, level in ((math.ceil(font_scale), 0), (0, 255)):
                origin = corner[0] + shift, corner[1] + shift
                cv2.putText(panel, caption, origin, 0, font_scale, (level,) * 3, 1, cv2.LINE_AA)
        return np.vstack([np.hstack(panels[:2]), np.hstack(panels[2:])])
