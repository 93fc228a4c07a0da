"""Reads a directory of images as a recording."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Self

import av
import PIL.Image
from PIL.ExifTags import IFD, Base

from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.limits import MAX_FRAME_AREA_PX
from finwake.stages.core.types import Image
from finwake.stages.video.conversion import FrameConverter
from finwake.stages.video.images import IMAGE_SUFFIXES, list_images, read_image
from finwake.stages.video.reader import DecodedFrame
from finwake.stages.video.seeking import TIMESTAMP_TOLERANCE_S, ReaderPosition
from finwake.stages.video.timestamps import estimate_frame_rate

_DATETIME_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)"
    r"(?:\.(\d{1,6})|[-_]?(\d{6}|\d{3}))?(?!\d)(Z?)"
)


def read_capture_time(path: Path) -> datetime | None:
    """Return the time in the file name, or else the one in its EXIF data."""
    if match := _DATETIME_IN_NAME.search(path.stem):
        fraction = match[7] or match[8] or "0"
        with suppress(ValueError):
            text = "{}-{}-{}T{}:{}:{}".format(*match.groups()[:6])
            return datetime.fromisoformat(f"{text}.{fraction}{match[9]}")
    with (
        suppress(OSError, ValueError, KeyError, PIL.Image.DecompressionBombError),
        PIL.Image.open(path) as image,
    ):
        tags = {
            key: str(value).strip(" \0") for key, value in image.getexif().get_ifd(IFD.Exif).items()
        }
        text = tags[Base.DateTimeOriginal].replace(":", "-", 2)
        fraction = tags.get(Base.SubsecTimeOriginal) or "0"
        return datetime.fromisoformat(f"{text}.{fraction}{tags.get(Base.OffsetTimeOriginal, '')}")
    return None


def read_start_time(directory: Path) -> datetime | None:
    """Return the earliest capture time, or None unless every image has one."""
    capture_times = list(takewhile(bool, map(read_capture_time, paths := list_images(directory))))
    if len(capture_times) < len(paths):
        return None
    return min(filter(None, capture_times), key=_to_unix_time, default=None)


class ImageSequenceReader:
    """An image directory with the interface of `SeekableVideoReader`.

    An unreadable image is skipped and reported in `decode_error`.
    """

    def __init__(self, path: Path, frame_rate: float | None) -> None:
        self.path, self.decode_error = path, ""
        self._paths = list_images(path)
        if not self._paths:
            raise FinwakeError(f"{path} holds no image ({', '.join(IMAGE_SUFFIXES)})")
        if frame_rate:
            self._times_s = [index / frame_rate for index in range(len(self._paths))]
        else:
            self._paths, self._times_s = _order_by_capture_time(self._paths)
        self.fps = frame_rate or estimate_frame_rate(self._times_s, [])
        self._times_s.append(self._times_s[-1] + 1 / self.fps)
        self.estimated_frame_count = len(self._paths)
        first_frame = next(iter(self), None)
        if first_frame is None:
            raise FinwakeError(f"{path} holds no image that can be decoded: {self.decode_error}")
        self._converter = FrameConverter(first_frame.av_frame, 1)
        self.width, self.height = self._converter.width, self._converter.height
        if self.width * self.height > MAX_FRAME_AREA_PX:
            raise FinwakeError(f"{path} is {self.width}×{self.height}, and the limit is 8K")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __iter__(self) -> Iterator[DecodedFrame]:
        return self.read_from(0.0)

    def convert_frame(self, frame: DecodedFrame, out: Image | None = None) -> Image:
        return self._converter.convert_frame(frame.av_frame, out)

    def probe_duration(self) -> float:
        return self._times_s[-1]

    def read_from(self, time_s: float, duration_s: float = 0.0) -> Iterator[DecodedFrame]:
        return self._read_images(
            max(bisect_right(self._times_s, time_s + TIMESTAMP_TOLERANCE_S) - 1, 0)
        )

    def get_position(self, frame: DecodedFrame) -> ReaderPosition:
        return ReaderPosition(frame.index, frame.time_s, decode_error=self.decode_error)

    def resume_by_seeking(self, position: ReaderPosition) -> Iterator[DecodedFrame]:
        self.decode_error = position.decode_error
        return self._read_images(position.index + 1)

    resume_by_decoding = resume_by_seeking

    def _read_images(self, first_index: int) -> Iterator[DecodedFrame]:
        for index in range(first_index, len(self._paths)):
            try:
                image = read_image(self._paths[index])
            except FinwakeError as error:
                self.decode_error = self.decode_error or str(error)
                continue
            time_s, end_time_s = self._times_s[index : index + 2]
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            yield DecodedFrame(index, round(time_s, 6), round(end_time_s, 6), frame)


def _to_unix_time(capture_time: datetime) -> float:
    """A time with no zone is read as UTC, so that this computer's daylight saving has no effect."""
    return capture_time.replace(tzinfo=capture_time.tzinfo or UTC).timestamp()


def _order_by_capture_time(paths: list[Path]) -> tuple[list[Path], list[float]]:
    """Return `paths` in capture order, and their times in seconds from the first."""
    capture_times = {}
    for path in paths:
        if not (capture_time := read_capture_time(path)):
            raise FinwakeError(
                f"{path} has no capture time in its name or EXIF data: give --frame-rate"
            )
        capture_times[path] = _to_unix_time(capture_time)
    paths = sorted(paths, key=capture_times.__getitem__)
    for previous, path in pairwise(paths):
        if capture_times[previous] == capture_times[path]:
            raise FinwakeError(
                f"{previous} and {path.name} have the same capture time: give --frame-rate"
            )
    return paths, [round(capture_times[path] - capture_times[paths[0]], 6) for path in paths]
