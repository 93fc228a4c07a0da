"""Checkpoints a replay periodically, and resumes it with the results of an uninterrupted run."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from finwake.pipeline.batch.job import Job
from finwake.pipeline.runtime.checkpoint import CheckpointArchive
from finwake.pipeline.runtime.messages import BARRIER_ROUTE, CheckpointBarrier
from finwake.pipeline.runtime.topology import TRACKING_STAGES, StageFactory
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.recorder import RecorderStage
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import (
    CapturedFrame,
    EndOfStream,
    FrameAck,
    Message,
    RunComplete,
    StopRun,
)
from finwake.stages.tracking.multi_object.confirmation import MAX_BACKFILL_FRAMES
from finwake.stages.video.multi_file import MultiFileVideoReader, ResumePosition
from finwake.stages.workers.base import (
    FRAMES_IN_FLIGHT,
    FrameBuffer,
    FrameBufferWriter,
    Stage,
    StatefulStage,
)
from finwake.stages.workers.capture import FileCaptureStage, TelemetrySamples

CHECKPOINT_INTERVAL_S = 30.0  # the work that a crash can lose; less pauses the run more often

type BoxKeys = set[tuple[int, int]]  # frame index and track id


class CheckpointingCapture:
    """Defers the next frame until all earlier ones are stored and the barrier has returned."""

    def __init__(
        self, stage: Stage, reader: MultiFileVideoReader, archive: CheckpointArchive
    ) -> None:
        self._stage, self._reader, self._archive = stage, reader, archive
        self._deferred_messages: list[Message] = []
        self._in_flight_count, self._has_unsaved_frames = 0, False
        self._next_checkpoint_s = time.monotonic() + CHECKPOINT_INTERVAL_S

    def handle_message(self, message: Message) -> Iterator[Message]:
        if isinstance(message, CheckpointBarrier):
            if BARRIER_ROUTE[message.route_index] == "capture":
                self._next_checkpoint_s = time.monotonic() + CHECKPOINT_INTERVAL_S
                deferred_messages, self._deferred_messages = self._deferred_messages, []
                self._has_unsaved_frames = False
                deferred_messages.sort(key=lambda deferred: not isinstance(deferred, StopRun))
                for deferred in deferred_messages:
                    yield from self._forward_message(deferred)
            return
        is_due = isinstance(message, StopRun) or time.monotonic() >= self._next_checkpoint_s
        self._in_flight_count -= isinstance(message, FrameAck)
        if not (self._deferred_messages or (is_due and self._has_unsaved_frames)):
            yield from self._forward_message(message)
            return
        self._deferred_messages.append(message)
        if isinstance(message, FrameAck) and not self._in_flight_count:
            self._archive.begin_checkpoint(self._reader.get_position())
            yield CheckpointBarrier(0)

    def _forward_message(self, message: Message) -> Iterator[Message]:
        for output in self._stage.handle_message(message):
            self._in_flight_count += isinstance(output, CapturedFrame)
            self._has_unsaved_frames = not isinstance(output, EndOfStream)
            yield output


class CheckpointingStage:
    """Saves a stage's state when the barrier passes it for the last time."""

    def __init__(self, name: str, stage: StatefulStage, archive: CheckpointArchive) -> None:
        self._name, self._stage, self._archive = name, stage, archive

    def handle_message(self, message: Message) -> Iterator[Message]:
        if not isinstance(message, CheckpointBarrier):
            yield from self._stage.handle_message(message)
        elif BARRIER_ROUTE[message.route_index] == self._name:
            if self._name not in BARRIER_ROUTE[message.route_index + 1 :]:
                self._archive.add_state(self._name, self._stage.get_state())
            yield CheckpointBarrier(message.route_index + 1)


