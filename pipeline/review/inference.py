"""Runs the detector and the tracker on demand, to add or fix a fish."""

import numpy as np

from finwake.pipeline.api import Tracker
from finwake.pipeline.storage.corrections import AnnotatedBox
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.video_lookup import iter_dive_images
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.parameters import DETECTION
from finwake.stages.core.types import Array, Box, FrameInfo
from finwake.stages.detection.detector import Detector, is_duplicate, resize_for_detection
from finwake.stages.detection.point_prompt import detect_at_point
from finwake.stages.video.multi_file import MultiFileVideoReader

MAX_LOST_AGE_S = 2.0  # a longer time re-detects a hidden fish more often, and a wrong one too
HISTORY_LENGTH = 6  # earlier frames, from which the detector takes motion and the background
MAX_CANDIDATE_COUNT = 20


def detect_boxes(
    dive: DiveDatabase, video: MultiFileVideoReader, frame_index: int, fps: float
) -> Array:
    """Return every box that the detector gives in a frame, by descending score."""
    detector, step = Detector(), max(round(DETECTION.interval_s * fps), 1)
    first_index = max(frame_index - HISTORY_LENGTH * step, 0)
    for frame, _, image in iter_dive_images(dive, video, first_index, frame_index):
        if frame.frame_index == frame_index:
            info = FrameInfo(frame_index, frame_index, frame.time_s, *image.shape[1::-1])
            return detector.detect_fish(resize_for_detection(image), info)[0].boxes
        if (frame_index - frame.frame_index) % step == 0:
            detector.history.add_image(resize_for_detection(image), frame.time_s)
    raise FinwakeError(f"the video has no frame {frame_index}")


def select_candidates(detections: Array, track_boxes: list[Box]) -> list[Box]:
    """Return the best `detections` that duplicate none of `track_boxes`."""
    is_tracked = is_duplicate(detections[:, None], np.reshape(track_boxes, (1, -1, 4))).any(axis=1)
    return detections[~is_tracked][:MAX_CANDIDATE_COUNT].round(2).tolist()


def detect_clicked_box(
    dive: DiveDatabase, video: MultiFileVideoReader, frame_index: int, point: tuple[float, float]
) -> Box:
    for _, _, image in iter_dive_images(dive, video, frame_index, frame_index):
        return detect_at_point(image, *point)
    raise FinwakeError(f"the video has no frame {frame_index}")


def retrack_box(
    dive: DiveDatabase, video: MultiFileVideoReader, frame_index: int, box: Box, duration_s: float
) -> list[AnnotatedBox]:
    """Track `box` from its frame for `duration_s`, or until the fish is lost."""
    config = dive.get_metadata().config
    tracker = Tracker(config.method, config.seed, gallery=config.gallery)
    boxes: list[AnnotatedBox] = []
    start_s = last_seen_s = 0.0
    for frame, _, image in iter_dive_images(dive, video, frame_index):
        if not boxes:
            start_s = last_seen_s = frame.time_s
        elif frame.time_s > min(start_s + duration_s, last_seen_s + MAX_LOST_AGE_S):
            break
        for row in tracker.follow(image, [] if boxes else [box], frame.time_s):
            boxes.append(AnnotatedBox(frame.frame_index, row.box, row.status, row.confidence))
            last_seen_s = frame.time_s if row.status == "seen" else last_seen_s
    if not boxes:
        raise FinwakeError(f"the video has no frame {frame_index}")
    return boxes
