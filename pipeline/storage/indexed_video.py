"""Finds a dive's frames by index, for dives whose times are not the video's own."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

from finwake.stages.video.multi_file import (
    Chapter,
    MultiFileVideoReader,
    compute_duration_s,
    concatenate_chapters,
)
from finwake.stages.video.reader import DecodedFrame
from finwake.stages.video.seeking import TIMESTAMP_TOLERANCE_S, SeekableVideoReader


class IndexedVideoReader(MultiFileVideoReader):
    """Yields frame n of the video with the time that the dive stored for frame n."""

    def __init__(
        self, chapters: Sequence[Chapter], stored_times_s: Sequence[float], is_complete: bool
    ) -> None:
        chapters = concatenate_chapters([chapter.path for chapter in chapters])
        super().__init__(chapters, compute_duration_s(chapters))
        self._stored_times_s, self._is_complete = stored_times_s, is_complete
        self._decoded_times_s: list[float] = []

    def iter_frames(
        self, from_s: float = 0.0, from_keyframe: bool = False
    ) -> Iterator[DecodedFrame]:
        first_index = bisect_left(self._stored_times_s, from_s - TIMESTAMP_TOLERANCE_S)
        stored_times_s = islice(self._stored_times_s, first_index, None)
        frames = zip(stored_times_s, self._iter_frames_from_index(first_index), strict=False)
        for index, (time_s, frame) in enumerate(frames):
            yield replace(frame, index=index, time_s=time_s, end_time_s=time_s)

    def _iter_frames_from_index(self, first_index: int) -> Iterator[DecodedFrame]:
        """Seek to the nearest frame whose time in the video is known, and count from there."""
        known_times_s = (self._probed_times_s if first_index else []) or self._decoded_times_s
        start_index = max(min(first_index, len(known_times_s) - 1), 0)
        frames = super().iter_frames(known_times_s[start_index] if start_index else 0.0)
        for index, frame in enumerate(frames, start_index):
            if index == len(self._decoded_times_s):
                self._decoded_times_s.append(frame.time_s)
            if index >= first_index:
                yield frame

    @cached_property
    def _probed_times_s(self) -> list[float]:
        """Every frame's time in the video, or none if the packets may not match the frames."""
        times_s: list[float] = []
        for chapter in self.chapters if self._is_complete else ():
            with SeekableVideoReader(chapter.path) as reader:
                times_s += [chapter.start_s + time_s for time_s in reader.probe_frame_times()]
        return times_s if len(times_s) == len(self._stored_times_s) else []
