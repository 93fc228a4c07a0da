"""The live recorder stage, which reports a write error and continues."""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from finwake.pipeline.runtime.messages import (
    CaptureStatus,
    MarkerAdded,
    RecorderStatus,
    RetransmittedFrames,
)
from finwake.pipeline.storage.metadata import VideoFileInfo
from finwake.pipeline.storage.recorder import RecorderStage
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import FrameResult, Message
from finwake.stages.workers.base import FrameBuffer

ERROR_HOLD_S = 5.0  # how long a write error is reported; less makes the alarm flap
# Records are far smaller than video, so they continue until this fraction of the reserve is left.
RECORD_RESERVE_FRACTION = 0.5


class LiveRecorderStage(RecorderStage):
    def __init__(
        self,
        config: TrackerConfig,
        frame_buffer: FrameBuffer,
        dive_directory: Path,
        reserve_bytes: int = 0,
    ) -> None:
        super().__init__(config, frame_buffer, dive_directory)
        self._dive_directory, self._is_disk_full = dive_directory, False
        self._min_free_bytes = RECORD_RESERVE_FRACTION * reserve_bytes
        self._previous_status = CaptureStatus()
        self._error_message, self._error_expiry_s = "", 0.0

    def handle_message(self, message: Message) -> Iterator[Message]:
        if self._ended and self._ended.frame_count <= self._frame_count:  # the database is closed
            return
        try:
            if isinstance(message, MarkerAdded):
                self._add_marker(message)
            elif isinstance(message, CaptureStatus):
                self._apply_status(message)
            elif isinstance(message, RetransmittedFrames):
                for result in message.results:
                    self._add(result)
            yield from super().handle_message(message)
        except sqlite3.OperationalError as error:
            if self._ended:
                raise
            self._error_message, self._error_expiry_s = str(error), time.monotonic() + ERROR_HOLD_S
        if isinstance(message, CaptureStatus):
            self._check_free_space()
            yield RecorderStatus(
                self._error_message if time.monotonic() < self._error_expiry_s else ""
            )

    def _add(self, result: FrameResult) -> None:
        """After a restart, results arrive twice and out of order."""
        self._frame_count = max(self._frame_count, result.frame.sequence_number + 1)
        if not (self._is_disk_full or self._database.has_frame(result.frame.index)):
            self._database.append_frame(result)

    def _check_free_space(self) -> None:
        with suppress(OSError):  # the gateway reports a missing directory
            self._is_disk_full = shutil.disk_usage(self._dive_directory).free < self._min_free_bytes
        if self._is_disk_full:
            self._error_message = "the disk's free space is below half of the reserve"
            self._error_expiry_s = time.monotonic() + ERROR_HOLD_S

    def _add_marker(self, message: MarkerAdded) -> None:
        """Markers are also retransmitted after a restart."""
        marker = message.frame_index, message.time_s, message.label
        if marker not in self._database.get_markers():
            self._database.add_marker(*marker)
            self._database.commit()

    def _apply_status(self, status: CaptureStatus) -> None:
        """Also commit, so that the last rows before an outage are not left pending."""
        previous = self._previous_status
        if status.file_start_times_s and (status.file_start_times_s, status.start_utc_s) != (
            previous.file_start_times_s,
            previous.start_utc_s,
        ):
            width, height = status.frame_size
            sources = [
                VideoFileInfo(
                    path=path, fingerprint="", width=width, height=height, start_s=start_s
                )
                for path, start_s in status.file_start_times_s.items()
            ]
            first, *later = msgspec.to_builtins(sources)
            self._database.update_metadata(
                source=first, chapters=later, start_utc_s=status.start_utc_s
            )
        self._database.commit()
        self._previous_status = status
