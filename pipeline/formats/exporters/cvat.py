"""CVAT for video 1.1: a `<track>` of `<box>` keyframes for each fish."""

import math
import re
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from finwake.pipeline.formats.classes import list_classes
from finwake.pipeline.formats.exporters.tracks import (
    SeenBox,
    get_prediction_attributes,
    get_track_classes,
    iter_seen_boxes,
)
from finwake.pipeline.formats.importers.annotations import DECIMAL_COUNT
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.tracks_csv import PREDICTION_COLUMNS
from finwake.pipeline.utils.files import write_atomically

_INVALID_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_cvat(path: Path, dive: DiveDatabase) -> None:
    classes, last_frame = get_track_classes(dive), dive.get_last_frame()[0]
    predictions = get_prediction_attributes(dive)
    tracks = groupby(iter_seen_boxes(dive, is_sorted_by_track=True), lambda box: box.track_id)
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        file.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n')
        file.write("  <version>1.1</version>\n")
        file.write(_format_element(_create_meta(dive, list_classes(classes.values()), last_frame)))
        for track_id, boxes in tracks:
            track = Element("track", id=str(track_id), label=classes[track_id], source="auto")
            _add_boxes(track, list(boxes), last_frame, predictions[track_id])
            file.write(_format_element(track))
        file.write("</annotations>\n")


def _create_meta(dive: DiveDatabase, class_names: list[str], last_frame: int) -> Element:
    source, meta = dive.get_metadata().source, Element("meta")
    task = _add_element(
        meta,
        "task",
        name=Path(source.path).name,
        size=last_frame + 1,
        mode="interpolation",
        start_frame=0,
        stop_frame=last_frame,
    )
    labels = _add_element(task, "labels")
    for class_name in class_names:
        attributes = _add_element(_add_element(labels, "label", name=class_name), "attributes")
        for name in ("score", "length", *PREDICTION_COLUMNS):
            _add_element(attributes, "attribute", name=name, mutable=True, input_type="text")
    _add_element(task, "original_size", width=source.width, height=source.height)
    return meta


def _add_boxes(
    track: Element, boxes: list[SeenBox], last_frame: int, attributes: dict[str, str | float]
) -> None:
    next_frames = [*(box.frame for box in boxes[1:]), last_frame + 1]
    for box, next_frame in zip(boxes, next_frames, strict=True):
        right, bottom = round(box.x + box.w, DECIMAL_COUNT), round(box.y + box.h, DECIMAL_COUNT)
        values = {"xtl": box.x, "ytl": box.y, "xbr": right, "ybr": bottom, "occluded": 0}
        shared = {name: str(value) for name, value in values.items()} | {"keyframe": "1"}
        element = SubElement(track, "box", {"frame": str(box.frame), "outside": "0"} | shared)
        for name, value in {"score": box.confidence, "length": box.length}.items():
            if not math.isnan(value):
                SubElement(element, "attribute", name=name).text = str(value)
        for name, attribute_value in attributes.items():
            SubElement(element, "attribute", name=name).text = str(attribute_value)
        if next_frame > box.frame + 1:  # otherwise CVAT would interpolate across the gap
            SubElement(track, "box", {"frame": str(box.frame + 1), "outside": "1"} | shared)


def _add_element(parent: Element, tag: str, /, **children: object) -> Element:
    element = SubElement(parent, tag)
    for name, value in children.items():
        SubElement(element, name).text = str(value)
    return element


def _format_element(element: Element) -> str:
    indent(element, level=1)
    return _INVALID_CHARACTERS.sub("?", f"  {tostring(element, encoding='unicode')}\n")
