"""Converts annotations to a recording's tracks: frame indices, pixels, ids and interpolation."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from finwake.pipeline.formats.importers.annotations import (
    TIME_TOLERANCE_S,
    Annotation,
    AnnotationSet,
)
from finwake.pipeline.storage.imported_tracks import ImportedBox, ImportedTrack
from finwake.pipeline.storage.metadata import VideoFileInfo
from finwake.pipeline.utils.value_ranges import MAX_FRAME_INDEX
from finwake.stages.core.boxes import compute_iou_batch
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array, Box
from finwake.stages.tracking.multi_object.association import assign_greedily
from finwake.stages.video.images import list_images

MIN_LINK_IOU = 0.3  # between boxes with no id, in consecutive annotated frames
MAX_LINK_GAP_S = 1.0  # also the longest gap across which an id continues into the next file
MAX_SAMPLING_RATIO = 0.9  # a higher ratio of sample rate to video rate is the video's own rate
# Frame numbers that reach this fraction of the video are too high for any usual lower rate.
MIN_FULL_RATE_COVERAGE = 0.6
MAX_BOX_COUNT = 10_000_000  # after interpolation


class PlacedTracks(NamedTuple):
    frames: Array  # the sorted indices of the frames that the annotator saw
    tracks: dict[int, ImportedTrack]
    renumbered_count: int  # of tracks whose own id was invalid or in use


def place_annotations(
    sets: Sequence[AnnotationSet | None], files: Sequence[VideoFileInfo], times_s: Array
) -> PlacedTracks:
    """Return the tracks of one recording.

    Args:
        sets: The annotations of each of `files`, or None for a file that has none.
        files: The recording's video files.
        times_s: The time of each frame of the recording.

    Raises:
        FinwakeError: An annotation lies outside the video, or its frame rate is unknown.
    """
    starts = [*np.searchsorted(times_s, [file.start_s - TIME_TOLERANCE_S for file in files])]
    is_sampled = np.ones(len(times_s), bool)
    groups: list[list[Annotation]] = []
    for source, file, start, stop in zip(sets, files, starts, [*starts[1:], None], strict=True):
        if source:
            locator = _FrameLocator(source, file, times_s[start:] - file.start_s)
            is_sampled[start:stop] = locator.compute_sample_mask()[: len(times_s[start:stop])]
            annotations = [
                replace(
                    a,
                    frame=int(start) + locator.locate_frame(a),
                    box=_scale_box(a, source, file, files[0]),
                )
                for a in source.annotations
            ]
            _check_coordinates(annotations, files[0])
            annotations.sort(key=lambda annotation: annotation.frame)
            is_sampled[[annotation.frame for annotation in annotations]] = True
            groups += _group_by_id([a for a in annotations if a.track_id is not None])
            groups += _link_boxes([a for a in annotations if a.track_id is None], times_s)
    box_count = sum(
        b.frame - a.frame for group in groups for a, b in pairwise(group) if a.is_interpolated
    )
    if box_count > MAX_BOX_COUNT:
        raise FinwakeError(
            f"interpolation gives {box_count} boxes, over the limit of {MAX_BOX_COUNT}"
        )
    by_id, renumbered_count = _assign_ids(groups, times_s)
    tracks = {track_id: _create_track(group, is_sampled) for track_id, group in by_id.items()}
    return PlacedTracks(np.flatnonzero(is_sampled), tracks, renumbered_count)


class _FrameLocator:
    """Finds the frames of annotations, in `times_s` from the start of one video file."""

    def __init__(self, source: AnnotationSet, file: VideoFileInfo, times_s: Array) -> None:
        self._source, self._times_s = source, times_s
        path = Path(file.path)
        images = list_images(path) if path.is_dir() else []
        self._image_indices = {image.stem: index for index, image in enumerate(images)}
        self._interval_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else 1.0
        self._is_sequence = bool(images)
        last_frame = max((annotation.frame for annotation in source.annotations), default=math.inf)
        is_ambiguous = last_frame < MIN_FULL_RATE_COVERAGE * len(times_s) and not images
        if source.needs_sample_fps and not source.sample_fps and is_ambiguous:
            raise FinwakeError(
                f"{source.format_name} does not state the rate of its frame numbers: pass the"
                " dataset's annotation rate as --annotation-fps (the video has"
                f" {1 / self._interval_s:.6g} FPS)"
            )

    def locate_frame(self, annotation: Annotation) -> int:
        if annotation.image_name in self._image_indices:
            return self._image_indices[annotation.image_name]
        if not annotation.has_frame:
            raise FinwakeError(
                f"{annotation.image_name!r} is neither an image of --video"
                " nor a name that ends in a frame number"
            )
        time_s, frame_count = self._source.get_time_s(annotation), len(self._times_s)
        if time_s is None:
            if annotation.frame >= frame_count:
                raise FinwakeError(
                    f"a box is in frame {annotation.frame}, and the video has {frame_count} frames"
                )
            return annotation.frame
        if time_s > (end_s := self._times_s[-1] + self._interval_s) + TIME_TOLERANCE_S:
            raise FinwakeError(f"a box is at {time_s:.3f} s, and the video lasts {end_s:.3f} s")
        return max(int(self._times_s.searchsorted(time_s + TIME_TOLERANCE_S, "right")) - 1, 0)

    def compute_sample_mask(self) -> Array:
        """Return which frames the annotator saw, so that the others are not counted as empty."""
        fps = self._source.sample_fps
        if not fps or self._is_sequence or fps * self._interval_s > MAX_SAMPLING_RATIO:
            return np.ones(len(self._times_s), bool)
        edges_s = np.append(self._times_s, self._times_s[-1] + self._interval_s) - TIME_TOLERANCE_S
        return np.diff(np.ceil(edges_s * fps)) > 0  # a sample time falls while the frame is shown


def _scale_box(
    annotation: Annotation, source: AnnotationSet, file: VideoFileInfo, first: VideoFileInfo
) -> Box:
    """Return the box in pixels of the first file, at whose size every file is shown."""
    width, height = (1, 1) if source.is_normalized else (file.width, file.height)
    if (width, height) == (first.width, first.height):
        return annotation.box
    scales = [first.width / width, first.height / height] * 2
    x, y, w, h = (round(v * scale, 2) for v, scale in zip(annotation.box, scales, strict=True))
    return x, y, w, h


def _check_coordinates(annotations: list[Annotation], file: VideoFileInfo) -> None:
    for annotation in annotations:
        x, y, width, height = annotation.box
        if x > file.width or y > file.height:
            raise FinwakeError(
                f"the box {x:g},{y:g},{width:g},{height:g} in frame {annotation.frame} is outside"
                f" the {file.width}×{file.height} frame: pass the video that was annotated"
            )


def _group_by_id(annotations: list[Annotation]) -> list[list[Annotation]]:
    """Return the tracks. A second box of one id in one frame belongs to another track."""
    groups: defaultdict[tuple[int | None, int], list[Annotation]] = defaultdict(list)
    for _, frame_annotations in groupby(annotations, lambda annotation: annotation.frame):
        occurrences: Counter[int | None] = Counter()
        for annotation in frame_annotations:
            group = groups[annotation.track_id, 0]
            if occurrences[annotation.track_id] and group[-1].time_s != annotation.time_s:
                group[-1].is_interpolated = annotation.is_interpolated  # keyframes within a frame
                continue
            groups[annotation.track_id, occurrences[annotation.track_id]].append(annotation)
            occurrences[annotation.track_id] += 1
    return list(groups.values())


def _link_boxes(annotations: list[Annotation], times_s: Array) -> list[list[Annotation]]:
    """Return tracks of boxes that have one species and overlap in consecutive frames."""
    groups: list[list[Annotation]] = []
    active: list[list[Annotation]] = []
    for frame, iterator in groupby(annotations, lambda annotation: annotation.frame):
        current, matches = list(iterator), {}
        if active and times_s[frame] - times_s[active[0][-1].frame] <= MAX_LINK_GAP_S:
            previous = [group[-1] for group in active]
            ious = compute_iou_batch(
                np.array([a.box for a in current])[:, None], np.array([a.box for a in previous])
            )
            is_same = np.array([a.species for a in current])[:, None] == [
                a.species for a in previous
            ]
            matches = assign_greedily(np.where(is_same & (ious >= MIN_LINK_IOU), -ious, np.inf))
        active = [active[matches[i]] if i in matches else [] for i in range(len(current))]
        groups += [group for group in active if not group]
        for group, annotation in zip(active, current, strict=True):
            group.append(annotation)
    return groups


def _assign_ids(
    groups: list[list[Annotation]], times_s: Array
) -> tuple[dict[int, list[Annotation]], int]:
    """Return the tracks by unique id, and the number that could not keep their own."""
    by_id: dict[int, list[Annotation]] = {}
    pending = []
    for group in groups:
        first, track_id = group[0], group[0].track_id
        if track_id is None or not 0 <= track_id <= MAX_FRAME_INDEX // 2:
            pending.append(group)
        elif track_id not in by_id:
            by_id[track_id] = group
        elif (last := by_id[track_id][-1]).species == first.species and (
            0 < times_s[first.frame] - times_s[last.frame] <= MAX_LINK_GAP_S
        ):
            by_id[track_id] += group
        else:
            pending.append(group)
    by_id |= zip(count(max(by_id, default=0) + 1), pending, strict=False)
    return by_id, sum(group[0].track_id is not None for group in pending)


def _create_track(group: list[Annotation], is_sampled: Array) -> ImportedTrack:
    votes: defaultdict[str, float] = defaultdict(float)
    for annotation in group:
        if annotation.species:
            votes[annotation.species] += annotation.score
    species = max(votes, key=votes.__getitem__, default="")
    # DIVE takes a track's score from its last row.
    score = next(a.track_score for a in reversed(group) if a.species == species)
    return ImportedTrack(species, score, list(_iter_boxes(group, is_sampled)))


def _iter_boxes(group: list[Annotation], is_sampled: Array) -> Iterator[ImportedBox]:
    for first, last in zip(group, [*group[1:], None], strict=True):
        yield ImportedBox(first.frame, first.box, first.score, first.length)
        if last and first.is_interpolated and last.frame - first.frame > 1:
            boxes = np.linspace(first.box, last.box, last.frame - first.frame + 1).round(2).tolist()
            for frame in range(first.frame + 1, last.frame):
                if is_sampled[frame]:
                    x, y, w, h = boxes[frame - first.frame]
                    yield ImportedBox(frame, (x, y, w, h), first.score, None)
