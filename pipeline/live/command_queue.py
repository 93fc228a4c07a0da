"""Resolves a command on the frame that its sender displayed, and tracks its box to the present."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from finwake.pipeline.api import Tracker
from finwake.pipeline.runtime.messages import CommandAck, CommandRequest
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import (
    Box,
    FrameInfo,
    Image,
    PointPromptCommand,
    StartTrackCommand,
    TrackCommand,
)
from finwake.stages.video.conversion import FrameConverter
from finwake.stages.video.streams.decoder import DecodedStreamFrame
from finwake.stages.workers.commands import resolve_command

# The retained frames. A longer history allows a slower drag, and the pixel limit bounds memory.
HISTORY_S, MAX_HISTORY_PX = 4.0, 220_000_000
CATCH_UP_STEPS_PER_FRAME = 5  # more starts a track sooner, and adds latency meanwhile
MAX_PENDING_COMMANDS = 64


@dataclass
class _CatchUpTrack:
    request_id: int
    tracker: Tracker
    frame_index: int  # of the last frame tracked
    box: Box


class CommandQueue:
    def __init__(self, config: TrackerConfig) -> None:
        self._config = config
        self._history: deque[DecodedStreamFrame] = deque()
        self._requests: deque[CommandRequest] = deque()
        self._catch_up_track: _CatchUpTrack | None = None

    def add_command(self, request: CommandRequest, is_stream_active: bool) -> Iterator[CommandAck]:
        if (
            isinstance(request.command, StartTrackCommand | PointPromptCommand)
            and not is_stream_active
        ):
            yield CommandAck(
                request.request_id,
                0,
                rejection_reason="there is no live video in which to track a fish",
            )
        elif len(self._requests) >= MAX_PENDING_COMMANDS:
            yield CommandAck(
                request.request_id, 0, rejection_reason="too many commands are pending"
            )
        else:
            self._requests.append(request)

    def process_frame(
        self, current: DecodedStreamFrame, frame: FrameInfo, image: Image, converter: FrameConverter
    ) -> tuple[list[TrackCommand], list[CommandAck]]:
        """Add the next frame to track, and return its commands and their acknowledgments."""
        history = self._history
        history.append(current)
        max_frame_count = max(
            MAX_HISTORY_PX // (current.av_frame.width * current.av_frame.height), 1
        )
        while len(history) > max_frame_count or current.time_s - history[0].time_s > HISTORY_S:
            history.popleft()
        commands: list[TrackCommand] = []
        acks = []
        while self._catch_up_track or self._requests:
            request_id = (self._catch_up_track or self._requests[0]).request_id
            try:
                if self._catch_up_track:
                    command = self._advance_track(self._catch_up_track, converter)
                else:
                    command = self._resolve_request(self._requests.popleft(), image, converter)
            except FinwakeError as error:
                self._catch_up_track = None
                acks.append(
                    CommandAck(request_id, frame.sequence_number, rejection_reason=str(error))
                )
                continue
            if command is None:
                break
            commands.append(command)
            acks.append(CommandAck(request_id, frame.sequence_number, command.box))
        return commands, acks

    def _resolve_request(
        self, request: CommandRequest, image: Image, converter: FrameConverter
    ) -> TrackCommand | None:
        if request.frame_index in (None, self._history[-1].index):
            return resolve_command(request.command, image)
        displayed = next(
            (past_frame for past_frame in self._history if past_frame.index == request.frame_index),
            None,
        )
        if displayed is None:
            raise FinwakeError(f"frame {request.frame_index} has expired: select the fish again")
        displayed_image = converter.convert_frame(displayed.av_frame)
        command = resolve_command(request.command, displayed_image)
        if not isinstance(command, StartTrackCommand):
            return command
        tracker = Tracker(self._config.method, self._config.seed)
        tracker.follow(displayed_image, [command.box], displayed.time_s)
        self._catch_up_track = _CatchUpTrack(
            request.request_id, tracker, displayed.index, command.box
        )
        return None

    def _advance_track(
        self, track: _CatchUpTrack, converter: FrameConverter
    ) -> TrackCommand | None:
        later_frames = [
            past_frame for past_frame in self._history if past_frame.index > track.frame_index
        ]
        for past_frame in later_frames[:CATCH_UP_STEPS_PER_FRAME]:
            records = track.tracker.follow(
                converter.convert_frame(past_frame.av_frame), time_s=past_frame.time_s
            )
            if not records:
                raise FinwakeError("that fish is no longer visible")
            track.frame_index, track.box = past_frame.index, records[0].box
        if len(later_frames) > CATCH_UP_STEPS_PER_FRAME:
            return None
        self._catch_up_track = None
        return StartTrackCommand(track.box)