class CheckpointingRecorder(RecorderStage):
    """Its state is the keys of the recent boxes, because a later track can backfill more."""

    def __init__(
        self,
        config: TrackerConfig,
        frame_buffer: FrameBuffer,
        dive_directory: Path,
        archive: CheckpointArchive,
    ) -> None:
        super().__init__(config, frame_buffer, dive_directory)
        self._frame_count, self._archive = self._database.count_frames(), archive

    def handle_message(self, message: Message) -> Iterator[Message]:
        if not isinstance(message, CheckpointBarrier):
            for output in super().handle_message(message):
                if isinstance(output, RunComplete) and not output.end_of_stream.was_stopped:
                    self._archive.delete_checkpoint()
                yield output
        elif BARRIER_ROUTE[message.route_index] == "recorder":
            self._database.commit()
            box_keys = self._database.get_box_keys(self._frame_count - MAX_BACKFILL_FRAMES)
            self._archive.add_state("recorder", box_keys)
            self._archive.commit_checkpoint()
            yield CheckpointBarrier(message.route_index + 1)


class CheckpointRestorer:
    """Creates a replay's stages, from the dive's checkpoint if it has a valid one."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._archive = CheckpointArchive(job.dive_directory, job.metadata.input_hash)
        self._position: ResumePosition | None = None

    def rollback_to_checkpoint(self) -> bool:
        """Truncate the dive to its checkpoint. Return False if it needs a new database."""
        if not (checkpoint := self._load_checkpoint()):
            self._archive.delete_checkpoint()
            return False
        self._position, saved_keys = checkpoint
        frame_count = self._position.frame_index + 1
        with DiveDatabase(self._job.dive_directory, writable=True) as database:
            stored_keys = set(database.get_box_keys(frame_count - MAX_BACKFILL_FRAMES))
            database.truncate_frames(frame_count, stored_keys - saved_keys)
            database.update_metadata(outcome="unfinished", resumed_from=frame_count)
        return True

    def create_stage_factories(
        self, read_telemetry: Callable[[], TelemetrySamples] | None
    ) -> dict[str, StageFactory]:
        return {
            "capture": partial(self._create_capture, read_telemetry),
            **{name: partial(self._create_stage, name) for name in TRACKING_STAGES},
            "recorder": partial(
                CheckpointingRecorder,
                dive_directory=self._job.dive_directory,
                archive=self._archive,
            ),
        }

    def _load_checkpoint(self) -> tuple[ResumePosition, BoxKeys] | None:
        try:
            if not (position := self._archive.read_position()):
                return None
            with DiveDatabase(self._job.dive_directory) as database:
                metadata, frame_count = database.get_metadata(), database.count_frames()
            for name, stage_type in TRACKING_STAGES.items():
                self._archive.read_state(name, stage_type.get_state_type(self._job.metadata.config))
            box_keys = self._archive.read_state("recorder", BoxKeys)
        except Exception:  # corruption raises many error types, and tracking again fixes all
            return None
        is_valid = (
            metadata.input_hash == self._job.metadata.input_hash
            and frame_count > position.frame_index
            and metadata.outcome != "complete"  # the second pass has rewritten those rows
        )
        return (position, box_keys) if is_valid else None

    def _create_capture(
        self,
        read_telemetry: Callable[[], TelemetrySamples] | None,
        config: TrackerConfig,
        frame_buffer: FrameBufferWriter,
        in_flight: int = FRAMES_IN_FLIGHT,
    ) -> Stage:
        reader, commands = MultiFileVideoReader(self._job.chapters), self._job.commands
        if position := self._position:
            reader.seek_to_position(position)
            commands = [
                command
                for command in commands
                if not command.is_due(position.frame_index, position.end_time_s)
            ]
        stage = FileCaptureStage(config, frame_buffer, reader, commands, read_telemetry, in_flight)
        return CheckpointingCapture(stage, reader, self._archive)

    def _create_stage(self, name: str, config: TrackerConfig, frame_buffer: FrameBuffer) -> Stage:
        stage = TRACKING_STAGES[name](config, frame_buffer)
        if self._position:
            stage.set_state(self._archive.read_state(name, stage.get_state_type(config)))
        return CheckpointingStage(name, stage, self._archive)
