"""Maps the timestamps of a camera's successive streams to one continuous clock."""

from finwake.stages.video.streams.base import EncodedFrame

MAX_REORDER_MS = 1000  # by which a frame's PTS may precede that of an earlier packet
MAX_CLOCK_LEAD_S = 2.0  # of the camera's clock over the local clock, between two frames
MAX_CLOCK_LAG_S = 5.0  # cumulative; less would treat a network stall as a paused camera clock
ORIGIN_CALIBRATION_S = 3.0  # in which later frames may reveal that the first was buffered


class TimestampNormalizer:
    """Keeps the camera's frame intervals, and bridges discontinuities with the monotonic clock."""

    def __init__(self) -> None:
        self.origin_s = 0.0  # monotonic time of the first frame
        self._previous_frame: EncodedFrame | None = None
        self._offset_s = self._calibration_end_s = 0.0
        self._latest_ms = -1

    def restore_state(self, origin_s: float, latest_ms: int) -> None:
        """Continue the clock of a previous normalizer."""
        self.origin_s, self._latest_ms = origin_s, latest_ms

    def normalize_timestamp(self, frame: EncodedFrame) -> int:
        """Return the frame's time in milliseconds since `origin_s`."""
        previous_frame, self._previous_frame = self._previous_frame, frame
        if self._latest_ms < 0:
            self.origin_s, self._calibration_end_s = (
                frame.arrival_time_s,
                frame.arrival_time_s + ORIGIN_CALIBRATION_S,
            )
        elapsed_s, pts_s = frame.arrival_time_s - self.origin_s, frame.pts_s or 0.0
        if (
            self._is_discontinuity(previous_frame, frame)
            or elapsed_s - (pts_s + self._offset_s) > MAX_CLOCK_LAG_S
        ):
            self._offset_s = max(elapsed_s, (self._latest_ms + 1) / 1000) - pts_s
        time_ms = max(round((pts_s + self._offset_s) * 1000), 0)
        self._latest_ms = max(self._latest_ms, time_ms)
        if frame.arrival_time_s < self._calibration_end_s:
            self.origin_s = min(self.origin_s, frame.arrival_time_s - time_ms / 1000)
        return time_ms

    def _is_discontinuity(self, previous_frame: EncodedFrame | None, frame: EncodedFrame) -> bool:
        if (
            frame.is_discontinuity
            or previous_frame is None
            or previous_frame.pts_s is None
            or frame.pts_s is None
        ):
            return True
        backward_step_ms = self._latest_ms - (frame.pts_s + self._offset_s) * 1000
        lead_s = (frame.pts_s - previous_frame.pts_s) - (
            frame.arrival_time_s - previous_frame.arrival_time_s
        )
        return backward_step_ms > MAX_REORDER_MS or lead_s > MAX_CLOCK_LEAD_S
