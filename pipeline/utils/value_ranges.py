"""Valid ranges of stored numbers. A value outside them indicates corruption."""

from typing import Annotated

from msgspec import Meta

from finwake.stages.core.limits import MAX_FRAME_RATE, MIN_FRAME_RATE

MAX_FRAME_INDEX = 10**8  # over a month at 30 FPS
MAX_TIME_S = 10**8
MAX_COORDINATE_PX = 10**6

type FrameIndex = Annotated[int, Meta(ge=0, le=MAX_FRAME_INDEX)]
type Seconds = Annotated[float, Meta(ge=0, le=MAX_TIME_S)]
type FrameRate = Annotated[float, Meta(ge=MIN_FRAME_RATE, le=MAX_FRAME_RATE)]
type UnixTime = Annotated[float, Meta(ge=-9e9, le=9e9)]  # the range of pandas' timestamps
type SizePx = Annotated[int, Meta(ge=0, le=MAX_COORDINATE_PX)]
type _Corner = Annotated[float, Meta(ge=-MAX_COORDINATE_PX, le=MAX_COORDINATE_PX)]
type _Length = Annotated[float, Meta(gt=0, le=MAX_COORDINATE_PX)]
type ValidBox = tuple[_Corner, _Corner, _Length, _Length]
