"""VGG Image Annotator tracks, which the `movement` package loads."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

import msgspec

from finwake.pipeline.formats.exporters.tracks import get_prediction_attributes
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.utils.csv_writer import write_csv

HEADER = (
    "filename",
    "file_size",
    "file_attributes",
    "region_count",
    "region_id",
    "region_shape_attributes",
    "region_attributes",
)


def write_via(path: Path, dive: DiveDatabase) -> None:
    write_csv(path, HEADER, _iter_rows(dive))


def _iter_rows(dive: DiveDatabase) -> Iterator[tuple[object, ...]]:
    probabilities, predictions = dive.get_fish_probabilities(), get_prediction_attributes(dive)
    records = (row for row in dive.iter_track_records() if row.status == "seen")
    for frame, frame_records in groupby(records, lambda row: row.frame):
        file_cells, rows = (
            (f"frame_0{frame:08d}.png", 0, _format_json({"frame": frame})),
            list(frame_records),
        )
        for index, row in enumerate(rows):
            shape = {"name": "rect", "x": row.x, "y": row.y, "width": row.w, "height": row.h}
            attributes = {
                "track": row.track_id,
                "confidence": row.confidence,
                "species": row.species,
                **predictions[row.track_id],
            }
            if row.track_id in probabilities:
                attributes["fish_probability"] = probabilities[row.track_id]
            yield *file_cells, len(rows), index, _format_json(shape), _format_json(attributes)


def _format_json(fields: Mapping[str, object]) -> str:
    return msgspec.json.encode(fields).decode()
