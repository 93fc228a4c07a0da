"""Decodes a live stream, giving each frame the index that it has in the saved video."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import av

from finwake.stages.core.limits import MAX_FRAME_AREA_PX
from finwake.stages.video.streams.base import EncodedFrame
from finwake.stages.video.streams.timestamps import TimestampNormalizer

MAX_PENDING_FRAMES = 600  # buffered until the stream's first frame decodes
MAX_PIXEL_ASPECT_RATIO = 4.0  # no camera exceeds it, but a corrupt stream may state any value

type SaveCallback = Callable[[EncodedFrame, int, tuple[int, int]], None]


@dataclass(frozen=True, slots=True)
class DecodedStreamFrame:
    index: int
    time_s: float
    arrival_time_s: float
    av_frame: av.VideoFrame
    pixel_aspect_ratio: float


class DecoderState(NamedTuple):
    """The state that another decoder needs to continue the frame indices and the clock."""

    frame_count: int
    max_pts_ms: int  # over the frames so far
    first_pts_ms: int
    origin_s: float


class StreamDecoder:
    """Passes exactly the frames that it decodes or skips to `save_frame`."""

    def __init__(self, save_frame: SaveCallback) -> None:
        self.frame_count = 0
        self._save_frame, self._normalizer = save_frame, TimestampNormalizer()
        self._decoder: av.VideoCodecContext | None = None
        self._size: tuple[int, int] | None = None  # None until a frame has decoded
        self._pending_frames: deque[tuple[EncodedFrame, int]] = deque(maxlen=MAX_PENDING_FRAMES)
        self._first_pts_ms: int | None = None
        self._time_s, self._max_pts_ms = -1.0, -1
        self._is_stream_intact = True  # no loss since the last keyframe

    @property
    def state(self) -> DecoderState:
        return DecoderState(
            self.frame_count, self._max_pts_ms, self._first_pts_ms or 0, self._normalizer.origin_s
        )

    def restore_state(self, state: DecoderState) -> None:
        self.frame_count, self._max_pts_ms, self._first_pts_ms, origin_s = state
        self._time_s = (state.max_pts_ms - state.first_pts_ms) / 1000
        self._normalizer.restore_state(origin_s, state.max_pts_ms)

    @property
    def origin_s(self) -> float:
        """The monotonic time at which `time_s` was 0."""
        return self._normalizer.origin_s + (self._first_pts_ms or 0) / 1000

    def decode_frame(self, encoded_frame: EncodedFrame) -> list[DecodedStreamFrame]:
        decoded_frames = []
        if not self._decoder or self._decoder.name != encoded_frame.codec:
            decoded_frames += self.flush_frames(encoded_frame.arrival_time_s)
            self._decoder, self._size = _create_decoder(encoded_frame.codec), None
            self._pending_frames.clear()
        self._is_stream_intact = self._is_intact(encoded_frame, self._is_stream_intact)
        packet = av.Packet(encoded_frame.data)
        packet.pts = time_ms = self._normalizer.normalize_timestamp(encoded_frame)
        self._pending_frames.append((encoded_frame, time_ms))
        if frames := list(self._decode_packet(packet, encoded_frame.arrival_time_s)):
            self._size = frames[-1].av_frame.width, frames[-1].av_frame.height
        while self._size and self._pending_frames:
            self._save_frame(*self._pending_frames.popleft(), self._size)
        return decoded_frames + frames

    def can_skip(self, encoded_frames: list[EncodedFrame]) -> bool:
        """Return whether `skip_frames` would save all of `encoded_frames`."""
        return self._is_intact(encoded_frames[0], self._is_stream_intact) and all(
            self._is_intact(frame, True) for frame in encoded_frames
        )

    def skip_frames(
        self, encoded_frames: list[EncodedFrame], is_end_of_stream: bool = False
    ) -> list[DecodedStreamFrame]:
        """Save frames without decoding them, and return the frames flushed from the decoder.

        The next frame to decode must be a keyframe. Between a loss and the next keyframe the frame
        count is unknown without decoding, so those frames are dropped unless `is_end_of_stream`.
        """
        if not self._size or not self._decoder:
            return []
        decoded_frames = self.flush_frames(encoded_frames[0].arrival_time_s)
        for encoded_frame in encoded_frames:
            self._is_stream_intact = self._is_intact(encoded_frame, self._is_stream_intact)
            if self._is_stream_intact or (
                is_end_of_stream and encoded_frame.codec == self._decoder.name
            ):
                time_ms = self._normalizer.normalize_timestamp(encoded_frame)
                self.frame_count, self._max_pts_ms = (
                    self.frame_count + 1,
                    max(self._max_pts_ms, time_ms),
                )
                self._save_frame(encoded_frame, time_ms, self._size)
        return decoded_frames

    def flush_frames(self, now_s: float) -> list[DecodedStreamFrame]:
        """Return the frames in the decoder's reorder buffer."""
        if not self._decoder or not self._size:
            return []
        decoded_frames = list(self._decode_packet(None, now_s))
        self._decoder.flush_buffers()
        return decoded_frames

    def _is_intact(self, encoded_frame: EncodedFrame, is_previous_intact: bool) -> bool:
        is_same_codec = self._decoder is not None and encoded_frame.codec == self._decoder.name
        return (
            is_same_codec
            and not encoded_frame.is_corrupt
            and (encoded_frame.is_keyframe or is_previous_intact)
        )

    def _decode_packet(
        self, packet: av.Packet | None, arrival_time_s: float
    ) -> Iterator[DecodedStreamFrame]:
        assert self._decoder
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:
            return
        for frame in frames:
            time_ms = frame.pts or 0
            self._max_pts_ms = max(self._max_pts_ms, time_ms)
            if self._first_pts_ms is None:
                self._first_pts_ms = time_ms
            self._time_s = round(
                max((time_ms - self._first_pts_ms) / 1000, self._time_s + 0.001), 3
            )
            yield DecodedStreamFrame(
                self.frame_count,
                self._time_s,
                arrival_time_s,
                frame,
                self._get_pixel_aspect_ratio(frame),
            )
            self.frame_count += 1

    def _get_pixel_aspect_ratio(self, frame: av.VideoFrame) -> float:
        """Return the pixel aspect ratio that a player of the saved video will apply."""
        ratio = float((self._decoder and self._decoder.sample_aspect_ratio) or 1)
        is_within_limit = frame.width * frame.height * ratio <= MAX_FRAME_AREA_PX
        return (
            ratio
            if is_within_limit and 1 / MAX_PIXEL_ASPECT_RATIO <= ratio <= MAX_PIXEL_ASPECT_RATIO
            else 1.0
        )


def _create_decoder(codec: str) -> av.VideoCodecContext:
    decoder = av.CodecContext.create(codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1  # each additional thread adds one frame of latency
    decoder.options = {"max_pixels": str(MAX_FRAME_AREA_PX)}
    return decoder
