"""Aligns telemetry logs with a recording's timeline."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from finwake.pipeline.telemetry.catalog import AlignmentOptions, LogCandidate, LogCatalog
from finwake.pipeline.telemetry.datetimes import convert_to_clock_time, format_time
from finwake.pipeline.telemetry.extracted_video import is_extracted
from finwake.pipeline.telemetry.reader import TelemetryLog
from finwake.pipeline.telemetry.selection import (
    DATED_CLOCKS,
    MAX_LISTED_REASONS,
    find_conflicting_logs,
    find_matching_chapter,
    format_undated_error,
    read_candidate_logs,
    select_reference_log,
)
from finwake.pipeline.telemetry.types import Alignment, TelemetrySeries
from finwake.pipeline.telemetry.video_start import VideoStartTime, read_video_start_time
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.multi_file import Chapter, compute_duration_s

MIN_UNIX_TIME_S = 5e8  # an offset above this is Unix time, not relative to the log's start


class AlignmentResult(NamedTuple):
    alignment: Alignment | None = None
    telemetry: list[TelemetrySeries] = []  # noqa: RUF012
    warnings: list[str] = []  # noqa: RUF012


def align_logs(
    chapters: Sequence[Chapter], catalog: LogCatalog, options: AlignmentOptions
) -> AlignmentResult:
    """Select the recording's logs and convert their samples to video time.

    Raises:
        FinwakeError: The user supplied logs or an offset, and no log can be aligned.
    """
    videos, timezone = [chapter.path for chapter in chapters], catalog.parse_options.timezone
    user_candidates = (
        [LogCandidate(options.log_path, "named")] if options.log_path else catalog.user_candidates
    )
    if options.start_time:
        start: VideoStartTime | None = VideoStartTime(
            *convert_to_clock_time(options.start_time, timezone), "the start time given"
        )
    else:
        paths = [*(path for path, _ in user_candidates), *catalog.list_paths(videos[0])]
        start = read_video_start_time(videos[0], timezone, paths)
    candidates = user_candidates or catalog.find_adjacent_logs(
        videos, start, ignore_time=options.offset_s is not None
    )
    logs, warnings = read_candidate_logs(candidates, chapters, catalog, options)
    reference = None
    if options.offset_s is not None:
        reference = select_reference_log(logs, videos, bool(user_candidates), options, warnings)
        if reference.clock in DATED_CLOCKS:
            start = _compute_start_from_offset(reference, options)
    duration_s = compute_duration_s(chapters) if logs else 0.0
    aligned_logs, disjoint_logs = [], []
    for log, origin in logs.items():
        try:
            video_start_s, method = _locate_video_start(log, chapters, start, reference, options)
        except FinwakeError as error:
            if origin == "named":
                raise
            warnings.append(str(error))
            continue
        if log.start_time_s <= video_start_s + duration_s and log.end_time_s >= video_start_s:
            aligned_logs.append((log, video_start_s, method))
        elif origin != "adjacent" or log is reference:
            disjoint_logs.append((log, video_start_s))
    video_starts_s = {log: video_start_s for log, video_start_s, _ in aligned_logs}
    if conflicts := find_conflicting_logs(video_starts_s, logs, videos[0], duration_s, options):
        aligned_logs, disjoint_logs = (
            [entry for entry in aligned_logs if entry[0] not in conflicts],
            [],
        )
        warnings = [*conflicts.values(), *warnings]
    warnings = list(dict.fromkeys(warnings))
    is_user_specified = bool(user_candidates) or reference is not None
    if is_user_specified and not any(
        logs[log] != "adjacent" or log is reference for log, *_ in aligned_logs
    ):
        nearest = [_format_nearest_log(disjoint_logs, duration_s, options)] if disjoint_logs else []
        reasons = "; ".join((nearest + warnings)[:MAX_LISTED_REASONS]) or "none is this video's"
        relation = "overlaps" if disjoint_logs else "can be joined to"
        raise FinwakeError(f"no log {relation} {videos[0].name}: {reasons}")
    if not aligned_logs and not (start and start.clock == "utc"):
        return AlignmentResult(warnings=[f"Not used: {warning}" for warning in warnings])
    return _build_result(
        aligned_logs, start, duration_s, is_user_specified or bool(options.start_time), warnings
    )


def _compute_start_from_offset(log: TelemetryLog, options: AlignmentOptions) -> VideoStartTime:
    if options.start_time:
        raise FinwakeError(f"{log.path} has dates, so give an offset or a start time, not both")
    offset_s = options.offset_s or 0
    time_s = offset_s if offset_s > MIN_UNIX_TIME_S else log.start_time_s + offset_s
    return VideoStartTime(log.clock, time_s, f"an offset of {offset_s:.15g} s")


def _locate_video_start(
    log: TelemetryLog,
    chapters: Sequence[Chapter],
    start: VideoStartTime | None,
    reference: TelemetryLog | None,
    options: AlignmentOptions,
) -> tuple[float, str]:
    """Return the recording's start time on the log's clock, and the alignment method."""
    video, offset_s = chapters[0].path.name, options.offset_s or 0
    if log.clock == "video":
        chapter = find_matching_chapter(log.path, chapters)
        is_shifted = reference is not None and reference.clock == "video"
        is_shifted &= log is reference or (reference or log).path.suffix == log.path.suffix
        if not chapter and not is_shifted and reference:
            raise FinwakeError(f"{log.path} has no date, and the offset is another log's")
        method = (
            f"an offset of {offset_s:g} s" if is_shifted else "the log's seconds as the video's"
        )
        return is_shifted * offset_s - (chapter.start_s if chapter else 0), method
    if log.clock == "own":
        if log is not reference:
            raise FinwakeError(format_undated_error(log, options))
        return log.start_time_s + offset_s, f"an offset of {offset_s:g} s"
    if start is None and is_extracted(chapters[0].path):
        raise FinwakeError(
            f"BlueOS extracted {video} from an MCAP, so its creation_time is not the dive's:"
            f" give that MCAP with --telemetry, or give {options.troubleshooting_hint}"
        )
    if start is None:
        raise FinwakeError(
            f"the name and tags of {video} hold no time: give {options.troubleshooting_hint}"
        )
    if start.clock != log.clock:
        if log.clock == "local":
            raise FinwakeError(f"{log.path} has no time zone: give --log-timezone or --timezone")
        raise FinwakeError(f"{start.method} has no time zone: give --timezone, as in Europe/Oslo")
    return start.time_s if log is reference else log.correct_time_s(start.time_s), start.method


def _format_nearest_log(
    disjoint_logs: list[tuple[TelemetryLog, float]], duration_s: float, options: AlignmentOptions
) -> str:
    """`disjoint_logs` pairs each non-overlapping log with the video's start time on its clock."""

    def compute_gap_s(log: TelemetryLog, video_start_s: float) -> float:
        return max(log.start_time_s - video_start_s - duration_s, video_start_s - log.end_time_s)

    log, video_start_s = min(disjoint_logs, key=lambda entry: compute_gap_s(*entry))
    origin_s = log.start_time_s if log.clock == "own" else 0
    start, end, first, last = (
        format_time(log.clock, time_s - origin_s)
        for time_s in (video_start_s, video_start_s + duration_s, log.start_time_s, log.end_time_s)
    )
    log_label = (
        f"the nearest of {len(disjoint_logs)} logs, {log.path.name},"
        if disjoint_logs[1:]
        else log.path.name
    )
    is_aligned_by_clocks = (
        options.offset_s is None and options.start_time is None and log.clock in DATED_CLOCKS
    )
    hint = (
        f": check --timezone and --log-timezone, or give {options.troubleshooting_hint}"
        * is_aligned_by_clocks
    )
    return f"the video runs from {start} to {end}, and {log_label} from {first} to {last}{hint}"


def _build_result(
    aligned_logs: list[tuple[TelemetryLog, float, str]],
    start: VideoStartTime | None,
    duration_s: float,
    is_user_specified: bool,
    warnings: list[str],
) -> AlignmentResult:
    """Keep the order of the logs, which is their priority where several have a sample."""
    telemetry = [
        series.crop_to_interval(video_start_s, duration_s)
        for log, video_start_s, _ in aligned_logs
        for series in log.series.values()
    ]
    digest = hashlib.sha256()
    for series in telemetry:
        digest.update(
            series.field_name.encode() + np.stack([series.times_s, series.values]).tobytes()
        )
    methods = [method for *_, method in aligned_logs] or [start.method if start else ""]
    alignment = Alignment(
        method=" and ".join(dict.fromkeys(methods)),
        start_utc_s=start.time_s if start and start.clock == "utc" else None,
        logs=[log.path.name for log, *_ in aligned_logs],
        digest=digest.hexdigest(),
        is_user_specified=is_user_specified,
    )
    log_warnings = [
        f"{log.path.name}: {warning}" for log, *_ in aligned_logs for warning in log.warnings
    ]
    return AlignmentResult(
        alignment, telemetry, log_warnings + [f"Not used: {warning}" for warning in warnings]
    )
