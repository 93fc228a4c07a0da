"""Matches users' commands with the results that the track manager gives them."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from finwake.pipeline.runtime.messages import CommandAck, CommandRequest
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.messages import FrameResult, Message
from finwake.stages.core.types import PointPromptCommand, StartTrackCommand, StopTrackCommand

REQUEST_TIMEOUT_S = 20.0  # far above the latency of a loaded machine


@dataclass
class _PendingRequest:
    track_id: asyncio.Future[int] | None  # None for a stop command, whose result nobody awaits
    ack: CommandAck | None = None


class PendingRequests:
    def __init__(self, send_message: Callable[[Message], None]) -> None:
        self._send_message = send_message
        self._requests: dict[int, _PendingRequest] = {}
        self._request_ids = count(time.monotonic_ns())  # distinct from a previous gateway's

    def has_pending_stop(self) -> bool:
        return any(request.track_id is None for request in self._requests.values())

    def stop_track(self, track_id: int | None) -> None:
        request_id = self._submit_command(StopTrackCommand(track_id), None, _PendingRequest(None))
        # A restart of capture loses the acknowledgement.
        loop = asyncio.get_running_loop()
        loop.call_later(REQUEST_TIMEOUT_S, self._requests.pop, request_id, None)

    async def start_track(
        self, prompt: StartTrackCommand | PointPromptCommand, frame_index: int | None
    ) -> int:
        """Return the id that the track manager gives `prompt`.

        Raises:
            FinwakeError: If a stage rejects the command, or it times out.
        """
        track_id: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        request_id = self._submit_command(prompt, frame_index, _PendingRequest(track_id))
        try:
            return await asyncio.wait_for(track_id, REQUEST_TIMEOUT_S)
        except TimeoutError:
            raise FinwakeError("the video stopped before the track could start") from None
        finally:
            self._requests.pop(request_id, None)

    def handle_ack(self, ack: CommandAck) -> None:
        """Record which frame carries a command, or that capture has rejected it."""
        if request := self._requests.get(ack.request_id):
            request.ack = ack
            if ack.rejection_reason:
                self._finish_request(ack.request_id, FinwakeError(ack.rejection_reason))

    def resolve_requests(self, recent_results: Sequence[FrameResult]) -> None:
        """Finish the requests whose frames are in `recent_results`, or older than its last."""
        for request_id, request in list(self._requests.items()):
            ack = request.ack
            if ack and ack.sequence_number <= recent_results[-1].frame.sequence_number:
                self._finish_request(request_id, _find_outcome(ack, recent_results))

    def _submit_command(
        self,
        command: StartTrackCommand | PointPromptCommand | StopTrackCommand,
        frame_index: int | None,
        request: _PendingRequest,
    ) -> int:
        request_id = next(self._request_ids)
        self._requests[request_id] = request
        self._send_message(CommandRequest(request_id, command, frame_index))
        return request_id

    def _finish_request(self, request_id: int, outcome: int | FinwakeError) -> None:
        future = self._requests.pop(request_id).track_id
        if future is None or future.done():
            return
        if isinstance(outcome, FinwakeError):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def _find_outcome(ack: CommandAck, results: Sequence[FrameResult]) -> int | FinwakeError:
    for result in reversed(results):
        if result.frame.sequence_number == ack.sequence_number:
            # `commands` has only the start commands that got a track.
            starts = (item for item in result.commands if isinstance(item, StartTrackCommand))
            track_ids = filter(None, result.command_track_ids)
            for command, track_id in zip(starts, track_ids, strict=True):
                if command.box == ack.box:
                    return track_id
            return FinwakeError("the track limit has been reached: release a fish first")
    return FinwakeError("the command was lost in a stage restart: send it again")
