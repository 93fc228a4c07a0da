"""User-configurable parameters of the analysis."""

import math
from dataclasses import dataclass

from finwake.stages.core.errors import FinwakeError


@dataclass(frozen=True, kw_only=True)
class AnalysisConfig:
    """The counted interval, bin widths and speed thresholds.

    Raises:
        FinwakeError: A value is out of range, or two values are in the wrong order.
    """

    from_s: float | None = None
    to_s: float | None = None
    scale: float | None = None  # metres per pixel, at the fish's distance
    time_bin_s: float = 60.0
    depth_bin_m: float = 1.0
    temperature_bin_c: float = 0.5
    rest_below: float = 0.2  # body lengths per second; lower classifies box jitter as swimming
    burst_above: float = 3.0  # body lengths per second

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (0 < value < math.inf or (name, value) == ("from_s", 0)):
                raise FinwakeError(f"{name} must be a finite number above 0, got {value}")
        if self.to_s is not None and self.to_s <= (self.from_s or 0):
            raise FinwakeError(f"to_s must be above from_s ({self.from_s}), got {self.to_s}")
        if self.burst_above <= self.rest_below:
            raise FinwakeError(
                f"burst_above must be above rest_below ({self.rest_below}), got {self.burst_above}"
            )
