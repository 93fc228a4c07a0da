"""The stage that stores frame results in the dive."""

import time
from collections.abc import Iterator
from pathlib import Path

from finwake.pipeline.storage.database import DiveDatabase
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import (
    EndOfStream,
    FrameAck,
    FrameCommitted,
    FrameResult,
    Message,
    RunComplete,
)
from finwake.stages.tracking.multi_object.refinement import refine_tracks
from finwake.stages.workers.base import FrameBuffer

COMMIT_INTERVAL_S = 0.25  # the most that a power loss can discard; a lower value syncs more often


class RecorderStage:
    """Acknowledges each frame, commits periodically, and stores the outcome at the end."""

    def __init__(
        self, config: TrackerConfig, frame_buffer: FrameBuffer, dive_directory: Path
    ) -> None:
        self._database = DiveDatabase(dive_directory, writable=True)
        self._is_replay = config.deterministic
        self._frame_count = 0
        self._ended: EndOfStream | None = None
        self._commit_time_s = -COMMIT_INTERVAL_S

    def handle_message(self, message: Message) -> Iterator[Message]:
        match message:
            case FrameResult():
                yield FrameAck(message.frame)
                self._add(message)
                if time.monotonic() - self._commit_time_s >= COMMIT_INTERVAL_S:
                    self._database.commit()
                    self._commit_time_s = time.monotonic()
                    yield FrameCommitted(message.frame)
            case EndOfStream():  # capture sends it directly, so it precedes the last frames
                self._ended = message
        if self._ended and self._ended.frame_count <= self._frame_count:
            outcome = "stopped" if self._ended.was_stopped else "complete"
            if outcome == "complete" and self._is_replay:  # in the outcome's transaction
                self._database.apply_refinement(refine_tracks(self._database.get_track_summaries()))
            self._database.update_metadata(outcome=outcome, damage=self._ended.decode_error)
            self._database.close()
            yield RunComplete(self._ended)

    def _add(self, result: FrameResult) -> None:
        self._frame_count += 1
        self._database.append_frame(result)
