"""The bodies of the review page's requests, and errors about them as sentences."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from finwake.pipeline.storage.corrections import (
    MAX_SCHOOL_COUNT,
    DeleteTrack,
    FrameRangeLabel,
    MergeTracks,
    SetSchoolCount,
    SetSpecies,
    SignOffMaxN,
    SplitTrack,
    TrackReference,
)
from finwake.pipeline.utils.value_ranges import MAX_COORDINATE_PX, FrameIndex, ValidBox
from finwake.stages.core.errors import FinwakeError

MAX_RETRACK_S = 600
_REQUIREMENTS = {
    "seconds": f"the tracking time must be from 0 to {MAX_RETRACK_S} seconds",
    "count": f"the count must be a whole number from 0 to {MAX_SCHOOL_COUNT}",
}

type Coordinate = Annotated[float, Meta(ge=0, le=MAX_COORDINATE_PX)]
type DirectCorrection = (
    SetSpecies
    | DeleteTrack
    | SplitTrack
    | MergeTracks
    | FrameRangeLabel
    | SetSchoolCount
    | SignOffMaxN
)


class Drawing(Struct):
    """Adds a fish at `box` or `point`, or fixes the track `fish`."""

    frame: FrameIndex
    seconds: Annotated[float, Meta(ge=0, le=MAX_RETRACK_S)]
    box: ValidBox | None = None
    point: tuple[Coordinate, Coordinate] | None = None
    fish: TrackReference | None = None
    species: str = ""


class TrackGroupEdit(Struct):
    species: str | None  # None deletes the tracks
    track_ids: Annotated[list[FrameIndex], Meta(min_length=1)]


class TrackEdits(Struct):
    edits: Annotated[list[TrackGroupEdit], Meta(min_length=1)]
    track_id_epoch: int
    frame: FrameIndex | None = None


def decode_payload(content: bytes, payload_type: Any) -> Any:
    """Raise `FinwakeError`, naming the field, if `content` is not a valid `payload_type`."""
    try:
        return msgspec.json.decode(content, type=payload_type)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        field = next(iter(re.findall(r"`\$\.(\w+)", str(error))), "body")
        message = _REQUIREMENTS.get(field, f"the request's {field} is not valid")
        raise FinwakeError(message) from error
