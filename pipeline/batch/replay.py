"""Tracks one recording into a dive, skipping the steps that an existing dive already has."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import cv2

from finwake.pipeline.batch.job import Job, create_job
from finwake.pipeline.batch.resume import CheckpointRestorer
from finwake.pipeline.runtime.in_process import InProcessFrameBuffer, dispatch_message
from finwake.pipeline.runtime.processes import create_run_directory
from finwake.pipeline.runtime.ring_buffer import (
    RING_BUFFER_FILE,
    compute_frames_in_flight,
    compute_replay_slot_count,
    compute_ring_buffer_bytes,
    create_ring_buffer,
)
from finwake.pipeline.runtime.stats import WorkerStats
from finwake.pipeline.runtime.supervisor import supervise_workers
from finwake.pipeline.runtime.topology import SUPERVISOR, StageFactory
from finwake.pipeline.runtime.worker_pool import WorkerPool
from finwake.pipeline.species.classification import classify_dive
from finwake.pipeline.species.classifier_file import read_classifier
from finwake.pipeline.species.embeddings import update_embeddings
from finwake.pipeline.storage.corrections import CORRECTIONS_FILE
from finwake.pipeline.storage.database import (
    LIVE_DATABASE_FILE,
    DiveDatabase,
    open_original_database,
)
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.lock import lock_dive
from finwake.pipeline.storage.metadata import (
    DiveMetadata,
    read_survey_metadata,
    write_survey_metadata,
)
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE, write_tracks_csv
from finwake.pipeline.telemetry.catalog import LogCatalog
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.pipeline.utils.files import check_overwrite, write_atomically
from finwake.pipeline.utils.paths import DATABASE_FILE
from finwake.pipeline.utils.progress import create_progress_bar
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.messages import FrameCommitted, Message, StartRun, StopRun
from finwake.stages.species.classifier import SpeciesClassifier
from finwake.stages.tracking.single_object.registry import create_tracker
from finwake.stages.workers.capture import TelemetrySamples
from finwake.stages.workers.commands import ScheduledCommand

type ReplayAction = Literal["tracked", "joined", "unchanged"]
type StageRunner = Callable[[dict[str, StageFactory], Job], None]


def replay_video(
    video: Path,
    commands: Sequence[ScheduledCommand],
    config: TrackerConfig,
    dive_directory: Path,
    overwrite: bool,
) -> None:
    build_dive(
        create_job(
            [video], commands, config, dive_directory, overwrite, LogCatalog([], LogParseOptions())
        )
    )


def run_in_processes(
    stages: dict[str, StageFactory], job: Job, metrics_path: Path | None = None
) -> None:
    config, source = job.metadata.config, job.metadata.source
    size, worker_stats = (source.width, source.height), WorkerStats(stages)
    in_flight = compute_frames_in_flight(*size)
    stages["capture"] = partial(stages["capture"], in_flight=in_flight)  # type: ignore[call-arg]
    if metrics_path:
        # The Prometheus client is slow to import.
        from finwake.pipeline.monitoring.textfile_exporter import TextfileMetricsExporter

        stages["recorder"] = partial(
            TextfileMetricsExporter,
            recorder_factory=stages["recorder"],
            worker_stats=worker_stats,
            dive_directory=job.dive_directory,
            output_path=metrics_path,
        )
    frame_count, slot_count = job.estimated_frame_count, compute_replay_slot_count(*size)
    with (
        create_progress_bar("Tracking", total=frame_count) as progress_bar,
        create_run_directory(compute_ring_buffer_bytes(*size, slot_count)) as run_directory,
        closing(
            supervise_workers(WorkerPool(stages, config, run_directory, worker_stats))
        ) as messages,
    ):
        create_ring_buffer(run_directory / RING_BUFFER_FILE, *size, slot_count)
        for message in messages:
            if isinstance(message, FrameCommitted):
                progress_bar.update(message.frame.index + 1 - progress_bar.n)


def check_metrics_path(path: Path, overwrite: bool) -> None:
    """Raise FinwakeError or OSError now if the metrics file could not be written later."""
    if path.suffix != ".prom":  # which also excludes every file of a dive
        raise FinwakeError(f"--metrics must end in .prom for node_exporter, got {path.name}")
    if path.is_dir() or (path.exists() and not overwrite):
        raise FinwakeError(f"{path} exists: choose another --metrics, or pass --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def build_dive(
    job: Job, run_stages: StageRunner = run_in_processes, in_batch: bool = False
) -> ReplayAction:
    """Create, resume or update a job's dive. `tracks.csv` is written even if the run fails.

    Args:
        in_batch: Skip an up-to-date dive. Otherwise, replacing it requires `job.overwrite`.

    Returns:
        `tracked`, `joined` if only the telemetry was updated, or `unchanged`.
    """
    dive_directory, tracks_path = job.dive_directory, job.dive_directory / TRACKS_FILE
    create_tracker(job.metadata.config)  # validates it before anything is replaced
    with lock_dive(dive_directory):
        existing = _read_metadata(dive_directory)
        has_same_inputs = existing is not None and existing.input_hash == job.metadata.input_hash
        is_joined = (
            read_survey_metadata(dive_directory, job.survey_metadata.video_fingerprint)
            == job.survey_metadata
        )
        is_complete = existing is not None and has_same_inputs and existing.outcome == "complete"
        if is_complete and is_joined and in_batch and tracks_path.exists():
            if job.classifier_path:
                _update_species(job)
            return "unchanged"
        if not has_same_inputs or (is_complete and is_joined and tracks_path.exists()):
            if in_batch and existing and not job.overwrite:
                raise FinwakeError(
                    f"{dive_directory} has other inputs or settings: pass --overwrite"
                )
            for name in (DATABASE_FILE, TRACKS_FILE):
                check_overwrite(dive_directory / name, job.overwrite)
        should_track = not is_complete or (job.overwrite and not in_batch)
        if existing and existing.was_live:
            _preserve_live_database(dive_directory)
        tracks_path.unlink(missing_ok=True)  # so that a killed run does not appear complete
        if not is_joined:
            write_survey_metadata(dive_directory, job.survey_metadata, job.telemetry)
        restorer = CheckpointRestorer(job)
        if should_track and not restorer.rollback_to_checkpoint():
            _create_database(job)
        try:
            if should_track:
                run_stages(
                    restorer.create_stage_factories(
                        _get_telemetry_reader(job.source_dive) if job.source_dive else None
                    ),
                    job,
                )
        finally:
            DiveDatabase(
                dive_directory, writable=True
            ).close()  # checkpoints a killed recorder's WAL
            with CorrectedDive(dive_directory) as corrected:
                write_tracks_csv(tracks_path, corrected)
        _update_species(job)
    return "tracked" if should_track else "joined"


def _update_species(job: Job) -> None:
    """Store a complete dive's embeddings, and its predictions if the job has a classifier."""
    with CorrectedDive(job.dive_directory) as dive:
        if dive.get_metadata().outcome != "complete":
            return
        if job.classifier_path:
            classify_dive(dive, SpeciesClassifier(read_classifier(job.classifier_path)))
        else:
            with suppress(FinwakeError):  # a command that needs them computes them, or reports why
                update_embeddings(dive)


