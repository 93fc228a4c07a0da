"""The capture stage of a replay, with credit-based flow control from the recorder."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from finwake.stages.core.boxes import clip_box
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.limits import MAX_TRACKS, MIN_BOX_SIZE_PX
from finwake.stages.core.messages import (
    CapturedFrame,
    EndOfStream,
    FrameAck,
    Message,
    StartRun,
    StopRun,
)
from finwake.stages.core.types import FrameInfo, StartTrackCommand, StopTrackCommand
from finwake.stages.video.multi_file import Chapter, MultiFileVideoReader, probe_chapter
from finwake.stages.video.reader import DecodedFrame
from finwake.stages.workers.base import FRAMES_IN_FLIGHT, FrameBufferWriter
from finwake.stages.workers.commands import ScheduledCommand, resolve_command, validate_command

# In ascending order: a frame index, and the telemetry that holds from that frame on.
type TelemetrySamples = Iterator[tuple[int, dict[str, float]]]


def validate_commands(
    chapters: Sequence[Chapter], size: tuple[int, int], commands: Sequence[ScheduledCommand]
) -> None:
    """Raise `FinwakeError` if a command is outside the recording or exceeds the track limit."""
    for scheduled in commands:
        if not _is_marginal_import(scheduled, *size):
            validate_command(scheduled.command, *size)
    start_counts = Counter(
        scheduled.schedule_text
        for scheduled in commands
        if not isinstance(scheduled.command, StopTrackCommand)
    )
    for schedule_text, count in start_counts.most_common(1):
        if count > MAX_TRACKS:
            raise FinwakeError(
                f"{count} fish were given at {schedule_text}, and the limit is {MAX_TRACKS}"
            )
    last_frame = max((scheduled.frame_index for scheduled in commands), default=0)
    last_s = max((scheduled.time_s or 0 for scheduled in commands), default=0)
    if last_frame or last_s:
        frame_count, duration_s = 0, 0.0
        for chapter in chapters:
            count, chapter_duration_s = probe_chapter(
                chapter, last_frame - frame_count, last_s - chapter.start_s
            )
            frame_count, duration_s = frame_count + count, chapter.start_s + chapter_duration_s
        for scheduled in commands:
            if not scheduled.is_due(frame_count - 1, duration_s):
                raise _create_out_of_range_error(
                    scheduled, chapters[0].path, frame_count, duration_s
                )


def _is_marginal_import(scheduled: ScheduledCommand, width: int, height: int) -> bool:
    """Return whether this is an imported box with almost no area inside the frame."""
    command = scheduled.command
    if not isinstance(command, StartTrackCommand) or not command.is_imported:
        return False
    is_near_frame = (
        command.box[0] < width + MIN_BOX_SIZE_PX and command.box[1] < height + MIN_BOX_SIZE_PX
    )
    return is_near_frame and min(clip_box(command.box, width, height)[2:]) < MIN_BOX_SIZE_PX


def _create_out_of_range_error(
    scheduled: ScheduledCommand, video: Path, frame_count: int, duration_s: float
) -> FinwakeError:
    return FinwakeError(
        f"{scheduled.schedule_text} is past the end of {video}:"
        f" it has frames 0 to {frame_count - 1} and lasts {duration_s:.1f} s"
    )


class FileCaptureStage:
    def __init__(
        self,
        config: TrackerConfig,
        frame_buffer: FrameBufferWriter,
        reader: MultiFileVideoReader,
        commands: Sequence[ScheduledCommand],
        read_telemetry: Callable[[], TelemetrySamples] | None = None,
        in_flight: int = FRAMES_IN_FLIGHT,
    ) -> None:
        self._credits = {StartRun: in_flight, FrameAck: 1}
        self._frame_buffer, self._reader = frame_buffer, reader
        self._telemetry_samples = read_telemetry() if read_telemetry else iter(())
        by_frame = [pair for pair in enumerate(commands) if pair[1].time_s is None]
        by_time = [pair for pair in enumerate(commands) if pair[1].time_s is not None]
        self._queues = [
            deque(sorted(pairs, key=lambda pair: pair[1].time_s or pair[1].frame_index))
            for pairs in (by_frame, by_time)
        ]
        self._messages = self._generate_messages()
        self._is_stopped = False

    def handle_message(self, message: Message) -> Iterator[Message]:
        self._is_stopped |= isinstance(message, StopRun)
        yield from islice(self._messages, self._credits.get(type(message), 0))

    def _generate_messages(self) -> Iterator[Message]:
        frame_count, duration_s = 0, 0.0
        sample = next(self._telemetry_samples, None)
        telemetry: dict[str, float] = {}
        with self._reader as reader:
            for decoded_frame in reader.iter_frames():
                if self._is_stopped:
                    break
                while sample and sample[0] <= decoded_frame.index:
                    telemetry, sample = sample[1], next(self._telemetry_samples, None)
                size = reader.frame_size
                frame = FrameInfo(
                    decoded_frame.index, decoded_frame.index, decoded_frame.time_s, *size, telemetry
                )
                with self._frame_buffer.acquire_write_slot(frame) as image:
                    reader.convert_frame(decoded_frame, image)
                due_commands = [
                    scheduled
                    for scheduled in self._pop_due_commands(decoded_frame)
                    if not _is_marginal_import(scheduled, *size)
                ]
                yield CapturedFrame(
                    frame, [resolve_command(scheduled.command, image) for scheduled in due_commands]
                )
                frame_count, duration_s = decoded_frame.index + 1, decoded_frame.end_time_s
            else:
                for queue in filter(None, self._queues):
                    raise _create_out_of_range_error(
                        queue[0][1], reader.chapters[0].path, frame_count, duration_s
                    )
        yield EndOfStream(frame_count, self._is_stopped, reader.decode_error)

    def _pop_due_commands(self, decoded_frame: DecodedFrame) -> list[ScheduledCommand]:
        """Return the commands that are due at `decoded_frame`, in their original order."""
        due_commands = []
        for queue in self._queues:
            while queue and queue[0][1].is_due(decoded_frame.index, decoded_frame.end_time_s):
                due_commands.append(queue.popleft())
        return [scheduled for _, scheduled in sorted(due_commands)]
