"""Remuxes a camera's packets to Matroska, which stays playable after a power failure."""

import io
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, NamedTuple

import av
import numpy as np

from finwake.stages.video.streams.base import EncodedFrame
from finwake.stages.video.streams.nal import NAL_FORMATS, split_nal_units
from finwake.stages.video.streams.timestamps import MAX_REORDER_MS
from finwake.stages.video.writer import KEYFRAME_INTERVAL, LowLatencyEncoder

VIDEO_FILE = "video.mkv"
CHAPTER_FILE_PATTERN = "video-{}.mkv"  # a file holds one codec, and a camera can change codec
CLUSTER_MS = 200  # with SYNC_INTERVAL_S, bounds the loss on power failure
SYNC_INTERVAL_S = 0.4
MAX_BACKLOG_FRAMES = 1800  # queued for a slow disk; bounds memory
_MILLISECOND = Fraction(1, 1000)


def get_video_path(dive_directory: Path, file_index: int) -> Path:
    return (
        dive_directory / (CHAPTER_FILE_PATTERN.format(file_index + 1) if file_index else VIDEO_FILE)
    ).absolute()


class Placeholders(NamedTuple):
    """Black frames, evenly spaced, that replace frames which could not be recorded."""

    frame_count: int
    start_ms: int
    end_ms: int  # exclusive
    size: tuple[int, int]


class _QueuedFrame(NamedTuple):
    encoded_frame: EncodedFrame
    time_ms: int
    size: tuple[int, int]


class StreamRecorder:
    """Writes in its own thread. A disk error sets `error_message` and is not raised.

    The caller adds no frames once `error_message` is set, because a gap inside a file would shift
    the indices of later frames.

    Args:
        directory: The dive directory.
        reserve_bytes: The free space below which `error_message` is set.
        file_start_times_s: The dive's earlier files.
        placeholders: Written as a separate file, before the added frames.
    """

    def __init__(
        self,
        directory: Path,
        reserve_bytes: int = 0,
        file_start_times_s: dict[str, float] | None = None,
        placeholders: Placeholders | None = None,
    ) -> None:
        self.file_start_times_s = file_start_times_s or {}  # by path
        self.error_message = ""
        self._directory, self._reserve_bytes, self._is_stopped = directory, reserve_bytes, False
        self._check_free_space()
        self._queue: SimpleQueue[_QueuedFrame | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write_files, args=[placeholders], daemon=True)
        self._thread.start()

    @property
    def is_writing(self) -> bool:
        return self._thread.is_alive()

    def add_frame(self, encoded_frame: EncodedFrame, time_ms: int, size: tuple[int, int]) -> None:
        self._queue.put(_QueuedFrame(encoded_frame, time_ms, size))
        if self._queue.qsize() > MAX_BACKLOG_FRAMES:
            self.error_message = self.error_message or "the disk is too slow"

    def stop_writing(self) -> None:
        """Make the thread write the queued frames and close the file, without waiting for it."""
        if not self._is_stopped:
            self._is_stopped = True
            self._queue.put(None)

    def close(self) -> None:
        self.stop_writing()
        self._thread.join()

    def _check_free_space(self) -> None:
        if shutil.disk_usage(self._directory).free < self._reserve_bytes:
            reserve = f"{self._reserve_bytes / 1e9:g} GB"
            self.error_message = f"the disk's free space is below the reserve of {reserve}"

    def _write_files(self, placeholders: Placeholders | None) -> None:
        try:
            if placeholders:
                black_frames = _iter_black_frames(placeholders)
                self._write_file(next(black_frames), lambda _: next(black_frames, None))
            entry = self._queue.get()
            while entry:
                entry = self._write_file(entry, self._wait_for_frame)
        except (OSError, av.FFmpegError) as error:
            self.error_message = str(error.strerror)

    def _wait_for_frame(self, file: IO[bytes]) -> _QueuedFrame | None:
        try:
            return self._queue.get(timeout=SYNC_INTERVAL_S)
        except Empty:
            os.fsync(file)
            return self._queue.get()

    def _write_file(
        self, first: _QueuedFrame, get_next_frame: Callable[[IO[bytes]], _QueuedFrame | None]
    ) -> _QueuedFrame | None:
        """Write frames until the end or a codec change, and return the first unwritten one."""
        path = get_video_path(self._directory, len(self.file_start_times_s))
        codec = first.encoded_frame.codec
        options = {"cluster_time_limit": str(CLUSTER_MS), "flush_packets": "1"}
        with ExitStack() as cleanup:
            file = cleanup.enter_context(path.open("xb"))
            cleanup.callback(os.fsync, file)
            self.file_start_times_s = self.file_start_times_s | {str(path): first.time_ms / 1000}
            _sync_directory(self._directory)
            muxer = cleanup.enter_context(av.open(str(path), "w", "matroska", None, options))
            width, height = first.size
            stream = muxer.add_mux_stream(codec, width=width, height=height, time_base=_MILLISECOND)
            entry: _QueuedFrame | None = first
            dts_ms, last_sync_s = 0, 0.0
            while entry and entry.encoded_frame.codec == codec:
                # RTP carries only the PTS, and the muxer requires a non-decreasing DTS.
                dts_ms = max(dts_ms, entry.time_ms - MAX_REORDER_MS)
                packet = av.Packet(entry.encoded_frame.data)
                packet.stream, packet.time_base = stream, _MILLISECOND
                packet.pts, packet.dts = max(entry.time_ms, dts_ms), dts_ms
                packet.is_keyframe = entry.encoded_frame.is_keyframe or entry is first
                muxer.mux(packet)
                if time.monotonic() - last_sync_s >= SYNC_INTERVAL_S:
                    os.fsync(file)
                    self._check_free_space()
                    last_sync_s = time.monotonic()
                entry = get_next_frame(file)
        return entry


