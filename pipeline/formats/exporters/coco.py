"""COCO JSON with an image entry for each frame, and KWCOCO's keys for videos and tracks."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from finwake.pipeline.formats.classes import list_classes
from finwake.pipeline.formats.exporters.tracks import (
    get_prediction_attributes,
    get_track_classes,
    iter_seen_boxes,
)
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.utils.files import write_atomically


def write_coco(path: Path, dive: DiveDatabase) -> None:
    source, classes = dive.get_metadata().source, get_track_classes(dive)
    class_ids = {name: number for number, name in enumerate(list_classes(classes.values()), 1)}
    size = {"width": source.width, "height": source.height}
    video_name = Path(source.path).name.encode(errors="replace").decode()
    frame_count = dive.get_last_frame()[0] + 1
    lists: dict[str, Iterable[dict[str, Any]]] = {
        "licenses": [],
        "videos": [{"id": 1, "name": video_name, **size}],
        "categories": [{"id": number, "name": name} for name, number in class_ids.items()],
        "images": (
            {
                "id": frame + 1,
                "file_name": f"frame_{frame:06d}.jpg",
                "video_id": 1,
                "frame_index": frame,
            }
            | size
            for frame in range(frame_count)
        ),
        "annotations": _iter_annotations(dive, {key: class_ids[n] for key, n in classes.items()}),
    }
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(b'{"info":{}')
        for key, items in lists.items():
            _write_list(file, key, items)
        file.write(b"}\n")


def _iter_annotations(dive: DiveDatabase, class_ids: dict[int, int]) -> Iterator[dict[str, Any]]:
    predictions = get_prediction_attributes(dive)
    for annotation_id, box in enumerate(iter_seen_boxes(dive), 1):
        length = {} if math.isnan(box.length) else {"length": box.length}
        yield {
            "id": annotation_id,
            "image_id": box.frame + 1,
            "category_id": class_ids[box.track_id],
            "bbox": [box.x, box.y, box.w, box.h],
            "area": round(box.w * box.h, 2),
            "iscrowd": 0,
            "segmentation": [],
            "score": box.confidence,
            "track_id": box.track_id,
            # CVAT reads only these.
            "attributes": {"track_id": box.track_id, **length, **predictions[box.track_id]},
        }


def _write_list(file: BinaryIO, key: str, items: Iterable[object]) -> None:
    """Write one item per line, so that memory does not grow with the dive."""
    file.write(b',\n"%b":[' % key.encode())
    for index, item in enumerate(items):
        file.write((b",\n" if index else b"\n") + msgspec.json.encode(item))
    file.write(b"]")
