"""Draws boxes, track IDs, traces and captions on an image."""

from collections import deque

import cv2
import numpy as np

from finwake.stages.core.boxes import compute_center
from finwake.stages.core.transforms import to_affine_matrix
from finwake.stages.core.types import Image, SimilarityTransform, TrackRecord

TRACE_FRAME_COUNT = 45
# BGR. Warm colors contrast with blue or green water.
TRACK_COLORS = [(0, 215, 255), (60, 120, 255), (220, 110, 255), (255, 255, 255), (130, 255, 170)]


class TrackAnnotator:
    """Annotates consecutive frames in place. Traces are compensated for camera motion."""

    def __init__(self) -> None:
        self._traces: dict[int, deque[tuple[float, float]]] = {}

    def draw_tracks(
        self, image: Image, records: list[TrackRecord], camera_motion: SimilarityTransform | None
    ) -> None:
        self._extend_traces(records, camera_motion)
        thickness = max(round(min(image.shape[:2]) / 400), 1)
        for record in records:
            color = TRACK_COLORS[(record.track_id - 1) % len(TRACK_COLORS)]
            trace = np.array(self._traces[record.track_id]).round().astype(np.int32)
            cv2.polylines(image, [trace], False, color, thickness, cv2.LINE_AA)
            box = [round(value) for value in record.box]
            is_visible = record.status == "seen"
            cv2.rectangle(image, box, color, 2 * thickness if is_visible else thickness)
            label = f"{record.track_id}{'' if is_visible else '?'} {record.species}".strip()
            font = (cv2.FONT_HERSHEY_SIMPLEX, 0.5 * thickness)
            (width, height), _ = cv2.getTextSize(label, *font, thickness)
            top = max(box[1] - height - 4, 0)
            cv2.rectangle(image, (box[0], top, width + 4, height + 4), color, cv2.FILLED)
            corner = (box[0] + 2, top + height + 1)
            cv2.putText(image, label, corner, *font, (0, 0, 0), thickness, cv2.LINE_AA)

    def _extend_traces(
        self, records: list[TrackRecord], camera_motion: SimilarityTransform | None
    ) -> None:
        previous_traces, self._traces = self._traces, {}
        for record in records:
            points = np.array(previous_traces.get(record.track_id, ())).reshape(-1, 2)
            if camera_motion:
                matrix = to_affine_matrix(camera_motion)
                points = points @ matrix[:, :2].T + matrix[:, 2]
            self._traces[record.track_id] = deque(
                [*points, compute_center(record.box)], TRACE_FRAME_COUNT
            )


def draw_caption(image: Image, phrases: list[str]) -> None:
    """Draw `phrases` along the bottom of `image`, wrapping between phrases."""
    height, width = image.shape[:2]
    thickness = max(round(min(height, width) / 500), 1)
    font = (cv2.FONT_HERSHEY_SIMPLEX, max(min(height, width) / 900, 0.4))
    lines: list[str] = []
    for phrase in phrases:
        extended_line = "   ".join([*lines[-1:], phrase])
        if lines and cv2.getTextSize(extended_line, *font, thickness)[0][0] < 0.97 * width:
            lines[-1] = extended_line
        else:
            lines.append(phrase)
    line_height = round(1.6 * cv2.getTextSize("0", *font, thickness)[0][1])
    for index, line in enumerate(reversed(lines)):
        bottom = height - index * line_height
        image[max(bottom - line_height, 0) : max(bottom, 0)] //= 3
        corner = (line_height // 4, bottom - line_height // 4)
        cv2.putText(image, line, corner, *font, (255, 255, 255), thickness, cv2.LINE_AA)
