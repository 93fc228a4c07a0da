"""Parses VIAME CSV rows. Their frame numbers count samples, often at less than the video's rate."""

import re
from contextlib import suppress

import numpy as np

from finwake.pipeline.formats.importers.annotations import (
    Annotation,
    AnnotationSet,
    create_box_from_corners,
    get_file_stem,
)
from finwake.pipeline.formats.importers.table import DetectionTable, check_pixel_units
from finwake.pipeline.utils.time_format import parse_clock_time
from finwake.stages.core.errors import FinwakeError

FORMAT_NAME = "VIAME CSV"
COLUMNS = {0: "id", 2: "frame", 3: "left", 4: "top", 5: "right", 6: "bottom"}
LAYOUT = "VIAME CSV's id,time,frame,left,top,right,bottom,confidence,length, in pixels"
FIXED_FIELD_COUNT = 9  # pairs of species and score follow
MILLISECOND_S = 0.001
# The rates tried for times that are too coarse to identify a frame.
COMMON_FPS = sorted(
    [0.1, 0.2, 0.25, 0.5, 2.5, 7.5, 12.5, *range(1, 11)]
    + [12, 15, 20, 24, 25, 30, 48, 50, 60, 100, 120]
    + [fps / 1.001 for fps in (15, 24, 30, 60, 120)]
)
MAX_TIME_AMBIGUITY_S = 0.01  # between the rates that fit; under one frame at 60 FPS
_HEADER = "detection or track-id"
_FPS = re.compile(r"#.*\bfps\s*[:=]\s*(\d+(?:\.\d+)?)", re.IGNORECASE)
_TIME = re.compile(r"(?:\d+:)+\d+(?:[.,]\d+)?(?:\s*[AP]M)?|\d+[.,]\d*[1-9]\d*", re.IGNORECASE)
_EXACT_TIME = re.compile(r"\d+:\d\d:\d\d[.,]\d{3,}")
_ATTRIBUTE = re.compile(r"\((?:kp|atr|trk-atr|poly|hole|note|[+-]\w+)\)")
_LENGTH_ATTRIBUTE = re.compile(r"\(atr\) length\s+(\d+(?:\.\d*)?)")
_FPS_HINT = "add a first line with the rate of its frame numbers, such as '# metadata,fps: 5'"


def is_viame(table: DetectionTable) -> bool:
    """MOTChallenge has only numbers, and VIAME has a time, an image's name or a species."""
    if any(_HEADER in line.lower() or _FPS.search(line) for line in table.preamble):
        return True
    try:
        for _, fields in table.records:
            if len(fields) >= FIXED_FIELD_COUNT:
                for field in (fields[1], *filter(None, fields[9:10])):
                    table.parse_number(field)
    except ValueError:
        return True
    return False


