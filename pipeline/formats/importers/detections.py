"""Converts a `--detections` file to commands that start tracks."""

import math
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

from finwake.pipeline.formats.importers.annotations import (
    TIME_TOLERANCE_S,
    Annotation,
    AnnotationSet,
)
from finwake.pipeline.formats.importers.reader import read_annotation_file
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import StartTrackCommand
from finwake.stages.workers.commands import ScheduledCommand

MIN_SCORE = 0.25  # Ultralytics' default; a lower value lets more false boxes start tracks
MAX_CONTINUOUS_GAP_S = 0.25  # a file whose ids repeat this often is a tracker's output
MAX_GAP_RATIO = 1.5  # to its median gap; across a longer one, that tracker did not see the fish
NOMINAL_FPS = 30  # for that limit, in a file that has only frame numbers


def read_detections(path: Path) -> list[ScheduledCommand]:
    """Return commands for the boxes, or whole continuous tracks, that reach `MIN_SCORE`.

    Raises:
        FinwakeError: The file is invalid, or does not determine the frames of one video.
    """
    source = read_annotation_file(path)
    has_many_videos = len({annotation.video_name for annotation in source.annotations}) > 1
    has_frames = all(annotation.has_frame for annotation in source.annotations)
    if has_many_videos or not has_frames or (source.needs_sample_fps and not source.sample_fps):
        cause = "covers several videos" if has_many_videos else "lacks frame numbers or their rate"
        raise FinwakeError(f"{path} {cause}: use finwake import")
    tracks = _group_by_id(source)
    all_gaps_s = [gap_s for track in tracks for gap_s in _compute_gaps_s(source, track)]
    # A gap of 0 is one id for two boxes of a frame, so the ids identify nothing.
    if not all_gaps_s or min(all_gaps_s) == 0 or median(all_gaps_s) > MAX_CONTINUOUS_GAP_S:
        annotations = (item for item in source.annotations if item.score >= MIN_SCORE)
        return [_schedule_box(source, annotation) for annotation in annotations]
    commands, max_gap_s = [], MAX_GAP_RATIO * median(all_gaps_s)
    for track in tracks:
        if max(annotation.score for annotation in track) >= MIN_SCORE:
            gaps_s = [*_compute_gaps_s(source, track), math.inf]
            commands += [
                _schedule_box(source, annotation, annotation.track_id, gap_s > max_gap_s)
                for annotation, gap_s in zip(track, gaps_s, strict=True)
            ]
    return sorted(commands, key=lambda command: (command.time_s or 0, command.frame_index))


def _group_by_id(source: AnnotationSet) -> list[list[Annotation]]:
    """Return the file's tracks in time order, or none if any box lacks an id."""
    tracks: defaultdict[int | None, list[Annotation]] = defaultdict(list)
    for annotation in sorted(source.annotations, key=lambda item: _estimate_time_s(source, item)):
        tracks[annotation.track_id].append(annotation)
    return [] if None in tracks else list(tracks.values())


def _estimate_time_s(source: AnnotationSet, annotation: Annotation) -> float:
    time_s = source.get_time_s(annotation)
    return annotation.frame / NOMINAL_FPS if time_s is None else time_s


def _compute_gaps_s(source: AnnotationSet, track: list[Annotation]) -> list[float]:
    times_s = (_estimate_time_s(source, annotation) for annotation in track)
    return [later - earlier for earlier, later in pairwise(times_s)]


def _schedule_box(
    source: AnnotationSet,
    annotation: Annotation,
    source_id: int | None = None,
    is_last: bool = False,
) -> ScheduledCommand:
    score = annotation.score if annotation.track_score is None else annotation.track_score
    command = StartTrackCommand(annotation.box, annotation.species, True, score, source_id, is_last)
    if (time_s := source.get_time_s(annotation)) is None:
        return ScheduledCommand(command, annotation.frame)
    return ScheduledCommand(command, time_s=time_s + TIME_TOLERANCE_S)
