"""Parses COCO JSON whose images are the frames of videos, with KWCOCO's and CVAT's extensions."""

from typing import Any

import msgspec
from msgspec import Struct

from finwake.pipeline.formats.importers.annotations import (
    Annotation,
    AnnotationSet,
    get_file_stem,
    parse_frame_names,
)
from finwake.stages.core.types import Box

FORMAT_NAME = "COCO"
type _Id = int | float | str


class _Named(Struct):
    id: _Id
    name: str = ""
    file_name: str = ""


class _Image(_Named):
    frame_index: int | None = None
    video_id: _Id | None = None


class _Annotation(Struct):
    image_id: _Id
    category_id: _Id | None = None
    bbox: list[float] | None = None
    track_id: int | None = None
    score: float | None = None
    attributes: dict[str, Any] = {}


class _Attributes(Struct):
    track_id: int | None = None
    score: float = 1.0
    length: float | None = None


class _Document(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Named] = []
    videos: list[_Named] = []


def is_coco(keys: set[str]) -> bool:
    return {"images", "annotations"} <= keys


def parse_coco(text: str) -> AnnotationSet:
    document = msgspec.json.decode(text, type=_Document, strict=False)
    class_names = {category.id: category.name for category in document.categories}
    video_names = {v.id: get_file_stem(v.file_name or v.name) for v in document.videos}
    stems = {image.id: get_file_stem(image.file_name) for image in document.images}
    named = parse_frame_names(stems[i.id] for i in document.images if i.frame_index is None)
    unnumbered_ids = {
        i.id for i in document.images if i.frame_index is None and stems[i.id] not in named
    }
    positions = {}
    for image in document.images:
        video_name, frame = named.get(stems[image.id], ("", image.frame_index or 0))
        positions[image.id] = video_names.get(image.video_id or 0, video_name), frame
    result = AnnotationSet(FORMAT_NAME, [])
    result.video_names = sorted({video_name for video_name, _ in positions.values()})
    for item in document.annotations:
        if not item.bbox:
            result.skipped_counts["an annotation with no bbox"] += 1
            continue
        if item.image_id not in positions:
            raise ValueError(f"image_id {item.image_id!r} is not in images")
        if class_names and item.category_id is not None and item.category_id not in class_names:
            raise ValueError(f"category_id {item.category_id!r} is not in categories")
        attributes = msgspec.convert(item.attributes, _Attributes, strict=False)
        video_name, frame = positions[item.image_id]
        annotation = Annotation(
            frame=frame,
            image_name=stems[item.image_id],
            has_frame=item.image_id not in unnumbered_ids,
            video_name=video_name,
            box=msgspec.convert(item.bbox, Box),
            track_id=attributes.track_id if item.track_id is None else item.track_id,
            species="" if item.category_id is None else class_names.get(item.category_id, ""),
            score=attributes.score if item.score is None else item.score,
            length=attributes.length,
        )
        result.annotations.append(annotation)
    return result
