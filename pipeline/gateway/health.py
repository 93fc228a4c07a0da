"""Builds a run's status document, and logs each change in the health of its links and recording."""

import asyncio
import shutil
import time
from collections import deque
from pathlib import Path

import msgspec

from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.monitoring.status import (
    LinkStatus,
    RecordingStatus,
    RunStatus,
    StageStatus,
    VideoStatus,
)
from finwake.pipeline.runtime.messages import LogEvent
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.pipeline.telemetry.types import TELEMETRY_FIELDS
from finwake.pipeline.utils.paths import DATABASE_FILE
from finwake.stages.core.config import TrackerConfig

CHECK_INTERVAL_S = 1.0
RATE_SAMPLE_COUNT = 3  # more gives a steadier stage rate, which reacts more slowly
DISK_SAMPLE_COUNT = 60
RECORDER_TIMEOUT_S = 3.0
HEARTBEAT_TIMEOUT_S = 2.0
TRACKING_TIMEOUT_S = 1.0  # since the last tracked frame
LOG_REPEAT_INTERVAL_S = 60.0  # for an error that persists
_RECOVERY_MESSAGES = {
    "video": "Video is arriving.",
    "sender": "One camera sends to Finwake's port.",
    "vehicle": "MAVLink is arriving.",
    "broker": "The MQTT broker is connected.",
    "current": "The --current table has a reading for the present time.",
    "recording": "Recording again.",
}


