"""Reads a recording from a position other than its start."""

import math
import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, dropwhile, islice

import av
import numpy as np
from msgspec import Struct

from finwake.stages.video.probing import probe_video, scan_packets
from finwake.stages.video.reader import DecodedFrame, VideoReader
from finwake.stages.video.timestamps import MAX_REORDER_FRAMES, is_stalled

TIMESTAMP_TOLERANCE_S = 0.0002  # by which two readings of one frame's time may differ
# Tried in turn, since a seek in a file with no index can land after its target.
SEEK_BACK_S = (0, 2, 12, 60)
RESUME_PREROLL_S = 2  # a deinterlacer and an open GOP need the preceding frames
DURATION_TOLERANCE_FRAMES = 2
INTERVAL_TOLERANCE = 0.25  # of the frame interval


class ReaderPosition(Struct, frozen=True):
    """A frame of one file, and the reader's state at that frame."""

    index: int
    time_s: float
    checksum: int = 0  # of the image
    has_clock_reset: bool = False
    packet_count: int = 0
    decode_error: str = ""


class SeekableVideoReader(VideoReader):
    def probe_duration(self) -> float:
        """Use an MP4's stated duration if its frame count confirms it, or else scan the packets."""
        stream = self._stream
        stated_s = float((stream.duration or 0) * (stream.time_base or 0))
        is_indexed = "mp4" in self._container.format.name and stream.frames
        if is_indexed and abs(stated_s * self.fps - stream.frames) < DURATION_TOLERANCE_FRAMES:
            return stated_s
        return probe_video(self.path, sys.maxsize, math.inf)[1]

    def probe_frame_times(self) -> list[float]:
        """Return one time for each packet, or none if a stored timestamp is out of sequence."""
        times_s = sorted(
            timestamp.time_s - self.first_pts_s for timestamp, _ in scan_packets(self.path)
        )
        # An outlier leaves a gap or a duplicate, and only decoding shows which frame it moved.
        errors = np.diff(times_s) * self.fps - 1
        has_outlier = (errors < -INTERVAL_TOLERANCE).any() or (
            errors[-MAX_REORDER_FRAMES:] > INTERVAL_TOLERANCE
        ).any()
        return (
            [] if has_outlier else [time_s for time_s in times_s if time_s > -TIMESTAMP_TOLERANCE_S]
        )

    def read_from(self, time_s: float, duration_s: float = 0.0) -> Iterator[DecodedFrame]:
        """Yield frames from one at or before `time_s`. After a seek, their indices are arbitrary.

        `duration_s` is the known duration, which exceeds the stated one if the clock resets.
        """
        if time_s <= TIMESTAMP_TOLERANCE_S:
            yield from self
        elif not self._is_clock_reset_likely(duration_s) and (frames := self._seek_frames(time_s)):
            yield from frames
        else:
            with SeekableVideoReader(self.path) as reader:
                yield from reader._scan_to_keyframe(time_s)

    def get_position(self, frame: DecodedFrame) -> ReaderPosition:
        """`frame` is the latest frame of a pass that began at the start or at another position."""
        return ReaderPosition(
            frame.index,
            frame.time_s,
            self._compute_checksum(frame),
            self._has_clock_reset,
            self._demuxer.packet_count,
            self.decode_error,
        )

    def resume_by_seeking(self, position: ReaderPosition) -> Iterator[DecodedFrame] | None:
        """Return the frames after `position`, or None if a seek does not find that frame."""
        if position.has_clock_reset:  # a timestamp can then belong to two frames
            return None
        frames = self._seek_frames(position.time_s - RESUME_PREROLL_S) or iter(())
        frame = next((frame for frame in frames if frame.time_s >= position.time_s), None)
        expected = position.time_s, position.checksum
        if not frame or (frame.time_s, self._compute_checksum(frame)) != expected:
            return None
        self._demuxer.packet_count, self._demuxer.decode_error = (
            position.packet_count,
            position.decode_error,
        )
        return (
            replace(frame, index=index) for index, frame in enumerate(frames, position.index + 1)
        )

    def resume_by_decoding(self, position: ReaderPosition) -> Iterator[DecodedFrame]:
        """Return the frames after `position` of an unread file, by decoding all before it."""
        frames = iter(self)
        next(islice(frames, position.index, None), None)
        return frames

    def _is_clock_reset_likely(self, duration_s: float) -> bool:
        stated_s = (self._container.duration or 0) / av.time_base
        is_concatenable = self._container.format.flags & av.format.Flags.ts_discont.value
        is_too_short = stated_s < duration_s - DURATION_TOLERANCE_FRAMES / self.fps
        return is_too_short and bool(stated_s or is_concatenable)

    def _seek_frames(self, time_s: float) -> Iterator[DecodedFrame] | None:
        # With timestamps in decoding order, the first frames of an open GOP get early times.
        is_ambiguous = self._stream.codec_context.has_b_frames and not self._demuxer.is_reordered
        preroll_s = MAX_REORDER_FRAMES / self.fps if is_ambiguous else 0
        limit_s = self.first_pts_s + time_s - preroll_s + TIMESTAMP_TOLERANCE_S
        for back_s in SEEK_BACK_S if self._demuxer.has_timestamps else ():
            if limit_s - back_s <= self.first_pts_s + TIMESTAMP_TOLERANCE_S:
                break
            try:
                packets = self._demuxer.seek_packets(limit_s - back_s)
            except av.FFmpegError:
                break
            first_packets = list(islice(packets, 2))
            if first_packets[1:] and is_stalled(
                [timestamp.time_s for timestamp, _ in first_packets]
            ):
                continue  # only earlier packets give these their times
            frames = self._decode_packets(chain(first_packets, packets))
            first = next(frames, None)
            if first and self.first_pts_s <= (first.time or 0) <= limit_s:
                return self._number_frames(chain([first], frames))
        return None

    def _scan_to_keyframe(self, time_s: float) -> Iterator[DecodedFrame]:
        """Yield frames of an unread file from a keyframe before `time_s`, with no seek."""
        limit_s = self.first_pts_s + time_s - MAX_REORDER_FRAMES / self.fps
        keyframe_index = 0
        for index, (timestamp, packet) in enumerate(scan_packets(self.path)):
            if timestamp.time_s > limit_s:
                break
            if packet.is_keyframe and not timestamp.is_estimate:
                keyframe_index = index
        if not keyframe_index:
            return iter(self)
        self._stream.codec_context.flush_buffers()
        frames = self._decode_packets(islice(scan_packets(self.path), keyframe_index, None))
        return self._number_frames(dropwhile(lambda frame: not frame.key_frame, frames))

    def _compute_checksum(self, frame: DecodedFrame) -> int:
        return zlib.crc32(self.convert_frame(frame).data)
