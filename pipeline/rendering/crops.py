"""Extracts crops of a track from its video, for the report and for review."""

from typing import NamedTuple

import cv2
import numpy as np

from finwake.pipeline.storage.database import TIME_TOLERANCE_S
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.video.multi_file import MultiFileVideoReader

CROP_WIDTH_PX, CROP_HEIGHT_PX = 200, 150
CROP_MARGIN = 1.35  # size of the crop over the size of the box
MIN_CROP_WIDTH_PX = 16  # in the frame
# Fraction of a track's best quality from which a frame may be its crop. More decodes more frames.
MIN_RELATIVE_QUALITY = 0.75


class TrackBoxes(NamedTuple):
    """The visible boxes of one track, in frame order."""

    times_s: Array
    boxes: Array
    confidences: Array


def crop_box(image: Image, box: Box) -> Image:
    """Return the region around `box` at the crop size, black where it leaves the frame."""
    x, y, width, height = box
    aspect_ratio = CROP_WIDTH_PX / CROP_HEIGHT_PX
    region_width = max(CROP_MARGIN * max(width, aspect_ratio * height), MIN_CROP_WIDTH_PX)
    # Sampling at no less than the frame's resolution, and then averaging, avoids aliasing.
    oversampling = min(max(round(region_width / CROP_WIDTH_PX), 1), 8)
    size = oversampling * CROP_WIDTH_PX, oversampling * CROP_HEIGHT_PX
    scale = size[0] / region_width
    offset = np.divide(size, 2) - scale * np.array([x + width / 2, y + height / 2])
    region = cv2.warpAffine(image, np.column_stack([scale * np.eye(2), offset]), size)
    return cv2.resize(region, (CROP_WIDTH_PX, CROP_HEIGHT_PX), interpolation=cv2.INTER_AREA)


def extract_track_crop(video: MultiFileVideoReader, track: TrackBoxes) -> Image | None:
    """Return a crop in which the fish is large and confident, or None if no frame decodes."""
    indices = _select_quality_indices(track)
    times_s = track.times_s[indices]
    for frame in video.iter_frames(times_s[len(indices) // 2], from_keyframe=True):
        position = np.searchsorted(times_s, frame.time_s - TIME_TOLERANCE_S)
        if position == len(indices):
            break
        if times_s[position] <= frame.time_s + TIME_TOLERANCE_S:
            return crop_box(video.convert_frame(frame), tuple(track.boxes[indices[position]]))
    return None


def extract_crop_sequence(
    video: MultiFileVideoReader, track: TrackBoxes, crop_count: int, duration_s: float
) -> list[Image]:
    """Return up to `crop_count` evenly spaced crops from `duration_s` of the track."""
    quality_indices = _select_quality_indices(track)
    center_s = track.times_s[quality_indices[len(quality_indices) // 2]]
    indices = np.flatnonzero(np.abs(track.times_s - center_s) <= duration_s / 2)
    positions = np.linspace(0, len(indices) - 1, min(crop_count, len(indices))).round()
    pending, crops = indices[positions.astype(int)].tolist(), []
    for frame in video.iter_frames(track.times_s[pending[0]] - TIME_TOLERANCE_S):
        if frame.time_s >= track.times_s[pending[0]] - TIME_TOLERANCE_S:
            crops.append(crop_box(video.convert_frame(frame), tuple(track.boxes[pending.pop(0)])))
            if not pending:
                break
    return crops


def _select_quality_indices(track: TrackBoxes) -> Array:
    areas = track.boxes[:, 2] * track.boxes[:, 3]
    qualities = track.confidences.clip(0) * np.minimum(areas, np.quantile(areas, 0.75))
    return np.flatnonzero(qualities >= MIN_RELATIVE_QUALITY * qualities.max())
