"""H.264 encoding: video files with audio, and a low-latency encoder for streams."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.video.frame import PictureType

from finwake.stages.core.types import Image

# MP4 stores the delay from decoding to display in 31 bits, which is 19 hours of these ticks.
TICK_S = Fraction(1, 30_000)
MAX_GAP_S = 9 * 3600  # in a longer gap, the last image is repeated
REPEAT_INTERVAL_S = 3600
CONTAINER_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}


def write_video(
    path: Path,
    frames: Iterable[tuple[float, Image]],
    fps: float,
    crf: int = 20,
    audio_streams: Iterable[Iterator[av.AudioFrame]] = (),
) -> None:
    """Encode (time in seconds, image) pairs as H.264, with `audio_streams` as AAC.

    The suffix of `path` selects the container. `fps` is the nominal frame rate, and a lower `crf`
    gives higher quality and a larger file.

    Raises:
        OSError: The file cannot be written.
    """
    with _open_output(path) as container:
        options = {"crf": str(crf), "preset": "veryfast", "threads": "2"}
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        stream.time_base = stream.codec_context.time_base = TICK_S
        stream.codec_context.colorspace = 6  # BT.601, which the conversion from BGR uses
        stream.codec_context.thread_type = "FRAME"  # encodes while the next image is produced
        audio_writers = [
            _AudioWriter(container, first_frame, audio_frames)
            for audio_frames in audio_streams
            if (first_frame := next(audio_frames, None))
        ]
        ticks = -1
        for time_s, image in _repeat_in_gaps(frames):
            frame = av.VideoFrame.from_ndarray(_pad_to_even_size(image), "bgr24")
            if ticks < 0:
                stream.codec_context.height, stream.codec_context.width = frame.height, frame.width
            ticks = max(round(time_s / TICK_S), ticks + 1)
            frame.pts, frame.time_base = ticks, TICK_S
            container.mux(stream.encode(frame))
            for audio_writer in audio_writers:
                audio_writer.write_until(time_s + 1 / fps)
        if ticks >= 0:
            packets = stream.encode()
            if packets and container.format.name != "matroska":
                _extend_last_packet(packets[-1], ticks, round(1 / fps / TICK_S))
            container.mux(packets)
            for audio_writer in audio_writers:
                container.mux(audio_writer.stream.encode())


@contextmanager
def _open_output(path: Path) -> Iterator[av.container.OutputContainer]:
    """Raise a failed write as an `OSError` for `path`, and not the failed close that follows it."""
    try:
        container = av.open(path, "w", format=CONTAINER_FORMATS[path.suffix.lower()])
        try:
            yield container
            container.close()
        finally:
            with suppress(av.FFmpegError):
                container.close()
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _repeat_in_gaps(images: Iterable[tuple[float, Image]]) -> Iterator[tuple[float, Image]]:
    previous_s, previous_image = 0.0, None
    for time_s, image in images:
        if previous_image is not None and (gap_s := time_s - previous_s) > MAX_GAP_S:
            for elapsed_s in range(REPEAT_INTERVAL_S, int(gap_s), REPEAT_INTERVAL_S):
                yield previous_s + elapsed_s, previous_image
        previous_s, previous_image = time_s, image
        yield time_s, image


def _extend_last_packet(packet: av.Packet, last_pts: int, frame_ticks: int) -> None:
    """MP4 sums durations in decoding order, which would hide the frames after a late gap."""
    packet.duration = max(last_pts - (packet.dts or 0) - frame_ticks, frame_ticks)


class _AudioWriter:
    def __init__(
        self,
        container: av.container.OutputContainer,
        first_frame: av.AudioFrame,
        frames: Iterator[av.AudioFrame],
    ) -> None:
        self.stream = container.add_stream("aac", first_frame.rate, {"aac_coder": "fast"})
        self._container, self._frames = container, frames
        self._next_frame: av.AudioFrame | None = first_frame

    def write_until(self, time_s: float) -> None:
        while self._next_frame and (self._next_frame.time or 0) < time_s:
            self._container.mux(self.stream.encode(self._next_frame))
            self._next_frame = next(self._frames, None)


def _pad_to_even_size(image: Image) -> Image:
    """Pad `image` to even dimensions, which 4:2:0 chroma subsampling requires."""
    pad_bottom, pad_right = (dimension % 2 for dimension in image.shape[:2])
    if pad_bottom or pad_right:
        return cv2.copyMakeBorder(image, 0, pad_bottom, 0, pad_right, cv2.BORDER_REPLICATE)
    return image


KEYFRAME_INTERVAL = 30  # frames; a shorter one recovers from loss sooner, at a higher bit rate
_LOW_LATENCY_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "25", "threads": "1"}


class LowLatencyEncoder:
    """Encodes like a live camera: no frame delay, and parameter sets with each keyframe."""

    def __init__(self) -> None:
        self._codec: av.VideoCodecContext | None = None
        self._frame_count = 0

    def encode_frame(self, frame: av.VideoFrame) -> tuple[bytes, bool]:
        """Return the frame as an Annex B byte stream, and whether it is a keyframe."""
        size = frame.width + frame.width % 2, frame.height + frame.height % 2
        if not self._codec or (self._codec.width, self._codec.height) != size:
            self._codec = av.CodecContext.create("libx264", "w")
            self._codec.width, self._codec.height = size
            self._codec.pix_fmt, self._codec.time_base = "yuv420p", Fraction(1, 30)
            self._codec.gop_size, self._codec.options = (
                KEYFRAME_INTERVAL,
                dict(_LOW_LATENCY_OPTIONS),
            )
        frame = frame.reformat(*size, "yuv420p", threads=1)
        frame.pts, frame.time_base, frame.pict_type = (
            self._frame_count,
            Fraction(1, 30),
            PictureType.NONE,
        )
        self._frame_count += 1
        (packet,) = self._codec.encode(frame)
        return bytes(packet), packet.is_keyframe
