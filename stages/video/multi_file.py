"""Reads the files (chapters) of one recording as one video."""

import math
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import cv2
from msgspec import Struct

from finwake.stages.core.types import Image
from finwake.stages.video.image_sequence import ImageSequenceReader
from finwake.stages.video.probing import probe_video
from finwake.stages.video.reader import DecodedFrame
from finwake.stages.video.seeking import TIMESTAMP_TOLERANCE_S, ReaderPosition, SeekableVideoReader

type ChapterReader = SeekableVideoReader | ImageSequenceReader


class Chapter(NamedTuple):
    path: Path
    start_s: float = 0.0
    frame_rate: float | None = None  # replaces the file's timestamps


class ResumePosition(Struct, frozen=True):
    """The reader's state at one frame, from which another process can resume."""

    frame_index: int
    end_time_s: float
    chapter_index: int
    chapter_start_s: float
    position: ReaderPosition
    decode_error: str  # of the preceding chapters


def open_chapter(chapter: Chapter) -> ChapterReader:
    if chapter.path.is_dir():
        return ImageSequenceReader(chapter.path, chapter.frame_rate)
    return SeekableVideoReader(chapter.path)


def probe_chapter(
    chapter: Chapter, frame_limit: int = sys.maxsize, time_limit_s: float = math.inf
) -> tuple[int, float]:
    """Return the frame count and duration, stopping once they exceed both limits."""
    if chapter.path.is_dir():
        reader = ImageSequenceReader(chapter.path, chapter.frame_rate)
        return reader.estimated_frame_count, reader.probe_duration()
    if not chapter.frame_rate:
        return probe_video(chapter.path, frame_limit, time_limit_s)
    frame_limit = int(max(frame_limit, min(time_limit_s * chapter.frame_rate + 1, sys.maxsize)))
    frame_count = probe_video(chapter.path, frame_limit, 0)[0]
    return frame_count, frame_count / chapter.frame_rate


def compute_duration_s(chapters: Sequence[Chapter]) -> float:
    last_chapter = chapters[-1]
    if last_chapter.frame_rate:
        return last_chapter.start_s + probe_chapter(last_chapter)[1]
    with open_chapter(last_chapter) as reader:
        return last_chapter.start_s + reader.probe_duration()


def concatenate_chapters(paths: Sequence[Path], frame_rate: float | None = None) -> list[Chapter]:
    chapters = [Chapter(paths[0], 0.0, frame_rate)]
    for path in paths[1:]:
        chapters.append(Chapter(path, round(compute_duration_s(chapters), 6), frame_rate))
    return chapters


class MultiFileVideoReader:
    """Frame indices and times are continuous. Only the latest `iter_frames` iterator is valid."""

    def __init__(self, chapters: Sequence[Chapter], duration_s: float = 0.0) -> None:
        """`duration_s` is the known total duration, if any, which reveals clock resets."""
        self.chapters, self.decode_error = chapters, ""
        self._ends_s = [*(chapter.start_s for chapter in chapters[1:]), duration_s]
        self._reader: ChapterReader | None = None
        self._resumed_frames: Iterator[DecodedFrame] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._reader:
            self._reader.__exit__()
        self._reader = None

    def convert_frame(self, frame: DecodedFrame, out: Image | None = None) -> Image:
        """Return the image of the latest frame, at the frame size of the first chapter."""
        assert self._reader
        if (self._reader.width, self._reader.height) == self.frame_size:
            return self._reader.convert_frame(frame, out)
        image = self._reader.convert_frame(frame)
        return cv2.resize(image, self.frame_size, out, interpolation=cv2.INTER_AREA)

    @cached_property
    def frame_size(self) -> tuple[int, int]:
        if self._reader and self._reader.path == self.chapters[0].path:
            return self._reader.width, self._reader.height
        with open_chapter(self.chapters[0]) as first_reader:
            return first_reader.width, first_reader.height

    def iter_frames(
        self, from_s: float = 0.0, from_keyframe: bool = False
    ) -> Iterator[DecodedFrame]:
        """Yield the frames from time `from_s`, with indices that start at 0 there.

        With `from_keyframe`, start at the preceding keyframe, which is much faster to reach.
        """
        if resumed_frames := self._resumed_frames:
            self._resumed_frames = None
            return resumed_frames
        chapter_index = sum(
            chapter.start_s <= from_s + TIMESTAMP_TOLERANCE_S for chapter in self.chapters[1:]
        )
        chapter = self.chapters[chapter_index]
        start_s = chapter.start_s
        # Times from a frame rate need the frame's index, which a seek in a video does not give.
        seek_s = 0.0 if chapter.frame_rate and chapter.path.is_file() else from_s - start_s
        reader = self._open_reader(chapter, is_seek=seek_s > TIMESTAMP_TOLERANCE_S)
        frames = reader.read_from(seek_s, self._ends_s[chapter_index] - start_s)
        return self._concatenate_frames(
            frames, chapter_index, start_s, 0, 0.0 if from_keyframe else from_s
        )

    def get_position(self) -> ResumePosition:
        """Return the latest frame's position, in a pass from the start or from another position."""
        assert self._reader
        frame, chapter_frame, chapter_index, start_s = self._latest
        position = self._reader.get_position(chapter_frame)
        return ResumePosition(
            frame.index, frame.end_time_s, chapter_index, start_s, position, self.decode_error
        )

    def seek_to_position(self, resume_position: ResumePosition) -> None:
        """Make the next `iter_frames` continue after a position from `get_position`."""
        chapter, position = self.chapters[resume_position.chapter_index], resume_position.position
        frames = self._open_reader(chapter).resume_by_seeking(position)
        frames = frames or self._open_reader(chapter).resume_by_decoding(position)
        self.decode_error = resume_position.decode_error
        self._resumed_frames = self._concatenate_frames(
            frames,
            resume_position.chapter_index,
            resume_position.chapter_start_s,
            resume_position.frame_index + 1,
            0.0,
        )

    def _concatenate_frames(
        self,
        frames: Iterator[DecodedFrame],
        first_chapter_index: int,
        start_s: float,
        index: int,
        from_s: float,
    ) -> Iterator[DecodedFrame]:
        """Yield `frames` of one chapter and then all later chapters, on the recording's clock."""
        time_s = start_s
        for chapter_index, chapter in enumerate(
            self.chapters[first_chapter_index:], first_chapter_index
        ):
            if chapter_index > first_chapter_index:
                frames = iter(self._open_reader(chapter))
                start_s = max(chapter.start_s, time_s)
            for frame in frames:
                times_s = frame.time_s, frame.end_time_s
                if chapter.frame_rate:
                    times_s = (
                        frame.index / chapter.frame_rate,
                        (frame.index + 1) / chapter.frame_rate,
                    )
                time_s, end_time_s = (round(start_s + value, 6) for value in times_s)
                if time_s >= from_s - TIMESTAMP_TOLERANCE_S:
                    self._latest = (
                        DecodedFrame(index, time_s, end_time_s, frame.av_frame),
                        frame,
                        chapter_index,
                        start_s,
                    )
                    yield self._latest[0]
                    index += 1
            if self._reader and self._reader.decode_error and not self.decode_error:
                prefix = f"{chapter.path.name}: " if len(self.chapters) > 1 else ""
                self.decode_error = prefix + self._reader.decode_error

    def _open_reader(self, chapter: Chapter, is_seek: bool = False) -> ChapterReader:
        """Reuse the open file for a seek, since a long file's index is slow to read."""
        if not (is_seek and self._reader and self._reader.path == chapter.path):
            self.__exit__()
        self._reader = self._reader or open_chapter(chapter)
        return self._reader
