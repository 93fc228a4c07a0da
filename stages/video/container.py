"""Opens a video file, and reads its packets with normalized timestamps."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import av
import av.logging

from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.limits import MAX_FRAME_AREA_PX
from finwake.stages.video.timestamps import Timestamp, estimate_frame_rate, normalize_timestamps

# FFmpeg also plays text, single images and playlists, none of which is a recording.
_NON_VIDEO_FORMATS = ("tty", "bin", "xbin", "adf", "idf", "image2", "hls", "concat", "dash", "sdp")
_MOTION_JPEG_SUFFIXES = (".mjpeg", ".mjpg")
# These may store no presentation timestamps, and FFmpeg's guesses are wrong for B-frames.
_DTS_ONLY_FORMATS = ("avi", "asf", "mxf")
RATE_SAMPLE_PACKETS = 48


def open_video(path: Path) -> av.container.InputContainer:
    """Open a local media file, or raise `FinwakeError` if it is missing or unreadable."""
    if not path.is_file():
        raise FinwakeError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    try:
        # A `Path` is never parsed as a URL or pattern, and the whitelist blocks nested URLs.
        # Overflow correction would read a clock reset in a transport stream as a 26 h wraparound.
        with av.logging.Capture():  # a failure is reported once, below
            return av.open(path, options={"protocol_whitelist": "file", "correct_ts_overflow": "0"})
    except av.FFmpegError as error:
        if isinstance(error, PermissionError):
            raise
        raise FinwakeError(
            f"{path} is not a video, or was cut off before its index was written"
        ) from error


def get_video_stream(container: av.container.InputContainer, path: Path) -> av.VideoStream:
    """Return the main video stream, or raise `FinwakeError` if there is none or it exceeds 8K."""
    name = container.format.name
    stream = container.streams.best("video")
    if (
        name in _NON_VIDEO_FORMATS
        or (name.endswith("_pipe") and path.suffix.lower() not in _MOTION_JPEG_SUFFIXES)
        or not isinstance(stream, av.VideoStream)
        or stream.codec_context is None
        or stream.disposition & av.stream.Disposition.attached_pic
    ):
        raise FinwakeError(f"{path} is not a video")
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * max(float(stream.sample_aspect_ratio or 1), 1) * height > MAX_FRAME_AREA_PX:
        raise FinwakeError(f"{path} is {width}×{height}, and the limit is 8K")
    stream.codec_context.thread_count = 1
    return stream


class PacketReader:
    """Demuxes the video stream. `decode_error` holds the first error that FFmpeg reports."""

    def __init__(self, path: Path) -> None:
        self.decode_error, self.packet_count = "", 0
        self.container = open_video(path)
        try:
            self.stream = get_video_stream(self.container, path)
        except FinwakeError:
            self.container.close()
            raise
        self._uses_dts = self.container.format.name in _DTS_ONLY_FORMATS
        self._packets = self._demux()
        self._buffered = deque(islice(self._packets, RATE_SAMPLE_PACKETS))
        timestamps_s = [time_s for time_s, _ in self._buffered if time_s is not None]
        stated_rates = filter(None, (self.stream.guessed_rate, self.stream.average_rate))
        self.has_timestamps = bool(timestamps_s)
        self.is_reordered = timestamps_s != sorted(timestamps_s)
        self.frame_rate = estimate_frame_rate(timestamps_s, list(map(float, stated_rates)))

    def read_packets(self) -> Iterator[tuple[Timestamp, av.Packet]]:
        """Yield every packet from the start of the file. Call it once, before any seek."""
        buffered = (self._buffered.popleft() for _ in range(len(self._buffered)))
        return normalize_timestamps(chain(buffered, self._packets), 1 / self.frame_rate)

    def seek_packets(self, timestamp_s: float) -> Iterator[tuple[Timestamp, av.Packet]]:
        """Yield the packets from a keyframe near `timestamp_s`, which is on the stream's clock."""
        self.container.seek(int(timestamp_s / (self.stream.time_base or 1)), stream=self.stream)
        return normalize_timestamps(self._demux(), 1 / self.frame_rate, is_stream_start=False)

    @contextmanager
    def record_decode_errors(self) -> Iterator[None]:
        """Suppress FFmpeg's errors. Only its log reveals that a Matroska file is truncated."""
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        with av.logging.Capture() as log:
            try:
                yield
            except av.FFmpegError as error:
                log.append((av.logging.ERROR, "", str(error.strerror)))
        if log and not self.decode_error:
            self.decode_error = log[0][2].strip()

    def _demux(self) -> Iterator[tuple[float | None, av.Packet]]:
        packets = self.container.demux(self.stream)
        tick_s = float(self.stream.time_base or 1)
        while True:
            packet = None
            with self.record_decode_errors():
                packet = next(packets, None)
            if packet is None:
                return
            if packet.size:
                self.packet_count += 1
                ticks = packet.dts if self._uses_dts else packet.pts
                yield None if ticks is None else ticks * tick_s, packet
