"""Parses MOTChallenge rows, and refuses detectors' tables that only resemble them."""

from collections.abc import Sequence

import numpy as np

from finwake.pipeline.formats.importers.annotations import DECIMAL_COUNT, Annotation, AnnotationSet
from finwake.pipeline.formats.importers.table import (
    MIN_FIELD_COUNT,
    DetectionTable,
    check_pixel_units,
)
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array, Box

FORMAT_NAME = "MOTChallenge"
COLUMNS = ("frame", "id", "left", "top", "width", "height")
HEADER = ",".join(COLUMNS)
LAYOUT = f"MOTChallenge's {HEADER}, in pixels and with frames from 1"
# Corners are inferred if right - left varies by less than this fraction of what right does.
MAX_SIZE_VARIATION_RATIO = 0.5


def parse_mot(table: DetectionTable, class_names: Sequence[str]) -> AnnotationSet:
    """Parse the rows. `class_names` are the lines of `labels.txt`, for class ids from 1."""

    def parse_box(fields: list[str]) -> Box:
        if len(fields) < MIN_FIELD_COUNT:
            raise ValueError(f"it has {len(fields)} columns, and {MIN_FIELD_COUNT} are required")
        left, top, width, height = map(table.parse_number, fields[2:6])
        return Annotation(box=(left, top, width, height)).box

    def parse_row(fields: list[str]) -> Annotation:
        track_id = table.parse_integer(fields[1], "id")
        if (frame := table.parse_integer(fields[0], "frame")) < 1:
            raise ValueError(f"frames count from 1, got {frame}")
        left, top, width, height = next(box_iterator)
        score_cell, class_cell = [*fields[6:8], "", ""][:2]
        return Annotation(
            frame=frame - 1,
            box=(round(left - 1, DECIMAL_COUNT), round(top - 1, DECIMAL_COUNT), width, height),
            track_id=track_id if track_id >= 0 else None,
            score=table.parse_number(score_cell or "1"),
            species=parse_class(class_cell) if class_names and class_cell else "",
        )

    def parse_class(field: str) -> str:
        if (class_id := table.parse_integer(field, "class")) > len(class_names):
            raise ValueError(f"its class is {class_id}, and the labels file has {len(class_names)}")
        return class_names[class_id - 1] if class_id > 0 else ""

    confirmed_roles = table.check_header(dict(enumerate(COLUMNS)), LAYOUT)
    boxes = table.parse_rows(parse_box, FORMAT_NAME)
    check_pixel_units(boxes, LAYOUT)
    box_iterator = iter(boxes)
    result = AnnotationSet(FORMAT_NAME, table.parse_rows(parse_row, FORMAT_NAME))
    # Only a tool that writes MOTChallenge puts a labels file beside it.
    if boxes and not class_names and not confirmed_roles >= {"width", "height"}:
        _check_column_order(table, np.array(boxes))
    # Ground truth flags the boxes to ignore with 0. A tool with no scores writes 0 or -1 for all.
    scores = {annotation.score for annotation in result.annotations}
    if scores == {0, 1}:
        result.annotations = [annotation for annotation in result.annotations if annotation.score]
        result.skipped_counts["flagged to be ignored"] = len(boxes) - len(result.annotations)
    elif scores <= {0, -1}:
        for annotation in result.annotations:
            annotation.score = 1.0
    return result


def _check_column_order(table: DetectionTable, boxes: Array) -> None:
    """For a table with no header, whose values are the only evidence of its layout."""
    has_mot_suffix = all(_has_mot_suffix(table, fields) for _, fields in table.records)
    positions = boxes[:, :2]
    if not has_mot_suffix and ((positions > 0) & (positions < 1)).all(axis=0).any():
        raise FinwakeError(
            f"column 3 or 4 holds only fractions, such as scores: convert the table to {LAYOUT}"
        )
    corner_columns = ""
    if _may_be_corners(boxes) and (not has_mot_suffix or _has_correlated_corners(boxes)):
        corner_columns = "3 to 6"
    elif not has_mot_suffix:
        try:  # frame, id and class before the box
            shifted = [[*map(table.parse_number, row[3:7])] for _, row in table.records]
            corner_columns = "4 to 7" if _may_be_corners(np.array(shifted)) else ""
        except ValueError:
            pass
    if corner_columns:
        raise FinwakeError(
            f"columns {corner_columns} may be corners (x1,y1,x2,y2), as YOLO writes: convert the"
            f" table to {LAYOUT}; if it already is, add {HEADER} as its first line"
        )


def _has_mot_suffix(table: DetectionTable, fields: list[str]) -> bool:
    """Results end in -1 for an unknown position; ground truth in a flag, class and visibility."""
    try:
        suffix = [table.parse_number(field) for field in fields[MIN_FIELD_COUNT:10] if field]
        if -1 in suffix:
            return True
        flag, class_id, visibility = suffix
    except ValueError:
        return False
    return flag in (0, 1) and class_id.is_integer() and 0 <= visibility <= 1


def _may_be_corners(boxes: Array) -> bool:
    return boxes.shape[1] == 4 and bool((boxes[:, 2:] >= boxes[:, :2]).all())


def _has_correlated_corners(boxes: Array) -> bool:
    """A box's right and bottom move with its left and top, whereas its size does not."""
    size_variation = (boxes[:, 2:] - boxes[:, :2]).std(axis=0).sum()
    return bool(size_variation < MAX_SIZE_VARIATION_RATIO * boxes[:, 2:].std(axis=0).sum())
