"""Selects the logs that belong to a recording."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from finwake.pipeline.telemetry.catalog import (
    AlignmentOptions,
    LogCandidate,
    LogCatalog,
    has_same_stem,
)
from finwake.pipeline.telemetry.reader import TelemetryLog
from finwake.pipeline.telemetry.types import NotALogError
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.multi_file import Chapter

DATED_CLOCKS = ("utc", "local")
MAX_LISTED_REASONS = 4
# Logs whose median depth difference is larger come from different rigs. A lower threshold would
# separate two sensors on one rig whose clocks differ.
MAX_DEPTH_DIFFERENCE_M = 2.0
DEPTH_SAMPLE_COUNT = 200


def find_matching_chapter(path: Path, chapters: Sequence[Chapter]) -> Chapter | None:
    return next((chapter for chapter in chapters if has_same_stem(path, chapter.path)), None)


def read_candidate_logs(
    candidates: list[LogCandidate],
    chapters: Sequence[Chapter],
    catalog: LogCatalog,
    options: AlignmentOptions,
) -> tuple[dict[TelemetryLog, str], list[str]]:
    """Return the usable logs with their origins, and a warning for each rejected log."""
    logs: dict[TelemetryLog, str] = {}
    warnings, visited_paths = [], set()
    for path, origin in candidates:
        if (resolved_path := catalog.resolve_path(path)) in visited_paths:
            continue
        visited_paths.add(resolved_path)
        chapter = find_matching_chapter(path, chapters)
        try:
            log = catalog.read_log(path)
        except FinwakeError as error:
            if origin == "named":
                raise
            if not isinstance(error, NotALogError) or (chapter and path.suffix.lower() == ".ass"):
                warnings.append(str(error))
            continue
        if log.is_surface_vessel and origin != "named":
            warnings.append(f"{path} is the log of a boat: name it with --telemetry to use it")
            continue
        # With no date, only its name or an option associates a log with a video.
        is_selected = path == options.log_path or (options.is_only_recording and origin == "named")
        has_offset = options.offset_s is not None and path.suffix.lower() != ".ass"
        if log.clock in DATED_CLOCKS or chapter or is_selected or has_offset:
            logs[log] = origin
        elif log.clock == "own":
            warnings.append(format_undated_error(log, options))
    return logs, warnings


def select_reference_log(
    logs: dict[TelemetryLog, str],
    videos: list[Path],
    has_user_logs: bool,
    options: AlignmentOptions,
    warnings: list[str],
) -> TelemetryLog:
    """Return the log to which the offset is relative, or raise `FinwakeError` if ambiguous."""
    candidates = [log for log, origin in logs.items() if (origin != "adjacent") == has_user_logs]
    candidates = [log for log in candidates if log.path.suffix.lower() != ".ass"] or candidates
    same_stem_logs = [log for log in candidates if has_same_stem(log.path, videos[0])]
    if not candidates:
        reason = warnings[0] if warnings else "give one with --telemetry"
        raise FinwakeError(f"an offset needs a log for {videos[0]}: {reason}")
    if options.is_only_recording and logs[candidates[0]] == "named":
        return candidates[0]
    if len(same_stem_logs or candidates) > 1:
        names = ", ".join(log.path.name for log in candidates[:MAX_LISTED_REASONS])
        raise FinwakeError(
            f"the offset of {videos[0]} could count from any of {names}: name its log"
            " with --telemetry, or in a log column of --recordings"
        )
    return (same_stem_logs or candidates)[0]


def format_undated_error(log: TelemetryLog, options: AlignmentOptions) -> str:
    causes = [warning for warning in log.warnings if "date" in warning] or [
        "its clock counts from boot"
    ]
    hint = (
        "--offset" if options.is_only_recording else "a log and an offset in a --recordings sheet"
    )
    return f"{log.path}: {causes[0]}; or align it with {hint}"


def find_conflicting_logs(
    video_starts_s: dict[TelemetryLog, float],
    origins: dict[TelemetryLog, str],
    video: Path,
    duration_s: float,
    options: AlignmentOptions,
) -> dict[TelemetryLog, str]:
    """Return the logs of other rigs that were deployed at the time, each with a warning.

    `video_starts_s` holds the video's start time on each log's clock.
    """

    def get_priority(log: TelemetryLog) -> tuple[bool, ...]:
        is_adjacent = log.path.resolve().parent == video.resolve().parent
        return origins[log] == "named", has_same_stem(log.path, video), is_adjacent

    times_s = np.linspace(0, duration_s, DEPTH_SAMPLE_COUNT)
    depths = {
        log: log.series["depth_m"].interpolate_values(video_start_s + times_s)
        for log, video_start_s in video_starts_s.items()
        if "depth_m" in log.series
    }
    ambiguous, outranked = {}, {}
    for log, other_log in combinations(sorted(depths, key=get_priority, reverse=True), 2):
        differences_m = np.abs(depths[log] - depths[other_log])
        difference_m = (
            np.median(differences_m[~np.isnan(differences_m)])
            if np.isfinite(differences_m).any()
            else 0
        )
        if (
            difference_m <= MAX_DEPTH_DIFFERENCE_M
            or origins[other_log] == "named"
            or log in outranked
            or other_log in outranked
        ):
            continue
        cause = f"{log.path.name} and {other_log.path.name} differ by {difference_m:.0f} m in depth"
        if get_priority(log) > get_priority(other_log):
            outranked[other_log] = f"{other_log.path.name} is another rig's: {cause}"
        else:
            option = "--telemetry" if options.is_only_recording else "a log column of --recordings"
            ambiguous[log] = ambiguous[other_log] = (
                f"{cause}: name the log of {video.name} with {option}"
            )
    return ambiguous | outranked
