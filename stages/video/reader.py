"""Reads a recording as a player would show it, with each frame's own time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Self

import av
from av.video.frame import PictureType

from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Image
from finwake.stages.video.container import PacketReader
from finwake.stages.video.conversion import FrameConverter, deinterlace_frames
from finwake.stages.video.timestamps import DisplayTimeAssigner, Timestamp, enforce_increasing_times

_TICKS_PER_S = 10**9
_TIME_BASE = Fraction(1, _TICKS_PER_S)


@dataclass(frozen=True, slots=True)
class DecodedFrame:
    index: int
    time_s: float
    end_time_s: float  # when the next frame replaces it
    av_frame: av.VideoFrame


class VideoReader:
    """One pass over a video file. Corrupt data is skipped and reported in `decode_error`.

    Raises:
        FinwakeError: `path` is not a video, or has no decodable frame.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._demuxer = PacketReader(path)
        self._container, self._stream = self._demuxer.container, self._demuxer.stream
        self.fps = self._demuxer.frame_rate
        self._has_clock_reset = False
        self._frames = self._decode_packets(self._demuxer.read_packets())
        first_frame = next(self._frames, None)
        if first_frame is None:
            self._container.close()
            raise FinwakeError(f"{path} holds no frame that can be decoded")
        self._first_frame = first_frame
        self.first_pts_s = first_frame.time or 0.0  # on the stream's clock
        self._converter = FrameConverter(first_frame, float(self._stream.sample_aspect_ratio or 1))
        self.width, self.height = self._converter.width, self._converter.height

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    @property
    def decode_error(self) -> str:
        return self._demuxer.decode_error

    @property
    def estimated_frame_count(self) -> int | None:
        """The frame count according to the header, which is accurate enough for a progress bar."""
        start_s = max(self.first_pts_s, 0) if "matroska" in self._container.format.name else 0
        duration_s = (self._container.duration or 0) / av.time_base - start_s
        return self._stream.frames or (round(duration_s * self.fps) if duration_s > 0 else None)

    def convert_frame(self, frame: DecodedFrame, out: Image | None = None) -> Image:
        return self._converter.convert_frame(frame.av_frame, out)

    def __iter__(self) -> Iterator[DecodedFrame]:
        return self._number_frames(chain([self._first_frame], self._frames))

    def _number_frames(
        self, frames: Iterable[av.VideoFrame], index: int = 0
    ) -> Iterator[DecodedFrame]:
        """Deinterlace `frames`, and yield them numbered from `index` and timed from the first."""
        frames = deinterlace_frames(frames)
        frame = next(frames, None)
        while frame:
            next_frame = next(frames, None)
            time_s = (frame.time or 0) - self.first_pts_s
            end_time_s = time_s + 1 / self.fps
            if next_frame:
                end_time_s = (next_frame.time or 0) - self.first_pts_s
            yield DecodedFrame(index, round(time_s, 6), round(end_time_s, 6), frame)
            index, frame = index + 1, next_frame
        if max(index, self._demuxer.packet_count) < self._stream.frames and not self.decode_error:
            self._demuxer.decode_error = f"it ends after {index} of {self._stream.frames} frames"

    def _decode_packets(
        self, packets: Iterable[tuple[Timestamp, av.Packet]]
    ) -> Iterator[av.VideoFrame]:
        """Yield frames in display order, with increasing times on the stream's clock."""
        for time_s, frame in enforce_increasing_times(self._run_decoder(packets), 1 / self.fps):
            frame.time_base = _TIME_BASE
            frame.pts = round(time_s * _TICKS_PER_S)
            yield frame

    def _run_decoder(
        self, packets: Iterable[tuple[Timestamp, av.Packet]]
    ) -> Iterator[tuple[float | None, av.VideoFrame]]:
        assigner, decoder = DisplayTimeAssigner(), self._stream.codec_context
        for timestamp, packet in chain(packets, [(None, None)]):
            if timestamp and packet is not None:
                self._has_clock_reset |= bool(timestamp.offset_s)
                time_s = None if timestamp.is_estimate else timestamp.time_s
                # The decoder copies `pts` to the packet's frame without interpreting it.
                packet.pts = None if time_s is None else round(time_s * _TICKS_PER_S)
                assigner.add_packet(time_s)
            frames: list[av.VideoFrame] = []
            with self._demuxer.record_decode_errors():
                frames = decoder.decode(packet)
            for index, frame in enumerate(frames):
                time_s = None if frame.pts is None else frame.pts / _TICKS_PER_S
                depth = (0 if packet is None else decoder.reorder_depth) + len(frames) - index - 1
                yield assigner.assign_time(time_s, frame.pict_type == PictureType.B, depth), frame