def parse_viame(table: DetectionTable, sample_fps: float | None) -> AnnotationSet:
    """Parse the rows. `sample_fps`, if given, replaces the rate that the file states or implies."""

    def parse_row(fields: list[str]) -> Annotation:
        if len(fields) <= max(COLUMNS):
            raise ValueError(f"it has {len(fields)} columns, and {FIXED_FIELD_COUNT} are required")
        if (frame := table.parse_integer(fields[2], "frame")) < 0:
            raise ValueError(f"frames count from 0, got {frame}")
        # Attributes such as "(kp) head 1 2" follow the pairs.
        extra_fields = fields[FIXED_FIELD_COUNT:]
        pairs = [field for field in extra_fields if field and not _ATTRIBUTE.match(field)]
        labels = zip(pairs[::2], map(table.parse_number, pairs[1::2]), strict=False)
        species, track_score = max(labels, key=lambda label: label[1], default=("", None))
        score_cell, length_cell, *_ = *fields[7:FIXED_FIELD_COUNT], "", ""
        length = next(filter(None, map(_LENGTH_ATTRIBUTE.fullmatch, extra_fields)), None)
        return Annotation(
            frame=frame,
            image_name="" if _TIME.fullmatch(fields[1]) else get_file_stem(fields[1]),
            box=create_box_from_corners(*map(table.parse_number, fields[3:7])),
            track_id=table.parse_integer(fields[0], "id"),
            species=species,
            score=table.parse_number(score_cell or "1"),
            track_score=track_score,
            length=float(length[1]) if length else table.parse_number(length_cell or "0"),
        )

    table.check_header(COLUMNS, LAYOUT)
    annotations = table.parse_rows(parse_row, FORMAT_NAME)
    check_pixel_units([annotation.box for annotation in annotations], LAYOUT)
    matches = filter(None, map(_FPS.search, table.preamble))
    fps = sample_fps or next(filter(None, (float(match[1]) for match in matches)), None)
    if not fps:
        return AnnotationSet(FORMAT_NAME, annotations, _apply_row_times(table, annotations))
    for annotation, (_, fields) in zip(annotations, table.records, strict=True):
        # With a variable frame rate, a row's own time is more precise than its sample index.
        time_s = parse_clock_time(fields[1]) if _EXACT_TIME.fullmatch(fields[1]) else None
        if time_s and abs(time_s * fps - annotation.frame) <= 0.5:
            annotation.time_s = time_s
    return AnnotationSet(FORMAT_NAME, annotations, fps)


def _apply_row_times(table: DetectionTable, annotations: list[Annotation]) -> float | None:
    """Copy the rows' times to `annotations` if they are exact, or return the rate they imply."""
    timed_rows = [
        (annotation.frame, line_number, fields[1])
        for annotation, (line_number, fields) in zip(annotations, table.records, strict=True)
        if _TIME.fullmatch(fields[1])
    ]
    times_s = [_parse_time(text, line_number) for _, line_number, text in timed_rows]
    if not any(times_s):  # none, or the placeholder of a tool that has no timestamps
        return None
    decimal_count = max(len(text.replace(",", ".").partition(".")[2]) for *_, text in timed_rows)
    resolution_s = max(10.0**-decimal_count, MILLISECOND_S)
    frames, last_frame = [row[0] for row in timed_rows], max(a.frame for a in annotations)
    is_clock = all(":" in text for *_, text in timed_rows)
    if not (is_clock and resolution_s == MILLISECOND_S and len(times_s) == len(annotations)):
        return _infer_fps(frames, times_s, resolution_s, last_frame)
    for annotation, time_s in zip(annotations, times_s, strict=True):
        annotation.time_s = time_s
    with suppress(FinwakeError):  # the times suffice, and the rate only selects the sampled frames
        return _infer_fps(frames, times_s, resolution_s, last_frame)
    return None


def _parse_time(text: str, line_number: int) -> float:
    time_s = parse_clock_time(text) if ":" in text else float(text.replace(",", "."))
    if time_s is None:
        raise FinwakeError(f"line {line_number}: {text} is not a time in a video: {_FPS_HINT}")
    return time_s


def _infer_fps(
    frames: list[int], times_s: list[float], resolution_s: float, last_frame: int
) -> float:
    """The rate that fits every time, which may have been rounded or truncated to `resolution_s`."""
    frame_array, time_array = np.array(frames, float), np.array(times_s)
    candidates = []
    for fps in COMMON_FPS:
        errors = (frame_array / fps - time_array) / resolution_s
        if ((errors > -0.51) & (errors < 0.999)).all():
            candidates.append(fps)
    if not candidates:
        raise FinwakeError(f"its times fit no common frame rate: {_FPS_HINT}")
    lowest, highest = candidates[0], candidates[-1]
    if last_frame / lowest - last_frame / highest > MAX_TIME_AMBIGUITY_S:
        raise FinwakeError(
            f"its times fit frame rates from {lowest:.4g} to {highest:.4g}: {_FPS_HINT}"
        )
    return lowest  # the latest times, so that none precedes its frame
