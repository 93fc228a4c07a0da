"""MOTChallenge, in which frames, pixels and classes count from 1."""

from collections.abc import Iterator
from pathlib import Path

from finwake.pipeline.formats.classes import get_mot_labels_path, list_classes
from finwake.pipeline.formats.exporters.tracks import get_track_classes
from finwake.pipeline.formats.importers.annotations import DECIMAL_COUNT
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.utils.csv_writer import (
    escape_formula,
    format_number_columns,
    join_csv_lines,
    write_csv_lines,
)


def write_mot(path: Path, dive: DiveDatabase) -> None:
    """Write the rows, and beside them the class names."""
    classes = get_track_classes(dive)
    names = list_classes(classes.values())
    class_ids = {name: class_id for class_id, name in enumerate(names, 1)}
    # The class is followed by a visibility of 1, and by the unused tenth column.
    suffixes = {track_id: b"%d,1,-1" % class_ids[name] for track_id, name in classes.items()}
    label_lines = (f"{escape_formula(name)}\n".encode(errors="replace") for name in names)
    write_csv_lines(get_mot_labels_path(path), (), label_lines)
    write_csv_lines(path, (), _iter_lines(dive, suffixes))


def _iter_lines(dive: DiveDatabase, suffixes: dict[int, bytes]) -> Iterator[bytes]:
    for rows in dive.iter_seen_chunks():
        left, top = ((rows[name] + 1).round(DECIMAL_COUNT) for name in "xy")
        cells = format_number_columns(
            rows["frame"] + 1, rows["track_id"], left, top, rows["w"], rows["h"], rows["confidence"]
        )
        yield join_csv_lines(cells, map(suffixes.__getitem__, rows["track_id"].tolist()))