def _iter_black_frames(placeholders: Placeholders) -> Iterator[_QueuedFrame]:
    """One encoded group of pictures is repeated, so a long gap costs no more encoding."""
    frame_count, start_ms, end_ms, size = placeholders
    encoder, image = LowLatencyEncoder(), np.zeros((size[1], size[0], 3), np.uint8)
    black_frame = av.VideoFrame.from_ndarray(image).reformat(format="yuv420p")
    packets = cycle(encoder.encode_frame(black_frame) for _ in range(KEYFRAME_INTERVAL))
    for index, (data, is_keyframe) in enumerate(islice(packets, frame_count)):
        time_ms = start_ms + round(index * (end_ms - start_ms) / frame_count)
        yield _QueuedFrame(EncodedFrame("h264", data, None, 0.0, is_keyframe), time_ms, size)


def _sync_directory(directory: Path) -> None:
    """Make the directory entry of a new file durable."""
    if os.name == "nt":  # Windows cannot open a directory
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


HEAD_BYTES, TAIL_BYTES = 1 << 16, 32 << 20  # searched for the first and last clusters
_CLUSTER, _TIMESTAMP, _BLOCK = b"\x1f\x43\xb6\x75", b"\xe7", b"\xa3"  # Matroska element IDs


def find_last_complete_cluster(path: Path) -> tuple[int, set[int]]:
    """Return the end offset of the last complete cluster, and its frame times in milliseconds."""
    if not path.exists():
        return 0, set()
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).partition(_CLUSTER)[0]
        offset = file.seek(max(path.stat().st_size - TAIL_BYTES, 0))
        tail = file.read()
    start = len(tail)
    while (start := tail.rfind(_CLUSTER, 0, start)) >= 0:
        size_length = 9 - int.from_bytes(tail[start + 4 : start + 5]).bit_length()
        end = (
            start
            + 4
            + size_length
            + int.from_bytes(tail[start + 4 : start + 4 + size_length]) % (1 << 7 * size_length)
        )
        if end <= len(tail):
            with (
                suppress(av.FFmpegError),
                av.open(io.BytesIO(head + tail[start:end]), "r") as container,
            ):
                if times_ms := {
                    packet.pts for packet in container.demux() if packet.pts is not None
                }:
                    return offset + end, times_ms
    return 0, set()


def encode_cluster(encoded_frame: EncodedFrame, time_ms: int) -> bytes:
    """Return a one-frame cluster to append to an unclosed file, which FFmpeg cannot do."""
    data = encoded_frame.data
    if encoded_frame.codec in NAL_FORMATS:
        data = b"".join(len(unit).to_bytes(4) + unit for unit in split_nal_units(data))
    # Track 1, at the cluster's timestamp.
    block = bytes([0x81, 0, 0, 0x80 * encoded_frame.is_keyframe]) + data
    timestamp = _encode_element(_TIMESTAMP, time_ms.to_bytes(8))
    return _encode_element(_CLUSTER, timestamp + _encode_element(_BLOCK, block))


def _encode_element(element_id: bytes, body: bytes) -> bytes:
    return element_id + (1 << 56 | len(body)).to_bytes(8) + body
