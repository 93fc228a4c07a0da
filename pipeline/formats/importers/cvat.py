"""Parses CVAT's XML for video, and for images that are a video's frames."""

from collections.abc import Iterator
from io import BytesIO
from xml.etree.ElementTree import Element, iterparse

from finwake.pipeline.formats.importers.annotations import (
    Annotation,
    AnnotationSet,
    compute_bounding_box,
    create_box_from_corners,
    get_file_stem,
)
from finwake.stages.core.types import Box

FORMAT_NAME = "CVAT XML"


def parse_cvat(content: bytearray) -> AnnotationSet | None:
    """Return None if the root element is not CVAT's. Raise `ValueError` or `ParseError`."""
    result = AnnotationSet(FORMAT_NAME, [])
    with BytesIO(content) as file:
        for _, element in (elements := iterparse(file)):
            if element.tag == "meta" and len(element.findall("project/tasks/task")) > 1:
                raise ValueError("it is a project of several tasks: export each task separately")
            if element.tag in ("track", "image"):
                result.annotations += _iter_annotations(element, result)
                element.clear()
    return result if elements.root.tag == "annotations" else None  # type: ignore[attr-defined]


def _iter_annotations(parent: Element, result: AnnotationSet) -> Iterator[Annotation]:
    is_track = parent.tag == "track"
    shapes = sorted(parent, key=lambda shape: int(shape.get("frame", "0")))
    for shape, next_shape in zip(shapes, [*shapes[1:], None], strict=False):
        if shape.get("outside") == "1":
            continue
        if not (box := _parse_box(shape)):
            result.skipped_counts[f"a <{shape.tag}>"] += 1
            continue
        attributes = {child.get("name"): child.text for child in shape.iter("attribute")}
        yield Annotation(
            frame=int(shape.attrib["frame"] if is_track else parent.attrib["id"]),
            image_name=get_file_stem(parent.get("name", "")),
            box=box,
            track_id=int(parent.attrib["id"]) if is_track else None,
            species=shape.get("label") or parent.get("label", ""),
            score=float(attributes.get("score") or 1),
            length=float(attributes.get("length") or 0),
            is_interpolated=is_track
            and next_shape is not None
            and next_shape.get("outside") != "1",
        )


def _parse_box(shape: Element) -> Box | None:
    if shape.tag == "box":
        corners = (float(shape.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr"))
        return create_box_from_corners(*corners)
    if points := shape.get("points"):
        return compute_bounding_box([*map(float, points.replace(";", ",").split(","))])
    return None
