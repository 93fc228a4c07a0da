"""Tracks a live camera into a dive, through the stage processes."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import replace

from finwake.pipeline.gateway.endpoints import Endpoints
from finwake.pipeline.gateway.stage import GatewayStage
from finwake.pipeline.live.capture import LiveCaptureStage
from finwake.pipeline.live.detection_rate import LiveEnhancementStage
from finwake.pipeline.live.recorder import LiveRecorderStage
from finwake.pipeline.live.recovery import (
    LiveEvaluationStage,
    LiveLearnerStage,
    LivePredictionStage,
)
from finwake.pipeline.runtime.messages import CaptureStatus, LogEvent
from finwake.pipeline.runtime.processes import create_run_directory
from finwake.pipeline.runtime.ring_buffer import LIVE_SLOT_COUNT, compute_ring_buffer_bytes
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.pipeline.runtime.supervisor import supervise_workers
from finwake.pipeline.runtime.topology import TRACKING_STAGES, StageFactory
from finwake.pipeline.runtime.worker_pool import WorkerPool
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.metadata import VideoFileInfo, compute_fingerprint
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE, format_iso_utc, write_tracks_csv
from finwake.pipeline.utils.paths import EVENT_LOG_FILE
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.tracking.single_object.registry import create_tracker
from finwake.stages.video.streams.base import StreamSource

TYPICAL_FRAME_SIZE = (1920, 1080)  # sizes the run directory before the first frame


def run_live(
    camera: StreamSource,
    endpoints: Endpoints,
    config: TrackerConfig,
    dive_directory: Path,
    deadline_s: float,
    reserve_bytes: int,
    print_line: Callable[[str], None],
) -> CaptureStatus:
    """Record into a prepared dive until a stop signal, or the monotonic time `deadline_s`.

    `tracks.csv` is written even if the run fails. Returns capture's final status.
    """
    create_tracker(config)  # imports its modules once, before forking
    status = CaptureStatus()
    append_log_event(dive_directory, LogEvent(f"Finwake {version('finwake')} started.", "start"))
    try:
        with (
            create_run_directory(
                compute_ring_buffer_bytes(*TYPICAL_FRAME_SIZE, LIVE_SLOT_COUNT)
            ) as run_directory,
            closing(
                supervise_workers(
                    _create_worker_pool(
                        camera, endpoints, config, dive_directory, run_directory, reserve_bytes
                    ),
                    deadline_s,
                )
            ) as messages,
        ):
            for message in messages:
                if isinstance(message, CaptureStatus):
                    status = message
                elif isinstance(message, LogEvent):
                    append_log_event(dive_directory, message)
                    with suppress(OSError):  # a closed terminal must not end the dive
                        print_line(message.text)
        append_log_event(
            dive_directory, LogEvent(f"The dive ended, with {status.frame_count} frames.", "end")
        )
    except FinwakeError as error:
        append_log_event(dive_directory, LogEvent(str(error), "end", level="error"))
        raise
    finally:
        _finalize_dive(dive_directory)
    return status


def _create_worker_pool(
    camera: StreamSource,
    endpoints: Endpoints,
    config: TrackerConfig,
    dive_directory: Path,
    run_directory: Path,
    reserve_bytes: int,
) -> WorkerPool:
    worker_stats = WorkerStats(["capture", *TRACKING_STAGES, "recorder", "gateway"])
    factories: dict[str, StageFactory] = {
        "capture": partial(
            LiveCaptureStage,
            source=camera,
            reserve_bytes=reserve_bytes,
            dive_directory=dive_directory,
            run_directory=run_directory,
        ),
        **TRACKING_STAGES,
        "enhancement": LiveEnhancementStage,
        "prediction": partial(LivePredictionStage, run_directory=run_directory),
        "evaluation": partial(
            LiveEvaluationStage, run_directory=run_directory, worker_stats=worker_stats
        ),
        "learner": partial(LiveLearnerStage, run_directory=run_directory),
        "recorder": partial(
            LiveRecorderStage, dive_directory=dive_directory, reserve_bytes=reserve_bytes
        ),
        "gateway": partial(
            GatewayStage,
            endpoints=endpoints,
            dive_directory=dive_directory,
            run_directory=run_directory,
            worker_stats=worker_stats,
        ),
    }
    return WorkerPool(factories, config, run_directory, worker_stats)


def _finalize_dive(dive_directory: Path) -> None:
    try:
        with DiveDatabase(dive_directory, writable=True) as database:
            first, *later = msgspec.to_builtins(
                [_add_fingerprint(source) for source in database.get_metadata().sources]
            )
            database.update_metadata(source=first, chapters=later)
            write_tracks_csv(dive_directory / TRACKS_FILE, database)
    except (OSError, sqlite3.OperationalError) as error:
        raise FinwakeError(
            f"{TRACKS_FILE} could not be written ({getattr(error, 'strerror', error)}):"
            f" free some space, then run `finwake export {dive_directory}`"
        ) from error


def _add_fingerprint(source: VideoFileInfo) -> VideoFileInfo:
    path = Path(source.path)
    return replace(source, fingerprint=compute_fingerprint(path)) if path.is_file() else source


def append_log_event(dive_directory: Path, event: LogEvent) -> None:
    line = {"utc": format_iso_utc(time.time())} | msgspec.structs.asdict(event)
    # The event may be a disk failure.
    with suppress(OSError), (dive_directory / EVENT_LOG_FILE).open("ab") as file:
        file.write(msgspec.json.encode(line) + b"\n")