def _read_metadata(dive_directory: Path) -> DiveMetadata | None:
    with suppress(FinwakeError), DiveDatabase(dive_directory) as database:
        return database.get_metadata()
    return None


def _preserve_live_database(dive_directory: Path) -> None:
    """Rename the live database, whose telemetry and commands cannot be recomputed."""
    if (dive_directory / LIVE_DATABASE_FILE).exists():
        raise FinwakeError(f"{dive_directory} holds two live runs: choose another --out")
    DiveDatabase(dive_directory, writable=True).close()
    if (dive_directory / f"{DATABASE_FILE}-wal").exists():
        raise FinwakeError(
            f"{dive_directory} is open in another program: close that, or choose another --out"
        )
    (dive_directory / DATABASE_FILE).rename(dive_directory / LIVE_DATABASE_FILE)


def _create_database(job: Job) -> None:
    markers = []
    if job.source_dive:
        with open_original_database(job.source_dive) as original:
            markers = original.get_markers()
            has_telemetry = original.has_telemetry()
        if (
            has_telemetry
            and original.file_name == DATABASE_FILE
            and job.source_dive.samefile(job.dive_directory)
        ):
            # This is the replay of a live dive, and holds a copy of its telemetry.
            _preserve_live_database(job.dive_directory)
        corrections_path = job.source_dive / CORRECTIONS_FILE
        if corrections_path.exists() and not (job.dive_directory / CORRECTIONS_FILE).exists():
            with write_atomically(job.dive_directory / CORRECTIONS_FILE) as temporary_path:
                shutil.copyfile(corrections_path, temporary_path)
    DiveDatabase.create(job.dive_directory, job.metadata)
    if markers:
        with DiveDatabase(job.dive_directory, writable=True) as database:
            for marker in markers:
                database.add_marker(*marker)


