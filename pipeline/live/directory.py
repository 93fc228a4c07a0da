"""Creates, checks and clears the dive directory of a live run."""

import time
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path

from finwake.pipeline.runtime.checkpoint import RESUME_FILE
from finwake.pipeline.runtime.processes import start_process
from finwake.pipeline.storage.corrections import CORRECTIONS_FILE
from finwake.pipeline.storage.database import LIVE_DATABASE_FILE, DiveDatabase
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.metadata import (
    SURVEY_METADATA_FILE,
    TELEMETRY_FILE,
    DiveMetadata,
    VideoFileInfo,
)
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE
from finwake.pipeline.storage.tracks_recovery import recover_tracks_csv
from finwake.pipeline.utils.files import check_overwrite
from finwake.pipeline.utils.paths import DATABASE_FILE, EVENT_LOG_FILE
from finwake.pipeline.utils.platform import is_parent_alive, lower_priority
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.recorder import CHAPTER_FILE_PATTERN, VIDEO_FILE

_RECORDED_FILES = (DATABASE_FILE, TRACKS_FILE, VIDEO_FILE, EVENT_LOG_FILE)
_DERIVED_FILES = (LIVE_DATABASE_FILE, SURVEY_METADATA_FILE, TELEMETRY_FILE, RESUME_FILE)


def create_dive_directory(parent: Path) -> Path:
    """Create a new directory named for the UTC time, with a suffix if that name exists."""
    parent.mkdir(parents=True, exist_ok=True)
    name = time.strftime("%Y-%m-%dT%H-%M-%SZ", time.gmtime())
    for number in count(1):
        dive_directory = parent / (name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            dive_directory.mkdir()
            break
    return dive_directory


def check_dive_directory(dive_directory: Path, overwrite: bool) -> None:
    if dive_directory.exists() and not dive_directory.is_dir():
        raise FinwakeError(f"{dive_directory} is a file, and a dive is a directory")
    if (dive_directory / CORRECTIONS_FILE).exists():  # corrections need their video
        raise FinwakeError(
            f"{dive_directory} has been reviewed, and cannot be overwritten: choose another --out,"
            f" or move {CORRECTIONS_FILE} away"
        )
    for path in _list_dive_files(dive_directory):
        check_overwrite(path, overwrite)


def prepare_dive_directory(dive_directory: Path, config: TrackerConfig) -> None:
    """Delete the files of any previous dive, and create an empty database."""
    for path in _list_dive_files(dive_directory):
        path.unlink(missing_ok=True)
    source = VideoFileInfo(
        path=str((dive_directory / VIDEO_FILE).absolute()), fingerprint="", width=0, height=0
    )
    DiveDatabase.create(
        dive_directory,
        DiveMetadata(finwake_version=version("finwake"), config=config, source=source),
    )


def remove_dive_if_empty(dive_directory: Path) -> bool:
    """Remove a dive without video, which would otherwise be reported as having no fish."""
    if (dive_directory / VIDEO_FILE).exists():
        return False
    for path in _list_dive_files(dive_directory):
        path.unlink(missing_ok=True)
    with suppress(OSError):  # it contains a user's file
        dive_directory.rmdir()
    return True


def start_dive_recovery(parent: Path) -> None:
    """Write the `tracks.csv` of each killed dive in `parent`, in a low-priority process.

    A long dive takes minutes, and the new recording must not wait for it.
    """
    directories = [path.parent for path in parent.glob(f"*/{DATABASE_FILE}")]
    if killed := [path for path in directories if not (path / TRACKS_FILE).exists()]:
        start_process("recovery", partial(_recover_dives, killed))


def _recover_dives(directories: list[Path]) -> None:
    lower_priority(is_batch=True)
    for directory in directories:
        if is_parent_alive():
            with suppress(FinwakeError, OSError), CorrectedDive(directory) as dive:
                recover_tracks_csv(dive)


def _list_dive_files(dive_directory: Path) -> list[Path]:
    names = *_RECORDED_FILES, *_DERIVED_FILES
    return [
        *(dive_directory / name for name in names),
        *dive_directory.glob(CHAPTER_FILE_PATTERN.format("[0-9]*")),
    ]
