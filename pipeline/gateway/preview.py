"""Encodes the console's preview frames within a CPU budget."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import msgspec

from finwake.pipeline.gateway.publisher import serialize_tracks
from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.runtime.ring_buffer import FrameOverwrittenError
from finwake.stages.core.image_ops import encode_jpeg
from finwake.stages.core.messages import FrameResult
from finwake.stages.enhancement.enhancer import VideoEnhancer
from finwake.stages.workers.base import FrameBuffer

# A wider preview is sharper, and has a lower frame rate.
MAX_RAW_WIDTH_PX, MAX_ENHANCED_WIDTH_PX = 1280, 640
JPEG_QUALITY = 75
CPU_BUDGET = 0.2  # of one core, for all viewers; more is smoother, and takes CPU from tracking
FRAME_TIMEOUT_S = 1.0  # after which a viewer gets an empty response
_IDENTITY_POSE = 1 + 0j, 0j


class _Preview(NamedTuple):
    sequence_number: int
    header: dict[str, Any]
    jpeg: bytes


class PreviewEncoder:
    def __init__(self, state: LiveState, frame_buffer: FrameBuffer) -> None:
        self._state, self._frame_buffer = state, frame_buffer
        self._enhancer = VideoEnhancer()
        self._frame_arrived, self._encoding_lock = asyncio.Event(), asyncio.Lock()
        self._previews = dict.fromkeys((False, True), _Preview(-1, {}, b""))  # by `is_enhanced`
        self._next_encoding_time_s = 0.0
        self._executor = ThreadPoolExecutor(1)  # each extra thread would hold its own heap arena
        # The cumulative camera motion, as z' = rotation * z + translation on complex pixels.
        self._pose = _IDENTITY_POSE
        state.frame_listeners.append(self._handle_result)

    async def get_next_preview(self, sequence_number: int, is_enhanced: bool) -> tuple[int, bytes]:
        """Wait for a frame after `sequence_number`, and encode the latest.

        Returns:
            Its sequence number, and a 4-byte header length, the JSON header and the JPEG. On
            timeout, `sequence_number` and no bytes.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(FRAME_TIMEOUT_S):
                while (latest_number := self._get_latest_sequence_number()) <= sequence_number:
                    self._frame_arrived.clear()
                    await self._frame_arrived.wait()
            async with self._encoding_lock:
                # Another viewer may have encoded it while this one waited for the lock.
                if self._previews[is_enhanced].sequence_number < latest_number:
                    await self._update_preview(is_enhanced)
        preview = self._previews[is_enhanced]
        if preview.sequence_number <= sequence_number:
            return sequence_number, b""
        age_s = time.monotonic() - self._state.last_result_time_s
        header = msgspec.json.encode(preview.header | {"age_s": round(age_s, 3)})
        return preview.sequence_number, len(header).to_bytes(4) + header + preview.jpeg

    def _get_latest_sequence_number(self) -> int:
        results = self._state.recent_results
        return results[-1].frame.sequence_number if results else -1

    def _handle_result(self, result: FrameResult) -> None:
        a, b, c, d = result.analysis.camera_motion or (1, 0, 0, 0)
        rotation, translation = self._pose
        self._pose = complex(a, b) * rotation, complex(a, b) * translation + complex(c, d)
        if not 1e-6 < abs(rotation) < 1e6:  # steady forward motion grows the scale without bound
            self._pose = _IDENTITY_POSE
        self._frame_arrived.set()

    async def _update_preview(self, is_enhanced: bool) -> None:
        await asyncio.sleep(self._next_encoding_time_s - time.monotonic())
        result, (rotation, translation) = self._state.recent_results[-1], self._pose
        with suppress(FrameOverwrittenError):
            encoding = self._executor.submit(self._encode_frame, result, is_enhanced)
            jpeg = await asyncio.wrap_future(encoding)
            pose = rotation.real, rotation.imag, translation.real, translation.imag
            header = serialize_tracks(result) | {"pose": pose}
            self._previews[is_enhanced] = _Preview(result.frame.sequence_number, header, jpeg)

    def _encode_frame(self, result: FrameResult, is_enhanced: bool) -> bytes:
        start_time_s, start_cpu_time_s, frame = time.monotonic(), time.thread_time(), result.frame
        scale = min((MAX_ENHANCED_WIDTH_PX if is_enhanced else MAX_RAW_WIDTH_PX) / frame.width, 1)
        size = round(frame.width * scale), max(round(frame.height * scale), 1)
        with self._frame_buffer.read_image(frame) as full_image:
            # Enhancement runs on a copy, because capture could overwrite the slot meanwhile.
            image = cv2.resize(full_image, size) if is_enhanced or scale < 1 else full_image
            jpeg = b"" if is_enhanced else encode_jpeg(image, quality=JPEG_QUALITY)
        jpeg = jpeg or encode_jpeg(
            self._enhancer.enhance_frame(image, frame.time_s), quality=JPEG_QUALITY
        )
        cpu_time_s = time.thread_time() - start_cpu_time_s
        self._next_encoding_time_s = start_time_s + cpu_time_s / CPU_BUDGET
        return jpeg
