"""Finds telemetry logs and caches their parsed contents."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from finwake.pipeline.telemetry.datetimes import parse_timezone
from finwake.pipeline.telemetry.extracted_video import find_source_mcap
from finwake.pipeline.telemetry.reader import LOG_FORMATS, TelemetryLog, get_reader
from finwake.pipeline.telemetry.sniffing import has_nmea_sentences, is_binary
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.pipeline.telemetry.units import parse_units_option
from finwake.pipeline.telemetry.video_start import VideoStartTime
from finwake.pipeline.utils.paths import is_dive, iter_input_files
from finwake.stages.core.errors import FinwakeError

MAX_LOG_DURATION_S = 2 * 86400  # a vehicle log further in time from a video is not read
_VEHICLE_LOG_SUFFIXES = (".tlog", ".mcap")


class LogCandidate(NamedTuple):
    path: Path
    origin: Literal["named", "directory", "adjacent"]  # only a named log's errors are fatal


@dataclass(frozen=True)
class AlignmentOptions:
    """The user's alignment options for one recording."""

    offset_s: float | None = None
    start_time: datetime | None = None
    log_path: Path | None = None
    is_only_recording: bool = True  # if so, a named log belongs to this recording

    @property
    def troubleshooting_hint(self) -> str:
        """The options that set this recording's start time."""
        in_sheet = "its start_time or offset in a --recordings sheet"
        return "--start-time or --offset" if self.is_only_recording else in_sheet


class LogCatalog:
    """The logs that are available to a batch. Each is parsed at most once.

    Raises:
        FinwakeError: An option is invalid, a named log is unreadable or a directory has no log.
    """

    def __init__(self, paths: Sequence[Path], options: LogParseOptions) -> None:
        parse_units_option(options.units)
        for timezone in (options.timezone, options.log_timezone):
            parse_timezone(timezone or "UTC")  # a mistyped flag is refused even if no log needs it
        self.parse_options = options
        self.user_candidates: list[LogCandidate] = []
        self._log_cache: dict[Path, TelemetryLog | FinwakeError] = {}
        self._list_directory_logs = cache(
            lambda directory: sorted(filter(_is_log, directory.iterdir()))
        )
        self._peek_times_s = cache(_peek_times_s)
        self.resolve_path = cache(Path.resolve)
        for path in paths:
            if path.is_dir():
                candidates = [
                    LogCandidate(file_path, "directory")
                    for file_path in iter_input_files(path)
                    if _is_log(file_path)
                ]
                if not candidates:
                    raise FinwakeError(f"{path} holds no log ({', '.join(LOG_FORMATS)})")
                self.user_candidates += candidates
            else:
                self.read_log(path)
                self.user_candidates.append(LogCandidate(path, "named"))

    def read_log(self, path: Path) -> TelemetryLog:
        """Return the parsed log, or raise its cached `FinwakeError`."""
        if path not in self._log_cache:
            try:
                self._log_cache[path] = TelemetryLog(path, self.parse_options)
            except FinwakeError as error:
                self._log_cache[path] = error
            except OSError as error:
                self._log_cache[path] = FinwakeError(f"{path}: {error.strerror}")
        if isinstance(result := self._log_cache[path], FinwakeError):
            raise result
        return result

    def find_adjacent_logs(
        self, videos: Sequence[Path], start: VideoStartTime | None, ignore_time: bool
    ) -> list[LogCandidate]:
        """Return the logs in a video's directory that match its name or may match its time."""
        candidates = []
        for path in self._list_directory_logs(videos[0].parent):
            is_own = any(has_same_stem(path, video) for video in videos)
            if is_own or (
                path.suffix.lower() != ".ass"
                and (ignore_time or self._is_near_in_time(path, start))
            ):
                candidates.append(LogCandidate(path, "adjacent"))
        if source := find_source_mcap(videos[0]):
            candidates.append(LogCandidate(source, "adjacent"))
        return candidates

    def list_paths(self, video: Path) -> list[Path]:
        """Return the logs that were given and those in the video's directory, without reading."""
        return [
            *(path for path, _ in self.user_candidates),
            *self._list_directory_logs(video.parent),
        ]

    def _is_near_in_time(self, path: Path, start: VideoStartTime | None) -> bool:
        if start and path.suffix.lower() in _VEHICLE_LOG_SUFFIXES:
            times_s = self._peek_times_s(path)
            return any(abs(time_s - start.time_s) < MAX_LOG_DURATION_S for time_s in times_s)
        return start is not None


def _peek_times_s(path: Path) -> list[float]:
    with suppress(FinwakeError, OSError):
        return get_reader(path).peek_times_s(path)
    return []


def has_same_stem(log: Path, video: Path) -> bool:
    return log.stem.casefold() == video.stem.casefold()


def _is_log(path: Path) -> bool:
    is_output = path.name == "tracks.csv" and is_dive(path.parent)
    if is_output or path.name[0] == "." or not path.is_file():
        return False
    if path.suffix.lower() in LOG_FORMATS:
        return True
    with suppress(OSError):  # NMEA loggers use any suffix, or none
        return not is_binary(path) and has_nmea_sentences(path)
    return False
