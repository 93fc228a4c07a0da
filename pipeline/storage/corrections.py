"""A reviewer's corrections. They refer to a track by frame and box, since ids can change."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Final, Literal

import msgspec
from msgspec import Meta, Struct

from finwake.pipeline.storage.tracks_csv import TRACKS_FILE
from finwake.pipeline.utils.files import read_json, write_atomically
from finwake.pipeline.utils.value_ranges import MAX_FRAME_INDEX, FrameIndex, ValidBox
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import TrackStatus

CORRECTIONS_FILE = "corrections.json"
RULES_VERSION: Final = 2  # recorded in each new correction
MAX_SCHOOL_COUNT = 100_000


class CorrectionError(FinwakeError):
    """A correction cannot be applied to the current tracks."""


class TrackReference(Struct, frozen=True, omit_defaults=True):
    """The track at `box` in `frame`."""

    frame: FrameIndex
    box: ValidBox
    track_id: int | None = None  # only selects among tracks that match `box` equally


class AnnotatedBox(Struct, frozen=True, array_like=True):
    frame: FrameIndex
    box: ValidBox
    status: TrackStatus
    confidence: float


class _Correction(Struct, frozen=True, kw_only=True, tag_field="kind"):
    # of the recording that the correction was made on
    video_fingerprint: str = msgspec.field(default="", name="video")
    # A stored correction keeps the semantics that it was made with. Version 1 omits the key.
    rules_version: Literal[1, 2] = 1
    # Adjacent corrections with one id were made together, and review removes them together.
    action_id: str = ""


class SetSpecies(_Correction, frozen=True, tag="name"):
    track: TrackReference = msgspec.field(name="fish")
    species: str
    is_rename: bool = False  # the species was renamed in bulk, and nobody examined this track


class DeleteTrack(_Correction, frozen=True, tag="delete"):
    track: TrackReference = msgspec.field(name="fish")


class SplitTrack(_Correction, frozen=True, tag="split"):
    """Gives the track a new id from the reference's frame on."""

    track: TrackReference = msgspec.field(name="fish")


class MergeTracks(_Correction, frozen=True, tag="merge"):
    track: TrackReference = msgspec.field(name="fish")
    other_track: TrackReference = msgspec.field(name="other")


class AddBoxes(_Correction, frozen=True, tag="draw"):
    """A drawn box and the boxes tracked from it, which correct `track` or else add a fish."""

    boxes: list[AnnotatedBox]
    track: TrackReference | None = msgspec.field(default=None, name="fish")

    def __post_init__(self) -> None:
        if not self.boxes or any(a.frame >= b.frame for a, b in pairwise(self.boxes)):
            raise ValueError("boxes must be non-empty and in increasing frame order")


class FrameRangeLabel(_Correction, frozen=True, tag="stretch"):
    """Labels an inclusive frame range as the counted one, as skipped, reviewed or a transect."""

    role: Literal["counted", "skipped", "reviewed", "transect"]
    first_frame: FrameIndex = msgspec.field(name="first")
    last_frame: FrameIndex = msgspec.field(name="last")
    input_hash: str = msgspec.field(default="", name="recipe")  # of the reviewed tracker output


class SetSchoolCount(_Correction, frozen=True, tag="school"):
    """Sets the number of fish of `species` that are in `frame` and have no box."""

    frame: FrameIndex
    species: str
    count: Annotated[int, Meta(ge=0, le=MAX_SCHOOL_COUNT)]


class SignOffMaxN(_Correction, frozen=True, tag="sign_off"):
    """Holds while `count` is both the species' MaxN and its count in `frame`."""

    frame: FrameIndex
    species: str | None  # "" for unnamed fish, and None for all fish
    count: Annotated[int, Meta(ge=0, le=MAX_FRAME_INDEX)]


type TrackEdit = SetSpecies | DeleteTrack | SplitTrack | MergeTracks | AddBoxes
type Correction = TrackEdit | FrameRangeLabel | SetSchoolCount | SignOffMaxN


def format_correction(correction: Correction) -> str:
    match correction:
        case FrameRangeLabel():
            return f"frames {correction.first_frame} to {correction.last_frame} {correction.role}"
        case SetSchoolCount(frame=frame, species=species, count=count):
            return f"count {count} {species or 'unnamed fish'} with no box at frame {frame}"
        case SignOffMaxN(frame=frame, species=species, count=count):
            name = "all fish" if species is None else species or "unnamed fish"
            return f"sign off MaxN {count} of {name} at frame {frame}"
        case AddBoxes():
            action = "fix a box" if correction.track else "add a fish"
            return f"{action} at frame {correction.boxes[0].frame}"
    name = f" {correction.species!r}" if isinstance(correction, SetSpecies) else ""
    box = ",".join(f"{value:.0f}" for value in correction.track.box)
    return f"{correction.__struct_config__.tag}{name}: the fish at {box}@{correction.track.frame}"


def read_corrections(directory: Path) -> list[Correction]:
    """Return the stored corrections in order. Raise `FinwakeError` if the file is invalid."""
    return read_json(directory / CORRECTIONS_FILE, list[Correction]) or []


def write_corrections(directory: Path, corrections: list[Correction]) -> None:
    """Also remove `tracks.csv`, first, so that no crash leaves one that lacks a correction."""
    lines = b",\n".join(map(msgspec.json.encode, corrections))
    with write_atomically(directory / CORRECTIONS_FILE) as temporary_path:
        temporary_path.write_bytes(b"[\n" + lines + b"\n]\n")
        (directory / TRACKS_FILE).unlink(missing_ok=True)
