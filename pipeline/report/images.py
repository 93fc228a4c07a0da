"""Builds the report's images as data URLs, and the overlay of a MaxN frame."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from finwake.pipeline.analysis.tables import DiveTables
from finwake.pipeline.rendering.crops import TrackBoxes, crop_box, extract_track_crop
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.video_lookup import iter_dive_images
from finwake.stages.core.boxes import compute_iou_batch
from finwake.stages.core.image_ops import encode_jpeg
from finwake.stages.core.types import Array, Box, Image
from finwake.stages.video.multi_file import MultiFileVideoReader

MAX_IMAGE_SIZE_PX = 800  # the longer side
LABEL_HEIGHT_RATIO = 1 / 22  # of the frame's longer side
DIGIT_WIDTH_RATIO = 0.55  # of the label's height
MAX_LABEL_OFFSET = 4  # in label sizes from the box


@dataclass(frozen=True)
class PeakImage:
    """A MaxN frame. The page draws the overlay as SVG, so that its text is in any script."""

    frame_url: str
    crop_url: str  # of the largest fish, or "" if none has a box
    boxes: list[Box]
    labels: list[tuple[str, Box]]


def extract_peak_image(
    dive: DiveDatabase, video: MultiFileVideoReader, frame_index: int, boxes: pd.DataFrame
) -> PeakImage | None:
    """Return the frame with the rows of `boxes` numbered from 1, or None if it does not decode."""
    coordinates = boxes.sort_values("x")[list("xywh")].to_numpy()
    for _, _, image in iter_dive_images(dive, video, frame_index, frame_index):
        largest = max(coordinates.tolist(), key=lambda box: box[2] * box[3], default=None)
        return PeakImage(
            frame_url=_encode_data_url(image),
            crop_url=_encode_data_url(crop_box(image, largest)) if largest else "",
            boxes=coordinates.tolist(),
            labels=place_labels(coordinates, image.shape[1::-1]),
        )
    return None


def place_labels(boxes: Array, frame_size: Sequence[int]) -> list[tuple[str, Box]]:
    """Number `boxes` with labels that lie inside the frame and do not intersect each other.

    A label with no free position near its box is omitted.
    """
    height = LABEL_HEIGHT_RATIO * max(frame_size)
    steps = range(-MAX_LABEL_OFFSET, MAX_LABEL_OFFSET + 1)
    offsets = np.array(sorted(product(steps, steps), key=lambda offset: np.hypot(*offset)))
    labels: list[tuple[str, Box]] = []
    for number, (x, y, _, _) in enumerate(boxes, 1):
        size = np.array([height * (DIGIT_WIDTH_RATIO * len(str(number)) + 0.3), height])
        corners = np.clip((x, y - height) + 1.01 * offsets * size, 0, frame_size - size)
        candidates = np.hstack([corners, np.broadcast_to(size, corners.shape)])
        occupied = np.reshape([box for _, box in labels], (1, -1, 4))
        is_free = ~(compute_iou_batch(candidates[:, None], occupied) > 0).any(axis=1)
        if is_free.any():
            labels.append((str(number), tuple(candidates[is_free.argmax()].tolist())))
    return labels


def extract_thumbnails(
    tables: DiveTables, video: MultiFileVideoReader, track_ids: Iterable[int]
) -> dict[int, str]:
    """Return the data URL of one crop for each track, by track ID."""
    rows = tables.visible_boxes[tables.visible_boxes.track_id.isin(track_ids)]
    times_s = tables.frames.time_s.to_numpy()[rows.frame_row]
    boxes, confidences = rows[list("xywh")].to_numpy(), rows.confidence.to_numpy()
    thumbnails = {}
    for track_id, indices in rows.groupby("track_id").indices.items():
        track = TrackBoxes(times_s[indices], boxes[indices], confidences[indices])
        if (crop := extract_track_crop(video, track)) is not None:
            thumbnails[track_id] = _encode_data_url(crop)
    return thumbnails


def _encode_data_url(image: Image) -> str:
    content = base64.b64encode(encode_jpeg(image, MAX_IMAGE_SIZE_PX)).decode()
    return f"data:image/jpeg;base64,{content}"
