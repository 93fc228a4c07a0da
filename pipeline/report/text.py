"""Builds the report's header fields, warnings and methods text."""

import math
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from finwake.pipeline.analysis.kinematics import compute_window_duration_s
from finwake.pipeline.analysis.tables import DiveTables
from finwake.pipeline.storage.dive_reader import CorrectedDive

MISSING_VALUE = "\N{EN DASH}"
MAX_LISTED_DIVES = 3
MAX_LISTED_RANGES = 20
MIN_MEASURED_FRACTION = 0.8  # of the time in view; below it, speeds may not represent the dive


def format_number(value: float | None, decimals: int = 0, unit: str = "") -> str:
    return MISSING_VALUE if pd.isna(value) else f"{value:.{decimals}f} {unit}".strip()


def format_clock_time(time_s: float | None) -> str:
    if time_s is None or pd.isna(time_s):
        return MISSING_VALUE
    minutes, tenths = divmod(round(10 * time_s), 600)
    prefix = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else minutes
    return f"{prefix}:{tenths / 10:04.1f}"


def format_truncated_list(items: list[str], max_count: int) -> str:
    suffix = f" and {len(items) - max_count} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + suffix


def build_header_fields(tables: DiveTables) -> list[str]:
    frames, file_names = tables.frames, [Path(video.path).name for video in tables.metadata.sources]
    fields = [format_truncated_list(file_names, 1), tables.site]
    if frames.utc.count():
        fields.append(f"{frames.utc.iloc[0]:%Y-%m-%d %H:%M:%S} UTC")
    for name, unit in (("depth_m", "m deep"), ("water_temp_c", "°C")):
        if (values := frames[name][frames.counted]).count():
            limits = dict.fromkeys(f"{limit:z.1f}" for limit in (values.min(), values.max()))
            fields.append(f"{' to '.join(limits)} {unit}")
    return list(filter(None, fields))


def build_count_warnings(tables: DiveTables) -> list[str]:
    """Return what a reader must know before quoting a number."""
    counted_frames, summary, warnings = tables.frames[tables.frames.counted], tables.summary, []
    if counted_frames.empty:
        return []
    if not tables.metadata.config.discover:
        warnings.append(
            "Discovery was off: only the given fish were tracked, so there are no counts."
        )
    elif not counted_frames.reviewed.all():
        peak_rows = summary.iloc[1:] if len(summary) > 1 else summary
        is_unchecked = ~peak_rows.maxn_reviewed.fillna(False) & (peak_rows.maxn.fillna(0) > 0)
        errors = "missed fish and false ones" if summary.tracks.iloc[0] else "missed fish"
        hint = ": sign off each MaxN in finwake review" if is_unchecked.any() else ""
        warnings.append(
            f"{math.ceil(100 * (~counted_frames.reviewed).mean())}% of the counted frames are"
            f" unreviewed, and may hold {errors}{hint}."
        )
    if saturated_count := counted_frames.saturated.sum():
        warnings.append(f"{saturated_count} frames were saturated, so counts are lower bounds.")
    in_view_s, measured_s = tables.fish.in_view_s.sum(), tables.fish.measured_s.sum()
    if measured_s < MIN_MEASURED_FRACTION * in_view_s:
        unmeasured = tables.kinematics[tables.kinematics.speed_bl_s.isna()]
        warnings.append(
            f"Motion could be measured for {measured_s / in_view_s:.0%} of the fish's time in view."
            f" The commonest cause: {unmeasured.groupby('blank_because').seconds.sum().idxmax()}."
        )
    return warnings


def build_duplicate_video_warnings(fingerprints_by_dive: dict[str, set[str]]) -> list[str]:
    first_dives: dict[str, str] = {}
    pairs = (
        (first_dives.setdefault(fingerprint, dive), dive)
        for dive, fingerprints in fingerprints_by_dive.items()
        for fingerprint in fingerprints
    )
    return [
        f"{first} and {second} were tracked from the same video: both are in the tables."
        for first, second in dict.fromkeys(pairs)
        if first != second
    ]


def build_missing_depth_warnings(dive_names: list[str]) -> list[str]:
    warning = (
        f"by_depth.csv has no rows for {format_truncated_list(dive_names, MAX_LISTED_DIVES)},"
        " where no counted frame has a depth: give track a log with --telemetry."
    )
    return [warning] if dive_names else []


def build_methods_text(dive: CorrectedDive, tables: DiveTables) -> str:
    metadata, config, frames = tables.metadata, tables.config, tables.frames
    tracker_config, source, counted = metadata.config, metadata.source, frames[frames.counted]
    track_source = (
        f"detected automatically (sensitivity {tracker_config.sensitivity:g})"
        if tracker_config.discover
        else "selected by the user"
    )
    origin = (
        f"imported from annotations ({metadata.imported_format})"
        if metadata.imported_format
        else f"{track_source} and tracked {'live ' if metadata.was_live else ''}with Finwake"
        f" {metadata.finwake_version} (method {tracker_config.method}, seed {tracker_config.seed})"
    )
    sentences = [
        f"Fish in {len(frames)} frames of {source.width}×{source.height} video were {origin},"
        f" and measured with Finwake {version('finwake')} and pandas {pd.__version__}.",
        dive.format_telemetry_summary(),
    ]
    if len(counted):
        sentences.append(
            f"Counts cover {counted.seconds.sum():.1f} s between"
            f" {format_clock_time(counted.time_s.min())} and"
            f" {format_clock_time(counted.time_s.max())} of the video, without dark frames or"
            f" outages; {int(100 * counted.reviewed.mean())}% of those frames were reviewed, and"
            f" {dive.count_track_edits()} corrections were applied."
        )
    sentences.append(_format_excluded_ranges(dive, frames))
    if tracker_config.discover:
        sentences.append(
            "MaxN is the most fish seen in one frame, and MeanCount the mean over the time"
            " observed."
        )
    if not metadata.imported_format:  # an imported dive has no camera motion
        sentences.append(
            "The camera's pan, zoom and roll were estimated from the background and removed."
            f" Velocities were fitted over {compute_window_duration_s(frames):g} s and are"
            " apparent: in the image plane, in body lengths (BL) taken from each fish's box. Rest"
            f" is below {config.rest_below:g} BL/s, and a burst is {config.burst_above:g}"
            " BL/s or more."
        )
    if config.scale:
        sentences.append(f"Metres assume {config.scale:g} m per pixel for every fish.")
    return " ".join(filter(None, sentences))


def _format_excluded_ranges(dive: CorrectedDive, frames: pd.DataFrame) -> str:
    is_excluded = dive.get_label_mask("skipped", frames.frame.to_numpy())
    edges = np.flatnonzero(np.diff(is_excluded, prepend=False, append=False))
    ranges = [
        f"{format_clock_time(frames.time_s.iloc[start])} to"
        f" {format_clock_time(frames.time_s.iloc[end - 1] + frames.seconds.iloc[end - 1])}"
        for start, end in edges.reshape(-1, 2)
    ]
    if not ranges:
        return ""
    return (
        f"Review excluded {frames.seconds[is_excluded].sum():.1f} s:"
        f" {format_truncated_list(ranges, MAX_LISTED_RANGES)}."
    )
