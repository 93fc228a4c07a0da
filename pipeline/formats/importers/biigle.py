"""Parses BIIGLE's video annotation report, which has a row for each label of each track."""

import msgspec

from finwake.pipeline.formats.importers.annotations import (
    Annotation,
    AnnotationSet,
    compute_bounding_box,
    get_file_stem,
)
from finwake.pipeline.formats.importers.table import NamedTable
from finwake.stages.core.types import Box

FORMAT_NAME = "BIIGLE video CSV"
_REQUIRED_COLUMNS = {"labelname", "shapename", "points", "frames"}


def parse_biigle(lines: list[str]) -> AnnotationSet | None:
    """Return None if `lines` have no BIIGLE header."""
    if not (table := NamedTable.find(lines, _REQUIRED_COLUMNS, [])):
        return None
    result, track_ids = AnnotationSet(FORMAT_NAME, []), set[int]()

    def parse_row(row: list[str]) -> None:
        id_cell = table.get_cell(row, "annotationid")
        track_id = table.parse_integer(id_cell, "annotation_id") if id_cell else len(track_ids) + 1
        if track_id in track_ids:
            result.skipped_counts["a further label of one annotation"] += 1
            return
        track_ids.add(track_id)
        shapes = msgspec.json.decode(table.get_cell(row, "points"), type=list[list[float]])
        # These are seconds, and null marks a gap in the track.
        times_s = msgspec.json.decode(table.get_cell(row, "frames"), type=list[float | None])
        if not any(shapes):
            result.skipped_counts["a label of the whole frame"] += 1
            return
        if len(shapes) != len(times_s):
            raise ValueError(f"it has {len(shapes)} points entries and {len(times_s)} frames")
        result.annotations += [
            Annotation(
                box=_compute_shape_box(shape),
                time_s=time_s,
                video_name=get_file_stem(table.get_cell(row, "videofilename")),
                track_id=track_id,
                species=table.get_cell(row, "labelname"),
                is_interpolated=next_time_s is not None,
            )
            for shape, time_s, next_time_s in zip(
                shapes, times_s, [*times_s[1:], None], strict=True
            )
            if time_s is not None
        ]

    table.parse_rows(parse_row, FORMAT_NAME)
    return result


def _compute_shape_box(shape: list[float]) -> Box:
    if len(shape) == 3:  # a circle
        x, y, radius = shape
        shape = [x - radius, y - radius, x + radius, y + radius]
    return compute_bounding_box(shape)
