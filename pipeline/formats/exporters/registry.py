"""The export formats by name. A format's writer is imported only when it is chosen."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from finwake.pipeline.formats.classes import get_mot_labels_path

VIAME_METADATA_FILE = "frame-metadata.csv"  # DIVE recognizes it by this name
YOLO_FORMAT = "yolo"  # one data set for all dives, so it has no `ExportFormat`


class ExportFormat(NamedTuple):
    writer_name: str  # in `finwake.pipeline`, of a function of an output path and a `DiveDatabase`
    file_name: str  # in the dive's export directory, unless --out is given
    description: str
    get_companion_path: Callable[[Path], Path] | None = None  # of a second output file
    can_span_files: bool = False  # whether a dive of several video files is also written whole


EXPORT_FORMATS = {
    "csv": ExportFormat(
        "storage.tracks_csv:write_tracks_csv",
        "tracks.csv",
        "the columns of tracks.csv",
        can_span_files=True,
    ),
    "mot": ExportFormat(
        "formats.exporters.mot:write_mot", "mot.txt", "MOTChallenge", get_mot_labels_path
    ),
    "viame": ExportFormat(
        "formats.exporters.viame:write_viame",
        "viame.csv",
        "for DIVE",
        lambda path: path.with_name(VIAME_METADATA_FILE),
    ),
    "via": ExportFormat("formats.exporters.via:write_via", "via.csv", "for movement"),
    "cvat": ExportFormat("formats.exporters.cvat:write_cvat", "cvat.xml", "CVAT for video 1.1"),
    "coco": ExportFormat("formats.exporters.coco:write_coco", "coco.json", "COCO with track ids"),
}
