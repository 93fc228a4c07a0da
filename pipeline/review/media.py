"""Decodes a dive's frames and crops for the page, each kind of work in its own thread."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from finwake.pipeline.rendering.crops import TrackBoxes, extract_crop_sequence, extract_track_crop
from finwake.pipeline.storage.database import DiveDatabase, FrameRecord
from finwake.pipeline.storage.video_lookup import iter_dive_images, open_dive_video
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.image_ops import encode_jpeg
from finwake.stages.core.types import Image
from finwake.stages.video.multi_file import MultiFileVideoReader

MAX_IMAGE_SIZE_PX = 1920  # the longer side
FRAME_CACHE_SIZE = 150
MAX_DECODE_AHEAD_FRAMES = 30  # a frame this near is reached by decoding on, not by seeking
# A backward step would decode from the previous keyframe, so earlier frames are cached in advance:
# this many, whenever one of the nearest half of them is missing.
PREFETCH_FRAMES = 40
SEQUENCE_CROP_COUNT, SEQUENCE_DURATION_S = 12, 1.2


class VideoWorker:
    """A thread with its own database connection and video reader, opened on first use."""

    def __init__(self, dive_directory: Path, video_path: Path | None) -> None:
        self._directory, self._video_path = dive_directory, video_path
        self._executor, self._resources = ThreadPoolExecutor(1), ExitStack()

    def submit[Result](self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        """Call `function` with the database, the video reader and `arguments`."""
        return self._executor.submit(lambda: function(self._dive, self._video, *arguments))

    def close(self) -> None:
        self._executor.submit(self._resources.close)
        self._executor.shutdown(wait=False)

    @cached_property
    def _dive(self) -> DiveDatabase:
        return self._resources.enter_context(DiveDatabase(self._directory, check_integrity=False))

    @cached_property
    def _video(self) -> MultiFileVideoReader:
        return self._resources.enter_context(open_dive_video(self._dive, self._video_path))


class FrameCache:
    """Serves frames as JPEG, quickly for steps in both directions."""

    def __init__(self, dive_directory: Path, video_path: Path | None) -> None:
        self._worker = VideoWorker(dive_directory, video_path)
        self._prefetch_worker = VideoWorker(dive_directory, video_path)
        self._images: OrderedDict[int, bytes] = OrderedDict()
        self._lock = threading.Lock()
        self._stream: Iterator[tuple[FrameRecord, Any, Image]] = iter(())
        self._stream_index: int | None = None  # of the latest frame from `_stream`
        self._requested_index = 0

    def request_image(self, frame_index: int) -> Future[bytes]:
        return self._worker.submit(self._get_image, frame_index)

    def close(self) -> None:
        self._requested_index = -1  # ends any prefetch
        self._worker.close()
        self._prefetch_worker.close()

    def _get_image(self, dive: DiveDatabase, video: MultiFileVideoReader, index: int) -> bytes:
        is_forward_step = 0 < index - self._requested_index <= MAX_DECODE_AHEAD_FRAMES
        self._requested_index = index
        content = self._images.get(index) or self._decode_image(dive, video, index)
        self._store_image(index, content)
        if index and not is_forward_step:
            self._prefetch_worker.submit(self._prefetch_images)
        return content

    def _decode_image(self, dive: DiveDatabase, video: MultiFileVideoReader, index: int) -> bytes:
        previous_index, self._stream_index = self._stream_index, None
        if previous_index is None or not 0 < index - previous_index <= MAX_DECODE_AHEAD_FRAMES:
            self._stream = iter_dive_images(dive, video, index)
        for frame, _, image in self._stream:
            if frame.frame_index >= index:
                self._stream_index = frame.frame_index
                return encode_jpeg(image, MAX_IMAGE_SIZE_PX)
        raise FinwakeError(f"the video has no frame {index}")

    def _prefetch_images(self, dive: DiveDatabase, video: MultiFileVideoReader) -> None:
        index = self._requested_index
        nearest_frames = dive.iter_frames(max(index - PREFETCH_FRAMES // 2, 0), index - 1)
        missing = [row.frame_index for row in nearest_frames if row.frame_index not in self._images]
        if not missing:
            return
        first_index, last_index = max(missing[-1] - PREFETCH_FRAMES, 0), missing[-1]
        for frame, _, image in iter_dive_images(dive, video, first_index, last_index):
            if not first_index <= self._requested_index <= last_index + PREFETCH_FRAMES:
                return
            if frame.frame_index not in self._images:
                self._store_image(frame.frame_index, encode_jpeg(image, MAX_IMAGE_SIZE_PX))

    def _store_image(self, index: int, content: bytes) -> None:
        with self._lock:
            self._images[index] = content
            self._images.move_to_end(index)
            if len(self._images) > FRAME_CACHE_SIZE:
                self._images.popitem(last=False)


def encode_crop(_: DiveDatabase, video: MultiFileVideoReader, track: TrackBoxes) -> bytes:
    crop = extract_track_crop(video, track)
    return _encode_crops([] if crop is None else [crop])


def encode_crop_sequence(_: DiveDatabase, video: MultiFileVideoReader, track: TrackBoxes) -> bytes:
    """Return consecutive crops of the track, side by side in one JPEG."""
    crops = extract_crop_sequence(video, track, SEQUENCE_CROP_COUNT, SEQUENCE_DURATION_S)
    return _encode_crops(crops)


def _encode_crops(crops: list[Image]) -> bytes:
    if not crops:
        raise FinwakeError("the video has no frame of this track")
    image = np.hstack(crops)
    return encode_jpeg(image)
