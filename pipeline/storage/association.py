"""Relates the boxes tracked from a reviewer's drawing to the tracks that a dive already has."""

from collections.abc import Callable
from itertools import groupby
from statistics import median
from typing import NamedTuple

from finwake.pipeline.storage.corrections import AnnotatedBox
from finwake.pipeline.utils.value_ranges import MAX_FRAME_INDEX
from finwake.stages.core.boxes import compute_iou
from finwake.stages.core.types import Box

MATCH_IOU = 0.3  # a drawn box and a detected box of one fish differ in size, so this is low
DUPLICATE_IOU = 0.5  # from this up, two boxes in one frame are taken to be on one fish
HANDOVER_S = 0.2  # a new track that duplicates the drawing for this duration is on the same fish
MAX_CROSSING_S = 1.0  # a longer overlap is a duplicate; a higher value keeps more duplicates


class TrackOverlap(NamedTuple):
    """How one track relates to the drawing. A frame of `MAX_FRAME_INDEX` means never."""

    first_frame: int  # the first in which both are seen
    track_id: int
    is_same_fish: bool  # they match from `first_frame` on, so were never seen as two fish
    duplication_frame: int  # from here the drawing would count the track's fish twice
    divergence_frame: int  # from here they no longer match


class _Sample(NamedTuple):
    frame: int
    time_s: float
    iou: float


def compute_overlaps(
    boxes: list[AnnotatedBox], tracks: dict[int, dict[int, Box]], times_s: dict[int, float]
) -> list[TrackOverlap]:
    """Return the tracks that `boxes` match in any frame, sorted by `first_frame`.

    `tracks` has the seen boxes by track id and frame, and `times_s` has each frame's time.
    """
    drawn_boxes = {drawn.frame: drawn.box for drawn in boxes if drawn.status == "seen"}
    overlaps = []
    for track_id, track_boxes in tracks.items():
        samples = [
            _Sample(frame, times_s[frame], compute_iou(drawn_boxes[frame], track_boxes[frame]))
            for frame in sorted(track_boxes.keys() & drawn_boxes.keys() & times_s.keys())
        ]
        if any(sample.iou >= MATCH_IOU for sample in samples):
            overlaps.append(_classify_track(track_id, samples, boxes[0].frame, max(drawn_boxes)))
    return sorted(overlaps)


def _classify_track(
    track_id: int, samples: list[_Sample], drawn_frame: int, last_frame: int
) -> TrackOverlap:
    first = samples[0]
    handover_iou, initial_iou = (
        median(sample.iou for sample in samples if sample.time_s - first.time_s <= duration_s)
        for duration_s in (HANDOVER_S, MAX_CROSSING_S)
    )
    if first.frame == drawn_frame:  # the reviewer saw this track's box, and drew another
        is_same_fish = min(first.iou, initial_iou) >= DUPLICATE_IOU
    else:  # a first IoU of 0 is a neighbor that the drawing's tracker then switched to
        is_same_fish = first.iou > 0 and (initial_iou >= MATCH_IOU or handover_iou >= DUPLICATE_IOU)
    duplication_frame = _find_sustained_run(samples, last_frame, lambda iou: iou >= DUPLICATE_IOU)
    return TrackOverlap(
        first.frame,
        track_id,
        is_same_fish,
        duplication_frame=first.frame if is_same_fish else duplication_frame,
        divergence_frame=_find_sustained_run(samples, last_frame, lambda iou: iou < MATCH_IOU),
    )


def _find_sustained_run(
    samples: list[_Sample], last_frame: int, predicate: Callable[[float], bool]
) -> int:
    """Return where `predicate` starts to hold for `MAX_CROSSING_S`, or up to `last_frame`."""
    for is_match, group in groupby(samples, lambda sample: predicate(sample.iou)):
        run = list(group)
        is_sustained = run[-1].time_s - run[0].time_s >= MAX_CROSSING_S
        if is_match and (is_sustained or run[-1].frame == last_frame):
            return run[0].frame
    return MAX_FRAME_INDEX
