"""Runs discovery in one thread, with the second pass, and scores boxes and ids against labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from finwake.pipeline.runtime.in_process import InProcessFrameBuffer, dispatch_message
from finwake.pipeline.runtime.topology import TRACKING_STAGES
from finwake.simulators.scene.renderer import Scene
from finwake.stages.core.boxes import compute_iou_batch
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import CapturedFrame, FrameResult
from finwake.stages.core.types import Box, FrameInfo, Image, TrackSummary
from finwake.stages.tracking.multi_object.association import assign_greedily
from finwake.stages.tracking.multi_object.refinement import refine_tracks
from finwake.stages.video.reader import VideoReader

MIN_VISIBLE_FRACTION = 0.3  # of a simulated fish, for it to be labeled
type Frames = Iterable[tuple[float, Image]]
type BoxesByFrame = dict[int, dict[int, Box]]  # then by id


def iter_video_frames(path: Path, step: int = 1) -> Iterator[tuple[float, Image]]:
    with VideoReader(path) as reader:
        for index, frame in enumerate(reader):
            if index % step == 0:
                yield frame.time_s, reader.convert_frame(frame)


@dataclass
class DiscoveryRun:
    config: TrackerConfig = field(default_factory=lambda: TrackerConfig(discover=True))
    results: list[FrameResult] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._frame_buffer = InProcessFrameBuffer()
        self.stages = {
            name: create_stage(self.config, self._frame_buffer)
            for name, create_stage in TRACKING_STAGES.items()
        }

    def add_frame(self, time_s: float, image: Image) -> None:
        index = len(self.results)
        frame = FrameInfo(index, index, time_s, *image.shape[1::-1])
        self._frame_buffer.write_image(frame, image)
        messages = dispatch_message(CapturedFrame(frame, []), self.stages)
        self.results += [message for message in messages if isinstance(message, FrameResult)]

    def get_seen_boxes(self, use_second_pass: bool = True) -> BoxesByFrame:
        """Return the boxes of the rows that a dive would store as `seen`."""
        tracks: dict[int, dict[int, Box]] = defaultdict(dict)
        summaries: dict[int, TrackSummary] = {}
        for result in self.results:
            for record in result.backfilled_records + result.records:
                if record.status == "seen":
                    tracks[record.track_id][record.frame] = record.box
            summaries |= {summary.track_id: summary for summary in result.summaries}
            for key, first_index in result.retractions.items():
                tracks[key] = {i: box for i, box in tracks[key].items() if i < first_index}
        new_ids = refine_tracks(list(summaries.values())) if use_second_pass else {}
        boxes: BoxesByFrame = defaultdict(dict)
        for key, track in tracks.items():
            if (new_id := new_ids.get(key, key)) is not None:
                for index, box in track.items():
                    boxes[index].setdefault(new_id, box)
        return dict(boxes)


def run_discovery(frames: Frames) -> DiscoveryRun:
    run = DiscoveryRun()
    for time_s, image in frames:
        run.add_frame(time_s, image)
    return run


def read_box_labels(path: Path, step: int = 1) -> BoxesByFrame:
    """Read lines that begin `frame,x,y,w,h`, for every `step`th frame. The ids mean nothing."""
    labels: BoxesByFrame = defaultdict(dict)
    for line_index, line in enumerate(path.read_text().splitlines()):
        index, x, y, width, height = map(float, line.split(",")[:5])
        if index % step == 0:
            labels[int(index) // step][line_index] = x, y, width, height
    return dict(labels)


def get_scene_labels(scene: Scene) -> BoxesByFrame:
    return {
        index: {
            key: truth.box
            for key, truth in enumerate(scene.get_ground_truth(index))
            if truth.visible_ratio > MIN_VISIBLE_FRACTION
        }
        for index in range(len(scene))
    }


def match_ids(
    labels: BoxesByFrame, boxes: BoxesByFrame, min_iou: float
) -> Counter[tuple[int, int]]:
    """Return in how many frames each label id is matched, one to one, to each track id."""
    counts: Counter[tuple[int, int]] = Counter()
    for index, expected in labels.items():
        actual = boxes.get(index, {})
        first, second = (np.reshape([*side.values()], (-1, 4)) for side in (expected, actual))
        ious = compute_iou_batch(first[:, None], second)
        matches = assign_greedily(np.where(ious >= min_iou, -ious, np.inf))
        counts.update(([*expected][row], [*actual][column]) for row, column in matches.items())
    return counts


def count_boxes(boxes: BoxesByFrame) -> int:
    return sum(map(len, boxes.values()))


def count_ids(boxes: BoxesByFrame) -> int:
    return len({key for frame_boxes in boxes.values() for key in frame_boxes})


def compute_maxn(boxes: BoxesByFrame) -> int:
    return max(map(len, boxes.values()), default=0)


def compute_idf1(labels: BoxesByFrame, boxes: BoxesByFrame) -> float:
    """Return IDF1 in percent, at an IoU of 0.5."""
    counts = match_ids(labels, boxes, 0.5)
    table = np.zeros(np.max([(0, 0), *counts], axis=0) + 1)
    for pair, count in counts.items():
        table[pair] = count
    matched_count = table[linear_sum_assignment(table, maximize=True)].sum()
    return 200 * float(matched_count) / (count_boxes(labels) + count_boxes(boxes))
