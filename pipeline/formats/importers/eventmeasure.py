"""Parses an EventMeasure points table, in which a row stands for `Number` fish in one frame."""

from itertools import count

from finwake.pipeline.formats.importers.annotations import (
    Annotation,
    AnnotationSet,
    compute_bounding_box,
    get_file_stem,
)
from finwake.pipeline.formats.importers.table import NamedTable

FORMAT_NAME = "EventMeasure points"
MAX_FISH_COUNT = 3_000_000  # in a file
_REQUIRED_COLUMNS = {"filename", "frame", "imagecol", "imagerow"}
_BOX_COLUMNS = ["imagecol", "imagerow", "rectwidth", "rectheight"]


def parse_eventmeasure(lines: list[str]) -> AnnotationSet | None:
    """Return None if `lines` have no EventMeasure header."""
    if not (table := NamedTable.find(lines, _REQUIRED_COLUMNS, [*_BOX_COLUMNS, "time"])):
        return None
    result, track_ids = AnnotationSet(FORMAT_NAME, []), count(1)

    def parse_row(row: list[str]) -> None:
        video_name, opcode = (
            get_file_stem(table.get_cell(row, "filename")),
            table.get_cell(row, "opcode"),
        )
        number_cell = table.get_cell(row, "number") if table.has_column("number") else "1"
        if not number_cell:
            result.skipped_counts["a point with no Number"] += 1
            return
        fish_count = table.parse_integer(number_cell, "Number")
        if not 0 <= fish_count <= MAX_FISH_COUNT - len(result.annotations):
            raise ValueError(f"Number must sum to between 0 and {MAX_FISH_COUNT}, got {fish_count}")
        x, y = (table.parse_number(table.get_cell(row, name)) for name in _BOX_COLUMNS[:2])
        w, h = (table.parse_number(table.get_cell(row, name) or "0") for name in _BOX_COLUMNS[2:])
        family, genus, species = (table.get_cell(row, n) for n in ("family", "genus", "species"))
        result.annotations += [
            Annotation(
                frame=table.parse_integer(table.get_cell(row, "frame"), "Frame"),
                box=compute_bounding_box([x, y, x + w, y + h]),
                # Cameras reuse file names, so the deployment is part of the name.
                video_name=f"{opcode}/{video_name}",
                track_id=next(track_ids),
                species=f"{genus if genus.lower() not in ('', 'unknown') else family} {species}",
            )
            for _ in range(fish_count)
        ]

    table.parse_rows(parse_row, FORMAT_NAME)
    return result
