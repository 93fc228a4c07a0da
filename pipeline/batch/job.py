"""A batch job: the validated inputs of one dive, which can be sent to a worker."""

import hashlib
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import replace

from finwake.pipeline.batch.manifest import RecordingOptions
from finwake.pipeline.storage.corrections import read_corrections
from finwake.pipeline.storage.database import (
    LIVE_DATABASE_FILE,
    DiveDatabase,
    open_original_database,
)
from finwake.pipeline.storage.metadata import (
    DiveMetadata,
    SurveyMetadata,
    VideoFileInfo,
    compute_fingerprint,
    read_survey_metadata,
    read_telemetry,
)
from finwake.pipeline.storage.video_lookup import find_chapters
from finwake.pipeline.telemetry.alignment import align_logs
from finwake.pipeline.telemetry.catalog import AlignmentOptions, LogCatalog
from finwake.pipeline.telemetry.types import TelemetrySeries
from finwake.pipeline.utils.paths import DATABASE_FILE, is_dive
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.filesystem import iter_files
from finwake.stages.video.multi_file import (
    Chapter,
    compute_duration_s,
    concatenate_chapters,
    open_chapter,
)
from finwake.stages.video.probing import probe_video
from finwake.stages.video.timestamps import RULE_VERSION
from finwake.stages.workers.capture import validate_commands
from finwake.stages.workers.commands import ScheduledCommand


@dataclass(frozen=True)
class Job:
    dive_directory: Path
    metadata: DiveMetadata
    commands: list[ScheduledCommand]
    overwrite: bool
    estimated_frame_count: int | None
    source_dive: Path | None  # a dive whose telemetry, commands and corrections are reused
    survey_metadata: SurveyMetadata
    telemetry: list[TelemetrySeries]
    warnings: list[str]
    classifier_path: Path | None = None

    @property
    def chapters(self) -> list[Chapter]:
        return [
            Chapter(Path(source.path), source.start_s, source.frame_rate)
            for source in self.metadata.sources
        ]


def sort_longest_first(jobs: Sequence[Job]) -> list[Job]:
    """This order prevents a long recording from running alone at the end."""
    return sorted(jobs, key=lambda job: -(job.estimated_frame_count or 0))


def create_job(
    files: Sequence[Path],
    commands: Sequence[ScheduledCommand],
    config: TrackerConfig,
    dive_directory: Path,
    overwrite: bool,
    log_catalog: LogCatalog,
    options: RecordingOptions = RecordingOptions(),  # noqa: B008
    is_only_recording: bool = True,
) -> Job:
    """Validate the inputs of one dive, and align its telemetry logs.

    Args:
        files: The chapters of a recording, or one dive to track again.

    Raises:
        FinwakeError: A video, command, log or counted interval is invalid.
    """
    if dive_directory.exists() and not dive_directory.is_dir():
        raise FinwakeError(f"{dive_directory} is a file, and a dive is a directory")
    source_dive, start_utc_s = (
        files[0] if is_dive(files[0]) else _find_live_dive(dive_directory, files[0]),
        None,
    )
    if source_dive:
        with open_original_database(source_dive) as database:
            chapters, start_utc_s = find_chapters(database), database.get_metadata().start_utc_s
            commands = [*_read_stored_commands(database, chapters), *commands]
        if options.frame_rate:
            chapters = concatenate_chapters(
                [chapter.path for chapter in chapters], options.frame_rate
            )
    else:
        chapters = concatenate_chapters(files, options.frame_rate)
    sources, estimated_frame_count = _probe_sources(chapters)
    validate_commands(chapters, (sources[0].width, sources[0].height), commands)
    metadata = DiveMetadata(
        finwake_version=version("finwake"),
        config=config,
        source=sources[0],
        chapters=sources[1:],
        input_hash=_compute_input_hash(config, sources, commands),
        start_utc_s=start_utc_s,
    )
    for directory in filter(None, (dive_directory, source_dive)):
        read_corrections(directory)  # reports corruption before anything is replaced
    survey_directory = next(
        (
            path
            for path in (dive_directory, source_dive)
            if path and _has_survey_metadata(path, metadata)
        ),
        dive_directory,
    )
    survey = read_survey_metadata(survey_directory, metadata.source.fingerprint)
    aligned = align_logs(
        chapters,
        log_catalog,
        AlignmentOptions(options.offset_s, options.start_time, options.log_path, is_only_recording),
    )
    stored_alignment, alignment, telemetry = survey.alignment, aligned.alignment, aligned.telemetry
    # A stored alignment is retained unless the user specifies another, or it is replaceable.
    if not alignment or (
        not alignment.is_user_specified
        and (start_utc_s or stored_alignment)
        and not _is_alignment_replaceable(survey, alignment.logs)
    ):
        alignment, telemetry = stored_alignment, read_telemetry(survey_directory, survey)
    overrides = {name: getattr(options, name) for name in ("site", "from_s", "to_s", "transects")}
    survey = replace(
        survey,
        alignment=alignment,
        attributes=options.attributes.apply_defaults(survey.attributes),
        **{name: value for name, value in overrides.items() if value is not None},
    )
    warnings = aligned.warnings + _check_interval(survey, chapters)
    source_dive = source_dive and source_dive.absolute()
    return Job(
        dive_directory.absolute(),
        metadata,
        list(commands),
        overwrite,
        estimated_frame_count,
        source_dive,
        survey,
        telemetry,
        warnings,
    )


