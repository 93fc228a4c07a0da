"""Keeps the previous frame and a running background, both aligned with the current frame."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from finwake.stages.core.parameters import DETECTION
from finwake.stages.core.transforms import IDENTITY_TRANSFORM, to_affine_matrix
from finwake.stages.core.types import Array, Image, SimilarityTransform
from finwake.stages.motion.camera_motion import estimate_camera_motion

THUMBNAIL_SCALE = 4
MOVING_CAMERA_RATE = 0.3  # parallax outdates a background, so a moving camera replaces it sooner
MOVING_CAMERA_PX = 1.0
SCENE_CHANGE_LEVELS = 30  # a larger median difference is a cut or a failed alignment


@dataclass(slots=True)
class FrameHistory:
    """The frames may be any distance apart, so a live run can skip as many as it needs to."""

    time_s: float = 0.0
    image: np.ndarray | None = None
    background: np.ndarray | None = None
    frame_count: int = 0  # in the background

    def add_image(
        self, image: Image, time_s: float
    ) -> tuple[list[Image], SimilarityTransform | None]:
        """Add `image`, which the caller must not change afterwards.

        Returns:
            The previous frame and the background, which is an empty list if there is no history;
            and the camera's motion since the previous frame, if the scenery shows it.
        """
        previous, background, elapsed_s = self.image, self.background, time_s - self.time_s
        self.image, self.time_s = image, time_s
        if previous is None or background is None or previous.shape != image.shape:
            return self._reset(image), None
        motion = estimate_camera_motion(_shrink(previous), _shrink(image), THUMBNAIL_SCALE)
        rate = 1 - math.exp(-elapsed_s / DETECTION.background_time_s)
        if motion and motion != IDENTITY_TRANSFORM:
            previous, background = (_align(past, motion, image) for past in (previous, background))
            if np.hypot(*motion[2:]) > MOVING_CAMERA_PX:
                rate = max(rate, MOVING_CAMERA_RATE)
        if np.median(cv2.absdiff(previous[::8, ::8], image[::8, ::8])) > SCENE_CHANGE_LEVELS:
            return self._reset(image), None
        history = [previous, cv2.convertScaleAbs(background)]
        self.frame_count += 1
        self.background = cv2.accumulateWeighted(image, background, max(rate, 1 / self.frame_count))
        return history, motion

    def _reset(self, image: Image) -> list[Image]:
        self.background, self.frame_count = image.astype(np.float32), 1
        return []


def _shrink(image: Image) -> Array:
    gray, scale = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 1 / THUMBNAIL_SCALE
    return cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _align(past: Array, motion: SimilarityTransform, image: Image) -> Array:
    """Warp `past` onto `image`, which fills the area that has just come into view."""
    return cv2.warpAffine(
        past,
        to_affine_matrix(motion),
        image.shape[1::-1],
        dst=image.astype(past.dtype),
        borderMode=cv2.BORDER_TRANSPARENT,
    )
