"""Parses and executes the JSON commands that HTTP and MQTT share."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from finwake.pipeline.gateway.state import LiveState
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Box, PointPromptCommand, StartTrackCommand

COMMAND_NAMES = ("follow", "release", "mark")
MAX_BODY_BYTES = 4096
MAX_LABEL_LENGTH = 200

type _Index = Annotated[int, Meta(ge=0, lt=2**53)]


class _Request(Struct, forbid_unknown_fields=True):
    """Unknown keys are rejected; otherwise a misspelled `track_id` would release every track."""


class _StartTrackRequest(_Request):
    point: tuple[float, float] | None = None
    box: Box | None = None
    frame_index: _Index | None = field(default=None, name="frame")


class _StopTrackRequest(_Request):
    track_id: _Index | None = None


class _MarkerRequest(_Request):
    label: Annotated[str, Meta(max_length=MAX_LABEL_LENGTH)] = ""
    frame_index: _Index | None = field(default=None, name="frame")


def parse_json_body[Body](body: bytes, body_type: type[Body], request_name: str) -> Body:
    """Decode `body`, where an empty one means `{}`.

    Raises:
        FinwakeError: If it is too long or invalid. The message names `request_name`.
    """
    if len(body) > MAX_BODY_BYTES:
        raise FinwakeError(f"the {request_name} body is over the limit of {MAX_BODY_BYTES} bytes")
    try:
        return msgspec.json.decode(body or b"{}", type=body_type)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise FinwakeError(f"the {request_name} body is invalid: {error}") from error


async def execute_command(state: LiveState, name: str, body: bytes) -> dict[str, Any]:
    """Execute one of `COMMAND_NAMES`, and return its JSON response.

    Raises:
        FinwakeError: If the command is invalid or is rejected.
    """
    if name == "release":
        state.stop_track(parse_json_body(body, _StopTrackRequest, name).track_id)
        return {}
    if name == "mark":
        marker = parse_json_body(body, _MarkerRequest, name)
        return msgspec.to_builtins(state.add_marker(marker.label, marker.frame_index))
    request = parse_json_body(body, _StartTrackRequest, name)
    prompt: StartTrackCommand | PointPromptCommand
    if request.box and not request.point:
        prompt = StartTrackCommand(request.box)
    elif request.point and not request.box:
        prompt = PointPromptCommand(*request.point)
    else:
        raise FinwakeError('follow takes either "point": [x, y] or "box": [x, y, w, h]')
    return {"track_id": await state.start_track(prompt, request.frame_index)}