def _is_alignment_replaceable(survey: SurveyMetadata, logs: list[str]) -> bool:
    """Return whether an automatic alignment to `logs` may replace the stored one."""
    stored_alignment = survey.alignment
    return (
        bool(logs)
        if stored_alignment is None
        else not stored_alignment.is_user_specified and bool(logs or not stored_alignment.logs)
    )


def _has_survey_metadata(dive_directory: Path, metadata: DiveMetadata) -> bool:
    video = metadata.source.fingerprint
    return read_survey_metadata(dive_directory, video) != SurveyMetadata(video_fingerprint=video)


def _find_live_dive(dive_directory: Path, video: Path) -> Path | None:
    """Return `dive_directory` if a live run recorded `video` in it."""
    if not video.is_file() or not any(
        (dive_directory / name).exists() for name in (DATABASE_FILE, LIVE_DATABASE_FILE)
    ):
        return None
    try:
        with open_original_database(dive_directory) as database:
            is_same_video = database.get_metadata().was_live and video.samefile(
                find_chapters(database)[0].path
            )
    except FinwakeError:
        return None
    return dive_directory if is_same_video else None


def _read_stored_commands(
    database: DiveDatabase, chapters: list[Chapter]
) -> list[ScheduledCommand]:
    """Omit commands for frames that a power failure kept out of the video."""
    commands = database.get_commands()
    frame_count = sys.maxsize
    if commands and database.get_metadata().was_live:
        frame_count = sum(probe_video(chapter.path, commands[-1][0], 0)[0] for chapter in chapters)
    return [ScheduledCommand(command, frame) for frame, command in commands if frame < frame_count]


def _probe_sources(chapters: list[Chapter]) -> tuple[list[VideoFileInfo], int | None]:
    sources, estimated_frame_count = [], 0
    for chapter in chapters:
        with open_chapter(chapter) as reader:
            estimated_frame_count += reader.estimated_frame_count or 0
        sources.append(
            VideoFileInfo(
                path=str(chapter.path.absolute()),
                fingerprint=compute_fingerprint(chapter.path),
                width=reader.width,
                height=reader.height,
                start_s=chapter.start_s,
                frame_rate=chapter.frame_rate,
                timestamp_rule=RULE_VERSION,
            )
        )
    return sources, estimated_frame_count or None


def _compute_input_hash(
    config: TrackerConfig, sources: list[VideoFileInfo], commands: Sequence[ScheduledCommand]
) -> str:
    gallery = Path(config.gallery) if config.gallery else None
    input_paths = list(iter_files(gallery)) if gallery and gallery.is_dir() else []
    input_paths += [Path(config.model)] if config.model else []
    inputs = (
        [source.fingerprint for source in sources],
        [compute_fingerprint(path) for path in input_paths],
    )
    parts = [version("finwake"), config, inputs, commands]
    parts += [source.frame_rate for source in sources if source.frame_rate]
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def _check_interval(survey: SurveyMetadata, chapters: list[Chapter]) -> list[str]:
    """Validate the counted interval, and return a warning if it ends after the video."""
    if survey.from_s is None and survey.to_s is None:
        return []
    from_s, to_s = survey.from_s or 0, math.inf if survey.to_s is None else survey.to_s
    if to_s <= from_s:
        raise FinwakeError(f"the counted interval ends at {to_s:g} s and begins at {from_s:g} s")
    if from_s >= (total_s := compute_duration_s(chapters)):
        raise FinwakeError(f"counting begins at {from_s:g} s, and the video lasts {total_s:.1f} s")
    video = chapters[0].path.name
    warning = f"Counting ends with {video}, at {total_s:.1f} s, and not at {to_s:g} s as given."
    return [warning] if total_s + 1 < to_s < math.inf else []
