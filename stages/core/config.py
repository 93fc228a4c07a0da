"""The tracker's user-facing configuration."""

import msgspec
from msgspec import Struct

from finwake.stages.core.errors import FinwakeError


class TrackerConfig(Struct, frozen=True, kw_only=True):
    method: str = "ensemble"
    seed: int = 0
    gallery: str | None = None  # a directory of target images, for trackers that accept one
    discover: bool = False
    sensitivity: float = 0.5  # of automatic detection, in [0, 1]
    model: str | None = None  # an ONNX file that replaces the built-in detector
    # Wait for the sidecars, so that the same input gives the same records.
    deterministic: bool = msgspec.field(default=True, name="lockstep")

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise FinwakeError(f"seed must not be negative, got {self.seed}")
        if not 0 <= self.sensitivity <= 1:
            raise FinwakeError(f"sensitivity must be in [0, 1], got {self.sensitivity}")
