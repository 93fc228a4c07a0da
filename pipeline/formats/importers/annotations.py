"""The form that every annotation format is parsed into."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from msgspec import Struct

from finwake.pipeline.utils.value_ranges import MAX_COORDINATE_PX
from finwake.stages.core.types import Box

MAX_FILE_BYTES = 200_000_000  # about three million boxes
# Files and containers round times to the millisecond, which can precede the intended frame.
TIME_TOLERANCE_S = 0.001
POINT_SIZE_PX = 24  # of the box around a point, which is large enough to click in review
DECIMAL_COUNT = 9  # of a computed coordinate, which removes only floating-point error
_FRAME_NAME = re.compile(r"(.*?)[ _.-]*(\d{1,9})", re.ASCII)
_CVAT_FRAME_NAME = re.compile(r"frame_\d{6}")


class Annotation(Struct, kw_only=True, gc=False):
    """One box. Constructing it with an impossible value raises `ValueError`."""

    box: Box
    frame: int = 0  # from 0; a sample index if the file has a sample rate
    time_s: float | None = None  # has priority over `frame`
    image_name: str = ""  # has priority over both, in an image sequence that has this image
    has_frame: bool = True  # false if only `image_name` identifies the frame
    video_name: str = ""
    track_id: int | None = None
    species: str = ""
    score: float = 1.0
    track_score: float | None = None
    length: float | None = None  # in the file's unit
    is_interpolated: bool = False  # the frames up to the track's next box are to be filled

    def __post_init__(self) -> None:
        if self.frame < 0 or not (self.time_s or 0) >= 0:
            raise ValueError(f"its frame and time must not be negative, got frame {self.frame}")
        if min(self.box[2:]) < 0:
            raise ValueError(f"its box has a negative size, {self.box[2]:g}×{self.box[3]:g}")
        values = (*self.box, self.score, self.length or 0)
        if not all(abs(value) <= MAX_COORDINATE_PX for value in values):
            raise ValueError(f"its values must be within ±{MAX_COORDINATE_PX}, got {values}")
        if not 0 <= (self.track_score or 0) <= 1:
            raise ValueError(f"its species score must be in [0, 1], got {self.track_score}")
        if (self.length or 0) <= 0:
            self.length = None


@dataclass
class AnnotationSet:
    format_name: str
    annotations: list[Annotation]
    sample_fps: float | None = None  # the rate of the frame numbers, if it is not the video's
    needs_sample_fps: bool = False  # the format samples the video at a rate that it does not state
    is_normalized: bool = False  # boxes are fractions of the frame size
    video_names: list[str] = field(default_factory=list)  # including any that have no boxes
    skipped_counts: Counter[str] = field(default_factory=Counter)  # by reason

    def get_time_s(self, annotation: Annotation) -> float | None:
        """Return the time in the video, or None if `annotation.frame` is the video's index."""
        if annotation.time_s is None and self.sample_fps:
            return annotation.frame / self.sample_fps
        return annotation.time_s


def create_box_from_corners(left: float, top: float, right: float, bottom: float) -> Box:
    return left, top, round(right - left, DECIMAL_COUNT), round(bottom - top, DECIMAL_COUNT)


def compute_bounding_box(coordinates: Sequence[float]) -> Box:
    """Return the box around alternating x and y values. A single point gets `POINT_SIZE_PX`."""
    xs, ys = coordinates[::2], coordinates[1::2]
    if not xs or len(xs) != len(ys):
        raise ValueError(f"a shape needs pairs of coordinates, got {len(coordinates)} values")
    margin = POINT_SIZE_PX / 2 if (min(xs), min(ys)) == (max(xs), max(ys)) else 0
    left, top = (round(min(values) - margin, DECIMAL_COUNT) for values in (xs, ys))
    return create_box_from_corners(left, top, max(xs) + margin, max(ys) + margin)


def get_file_stem(file_name: str) -> str:
    """Return the stem of a path that may have been written on Windows."""
    return PureWindowsPath(file_name).stem


def parse_frame_names(stems: Iterable[str]) -> dict[str, tuple[str, int]]:
    """Return the video name and frame index that each image's stem, such as `reef_12`, encodes.

    Numbers count from 1, as Ultralytics and FFmpeg write them, unless one is 0 or the names are
    CVAT's `frame_000012`. A stem that ends in no number is omitted.
    """
    numbered = {}
    for stem in stems:
        if match := _FRAME_NAME.fullmatch(stem):
            numbered[stem] = match[1], int(match[2])
    is_zero_based = any(number == 0 for _, number in numbered.values())
    is_cvat = all(map(_CVAT_FRAME_NAME.fullmatch, numbered))
    first_number = 0 if is_zero_based or is_cvat else 1
    return {
        stem: ("" if name == "frame" else name, number - first_number)
        for stem, (name, number) in numbered.items()
    }
