"""Validates the user's commands against the frame, and schedules those of a replay."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from finwake.stages.core.boxes import clip_box
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.limits import MIN_BOX_SIZE_PX
from finwake.stages.core.types import (
    Box,
    Image,
    PointPromptCommand,
    StartTrackCommand,
    StopTrackCommand,
    TrackCommand,
)
from finwake.stages.detection.point_prompt import detect_at_point


class ScheduledCommand(Struct, frozen=True):
    """A command and its frame: `frame_index`, or the frame that is displayed at `time_s`."""

    command: TrackCommand | PointPromptCommand = msgspec.field(name="order")
    frame_index: int = msgspec.field(default=0, name="frame")
    time_s: float | None = None

    def is_due(self, index: int, end_time_s: float) -> bool:
        return self.frame_index <= index if self.time_s is None else self.time_s < end_time_s - 1e-6

    @property
    def schedule_text(self) -> str:
        return f"frame {self.frame_index}" if self.time_s is None else f"{self.time_s:g} s"


def validate_command(command: TrackCommand | PointPromptCommand, width: int, height: int) -> None:
    if isinstance(command, StartTrackCommand):
        validate_box(command.box, width, height)
    elif isinstance(command, PointPromptCommand) and not (
        0 <= command.x <= width and 0 <= command.y <= height
    ):
        raise FinwakeError(
            f"the point {command.x:g},{command.y:g} is outside the {width}×{height} frame"
        )


def resolve_command(command: TrackCommand | PointPromptCommand, image: Image) -> TrackCommand:
    """Return the command with a box that is clipped to `image`, detecting one for a point."""
    height, width = image.shape[:2]
    validate_command(command, width, height)
    if isinstance(command, StopTrackCommand):
        return command
    if isinstance(command, PointPromptCommand):
        return StartTrackCommand(detect_at_point(image, command.x, command.y))
    return replace(command, box=validate_box(command.box, width, height))


def validate_box(box: Sequence[float], width: int, height: int) -> Box:
    """Return `box` clipped to the frame, or raise `FinwakeError` if it is invalid or outside."""
    if np.shape(box) != (4,) or not all(map(math.isfinite, box)):
        raise FinwakeError(f"box must be four numbers (x, y, width, height), got {box}")
    name = "the box " + ",".join(f"{value:g}" for value in box)
    if min(box[2], box[3]) < MIN_BOX_SIZE_PX:
        raise FinwakeError(f"{name} must be at least {MIN_BOX_SIZE_PX} pixels wide and high")
    clipped = clip_box((float(box[0]), float(box[1]), float(box[2]), float(box[3])), width, height)
    if min(clipped[2:]) < MIN_BOX_SIZE_PX:
        raise FinwakeError(f"{name} is outside the {width}×{height} frame")
    return clipped