class HealthMonitor:
    def __init__(
        self,
        state: LiveState,
        config: TrackerConfig,
        dive_directory: Path,
        worker_stats: WorkerStats,
    ) -> None:
        self._state, self._config = state, config
        self._dive_directory, self._worker_stats = dive_directory, worker_stats
        self._stats_samples = deque(
            [(time.monotonic(), worker_stats.get_snapshot())], maxlen=RATE_SAMPLE_COUNT
        )
        self._size_samples: deque[tuple[float, int]] = deque(maxlen=DISK_SAMPLE_COUNT)
        self._free_bytes: int | None = None
        self._disk_error = ""
        self._last_logged = {"recording": ("", 0.0)}  # the error and its time, by subject

    async def run_checks(self) -> None:
        """Sample the disk and the stages, and log changes, until cancelled."""
        disk_task = None
        while True:
            # A failing disk can block a system call, and its alarm must still be logged.
            if not disk_task or disk_task.done():
                disk_task = asyncio.create_task(asyncio.to_thread(self._measure_disk))
            await asyncio.sleep(CHECK_INTERVAL_S)
            self._stats_samples.append((time.monotonic(), self._worker_stats.get_snapshot()))
            self._log_status_changes()

    def get_status(self) -> RunStatus:
        state, link_errors = self._state, self._get_link_errors()
        readings = state.telemetry.get_fresh_values(time.monotonic())
        return RunStatus(
            dive=self._dive_directory.name,
            problems=self.get_readiness_errors(),
            discover=self._config.discover,
            stages=self._get_stage_statuses(),
            links={name: LinkStatus(not error, error) for name, error in link_errors.items()},
            video=msgspec.convert(state.capture_status, VideoStatus, from_attributes=True),
            recording=self.get_recording_status(),
            telemetry={name: readings.get(name) for name in TELEMETRY_FIELDS},
            tracks=list(state.registry.tracks.values()),
            total_track_count=state.registry.total_track_count,
            selected_track_id=state.persistent.selected_track_id,
            events=state.persistent.events,
            markers=state.persistent.markers,
            max_n=state.registry.max_n,
            time_s=state.recent_results[-1].frame.time_s if state.recent_results else None,
        )

    def get_recording_status(self) -> RecordingStatus:
        capture, error = self._state.capture_status, self._get_recording_error()
        is_recording = not error and not capture.stream_error and bool(capture.file_start_times_s)
        return RecordingStatus(is_recording, error, self._free_bytes, self._estimate_hours_left())

    def is_tracking(self) -> bool:
        return time.monotonic() - self._state.last_result_time_s < TRACKING_TIMEOUT_S

    def get_liveness_errors(self) -> list[str]:
        """Return the failures of Finwake itself, which do not include a camera outage."""
        statuses = self._get_stage_statuses().items()
        return [f"the {stage} stage is down" for stage, status in statuses if not status.up]

    def get_readiness_errors(self) -> list[str]:
        """Return the reasons why a fish in view now would not be both tracked and recorded."""
        tracking_error = "" if self.is_tracking() else "no frames are being tracked"
        errors = *self.get_liveness_errors(), tracking_error, self._get_recording_error()
        return list(filter(None, errors))

    def _get_stage_statuses(self) -> dict[str, StageStatus]:
        (earlier_time_s, earlier_snapshot), now_s = self._stats_samples[0], time.monotonic()
        statuses = {}
        for stage, row in self._worker_stats.get_snapshot().items():
            job_count, busy_s = (
                float(row[key] - earlier_snapshot[stage][key]) for key in ("jobs", "busy_s")
            )
            statuses[stage] = StageStatus(
                up=bool(row["pid"] and now_s - row["heartbeat_s"] < HEARTBEAT_TIMEOUT_S),
                pid=int(row["pid"]),
                restarts=int(row["restarts"]),
                rate_hz=round(job_count / (now_s - earlier_time_s), 1),
                delay_ms=round(1000 * busy_s / job_count, 2) if job_count else None,
            )
        return statuses

    def _get_link_errors(self) -> dict[str, str]:
        if self._worker_stats.get_row("capture")["pid"]:
            return self._state.link_errors
        # The last status from a dead capture stage is outdated.
        return self._state.link_errors | {"video": "No video: capture is down"}

    def _get_recording_error(self) -> str:
        state = self._state
        if error := state.capture_status.recording_error:
            return f"The video is not being recorded: {error}. It resumes once the disk has space"
        error = self._disk_error or state.recorder_status.error_message
        if not error and time.monotonic() - state.last_recorder_status_time_s > RECORDER_TIMEOUT_S:
            error = "the recorder is not responding"
        return error and f"The dive is not being recorded: {error}"

    def _measure_disk(self) -> None:
        capture = self._state.capture_status
        paths = [self._dive_directory / DATABASE_FILE, *map(Path, capture.file_start_times_s)]
        try:
            self._free_bytes = shutil.disk_usage(self._dive_directory).free
            size_bytes = sum(path.stat().st_size for path in paths)
        except OSError as error:
            self._disk_error = f"{Path(error.filename).name}: {error.strerror}"
            return
        self._disk_error = ""
        if capture.stream_error:
            self._size_samples.clear()  # an outage would lower the estimated write rate
        self._size_samples.append((time.monotonic(), size_bytes))

    def _estimate_hours_left(self) -> float | None:
        samples = self._size_samples.copy()  # the disk thread modifies the original
        if not samples or self._free_bytes is None:
            return None
        (first_time_s, first_bytes), (last_time_s, last_bytes) = samples[0], samples[-1]
        if last_bytes <= first_bytes:
            return None
        seconds_per_byte = (last_time_s - first_time_s) / (last_bytes - first_bytes)
        return round(self._free_bytes * seconds_per_byte / 3600, 2)

    def _log_status_changes(self) -> None:
        errors = self._state.link_errors | {"recording": self._get_recording_error()}
        for subject, error in errors.items():
            logged_error, logged_time_s = self._last_logged.get(subject, (None, 0.0))
            is_repeat_due = error and time.monotonic() - logged_time_s > LOG_REPEAT_INTERVAL_S
            if error != logged_error or is_repeat_due:
                self._last_logged[subject] = error, time.monotonic()
                event, level = ("down", "warning") if error else ("up", "info")
                text = error or _RECOVERY_MESSAGES[subject]
                self._state.send_message(LogEvent(text, event, subject, level))
