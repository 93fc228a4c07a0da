"""Parses DIVE's annotation JSON, in version 1 (a map of tracks) and version 2."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from finwake.pipeline.formats.importers.annotations import (
    Annotation,
    AnnotationSet,
    create_box_from_corners,
)
from finwake.stages.core.types import Box

FORMAT_NAME = "DIVE JSON"
_TRACK_KEY = re.compile(r"\d+")


class _Feature(Struct, rename="camel"):
    frame: int
    bounds: Box | None = None  # corners
    interpolate: bool | None = None
    fish_length: float | None = None
    attributes: dict[str, Any] | None = None


class _Track(Struct, rename="camel"):
    features: list[_Feature]
    confidence_pairs: list[tuple[str, float]] = []


class _Document(Struct):
    tracks: dict[int, _Track]
    fps: Annotated[float, Meta(gt=0)] | None = None


def is_dive_json(keys: set[str]) -> bool:
    return "tracks" in keys or bool(keys and all(map(_TRACK_KEY.fullmatch, keys)))


def parse_dive_json(text: str, keys: set[str]) -> AnnotationSet:
    """Parse a document with the top-level `keys`."""
    if "tracks" in keys:
        document = msgspec.json.decode(text, type=_Document, strict=False)
    else:
        document = _Document(msgspec.json.decode(text, type=dict[int, _Track], strict=False))
    result = AnnotationSet(FORMAT_NAME, [], document.fps, needs_sample_fps=True)
    for track_id, track in document.tracks.items():
        species, score = max(track.confidence_pairs, key=lambda pair: pair[1], default=("", None))
        for feature in track.features:
            if not feature.bounds:
                result.skipped_counts["a feature with no bounds"] += 1
                continue
            length = (feature.attributes or {}).get("length")
            annotation = Annotation(
                frame=feature.frame,
                box=create_box_from_corners(*feature.bounds),
                track_id=track_id,
                species=species,
                score=1.0 if score is None else score,
                track_score=score,
                length=length if isinstance(length, int | float) else feature.fish_length,
                is_interpolated=bool(feature.interpolate),
            )
            result.annotations.append(annotation)
    return result
