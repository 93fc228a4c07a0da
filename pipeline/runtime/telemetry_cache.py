"""Caches the latest value of each telemetry field until it is stale."""

from finwake.pipeline.runtime.messages import TelemetryUpdate
from finwake.pipeline.telemetry.types import STALE_AFTER_S, filter_valid_readings


class TelemetryCache:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, float]] = {}

    def add_update(self, update: TelemetryUpdate) -> None:
        readings = filter_valid_readings(update.values)
        self._latest |= {name: (value, update.monotonic_time_s) for name, value in readings.items()}

    def get_fresh_values(self, now_s: float) -> dict[str, float]:
        return {
            name: value
            for name, (value, time_s) in self._latest.items()
            if now_s - time_s <= STALE_AFTER_S[name]
        }
