"""The ByteTrack baseline, from Roboflow's `trackers`, on the detections that Finwake uses.

That package installs a second OpenCV, so it needs an environment of its own.
"""

from collections import defaultdict

import numpy as np
import supervision
from trackers import ByteTrackTracker

from benchmarks.common.discovery import BoxesByFrame, Frames
from finwake.stages.core.parameters import DETECTION
from finwake.stages.core.types import Detections, FrameInfo
from finwake.stages.detection.detector import Detector, resize_for_detection

THRESHOLDS = (0.3, 0.4, 0.5, 0.6)


def run_bytetrack(frames: Frames) -> list[BoxesByFrame]:
    """Return the result for each of `THRESHOLDS`, interpolated between the detections."""
    detector, detections, next_time_s = Detector(), {}, 0.0
    for index, (time_s, image) in enumerate(frames):
        if time_s >= next_time_s:
            frame = FrameInfo(index, index, time_s, *image.shape[1::-1])
            detections[index] = detector.detect_fish(resize_for_detection(image), frame)[0]
            next_time_s = time_s + DETECTION.interval_s
    return [_associate_detections(detections, threshold) for threshold in THRESHOLDS]


def _associate_detections(detections: dict[int, Detections], threshold: float) -> BoxesByFrame:
    tracker = ByteTrackTracker(
        frame_rate=1 / DETECTION.interval_s,
        track_activation_threshold=threshold,
        high_conf_det_threshold=threshold,
    )
    tracks = defaultdict(dict)
    for index, (boxes, scores) in ((i, (d.boxes, d.scores)) for i, d in detections.items()):
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        result = tracker.update(supervision.Detections(corners, confidence=scores))
        for (left, top, right, bottom), key in zip(result.xyxy, result.tracker_id, strict=True):
            if key >= 0:
                tracks[int(key)][index] = left, top, right - left, bottom - top
    boxes_by_frame: BoxesByFrame = defaultdict(dict)
    for key, track in tracks.items():
        columns = np.transpose([*track.values()])
        for index in range(min(track), max(track) + 1):
            boxes_by_frame[index][key] = tuple(np.interp(index, [*track], c) for c in columns)
    return dict(boxes_by_frame)