def _get_telemetry_reader(source_dive: Path) -> Callable[[], TelemetrySamples] | None:
    """The database is chosen now, before a recorder starts to write in the same directory."""
    with open_original_database(source_dive) as database:
        if not database.has_telemetry():
            return None
    return partial(_iter_stored_telemetry, source_dive, database.file_name)


def _iter_stored_telemetry(source_dive: Path, file_name: str) -> TelemetrySamples:
    with DiveDatabase(source_dive, file_name=file_name) as database:
        for frame in database.iter_frames():
            yield frame.frame_index, frame.telemetry


class JobResult(NamedTuple):
    action: ReplayAction | None  # None if it failed
    error_message: str = ""
    frame_count: int = 0  # of the dive, if the job tracked it


def run_job(
    job: Job,
    should_stop: Callable[[], bool] = lambda: False,
    report_progress: Callable[[int], object] = lambda frames: None,
) -> JobResult:
    """Run a job in this thread, and return any error in the result."""
    cv2.setNumThreads(1)
    try:
        run_stages = partial(_run_in_thread, _InProcessSupervisor(should_stop, report_progress))
        action = build_dive(job, run_stages, in_batch=True)
        if action != "tracked":
            return JobResult(action)
        with DiveDatabase(job.dive_directory, check_integrity=False) as database:
            return JobResult(action, frame_count=database.count_frames())
    except Exception as error:  # one invalid file must not end the batch
        return JobResult(None, format_error(error))


def format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, FinwakeError) else f"{type(error).__name__}: {error}"


class _InProcessSupervisor:
    """Receives the supervisor's messages when the stages run in one thread."""

    def __init__(
        self, should_stop: Callable[[], bool], report_progress: Callable[[int], object]
    ) -> None:
        self._should_stop, self._report_progress = should_stop, report_progress

    def handle_message(self, message: Message) -> Iterator[Message]:
        if isinstance(message, FrameCommitted):
            self._report_progress(message.frame.index + 1)
        if self._should_stop():
            yield StopRun()


def _run_in_thread(
    supervisor: _InProcessSupervisor, factories: dict[str, StageFactory], job: Job
) -> None:
    frame_buffer, config = InProcessFrameBuffer(), job.metadata.config
    factories = factories | {"capture": partial(factories["capture"], in_flight=1)}  # type: ignore[call-arg]
    stages = {name: create_stage(config, frame_buffer) for name, create_stage in factories.items()}
    try:
        dispatch_message(StartRun(), stages | {SUPERVISOR: supervisor})
    finally:
        stages.clear()  # a failed run's recorder must close the database
