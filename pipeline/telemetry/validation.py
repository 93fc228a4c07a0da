"""Removes the samples of a log that stand for "no reading", whatever the log's format."""

from collections.abc import Mapping

import numpy as np

from finwake.pipeline.telemetry.types import (
    COORDINATES,
    MIN_DROPOUT_DEPTH_M,
    NULL_POSITION_RADIUS_DEG,
    VALID_RANGES,
    TelemetryColumn,
)
from finwake.stages.core.types import Array

MAX_VERTICAL_SPEED_M_S = 3.0


def compute_valid_mask(
    column: TelemetryColumn, columns: Mapping[str, TelemetryColumn]
) -> tuple[Array, list[str]]:
    """Return the mask of valid samples in `column`, and a warning for each cause of removal."""
    name, values = column.field_name, column.values
    low, high = VALID_RANGES[name]
    valid, warnings = (values >= low) & (values <= high), []
    if invalid_count := np.isfinite(values).sum() - valid.sum():
        warnings.append(f"out-of-range values of {name} were left out: {invalid_count}")
    if name in COORDINATES:
        other = columns.get(COORDINATES[name == COORDINATES[0]])
        missing, cause = _find_null_positions(column, other), "the position is 0,0, as with no fix"
    elif name == "depth_m" and not np.any(values, where=valid):
        missing, cause = valid, "the depth is always 0, as with no sensor"
    elif name == "depth_m":
        missing, cause = _find_depth_dropouts(column, valid), "the depth jumps to 0"
    else:
        return valid, warnings
    if missing.any():
        warnings.append(f"values of {name} were left out where {cause}: {missing.sum()}")
    return valid & ~missing, warnings


def _find_null_positions(column: TelemetryColumn, other: TelemetryColumn | None) -> Array:
    """One coordinate near 0 is valid only if the other coordinate is far from 0 at that time."""
    is_null = np.abs(column.values) <= NULL_POSITION_RADIUS_DEG
    if other and is_null.any():
        is_other_null = np.abs(other.values) <= NULL_POSITION_RADIUS_DEG
        times_s = column.times_s[is_null]
        is_null[is_null] = np.isin(times_s, other.times_s[is_other_null]) | ~np.isin(
            times_s, other.times_s[np.isfinite(other.values)]
        )
    return is_null


def _find_depth_dropouts(column: TelemetryColumn, valid: Array) -> Array:
    """Runs of exactly 0 that the vehicle could not have reached from an adjacent depth."""
    _, times_s, depths_m = column
    is_zero = depths_m == 0
    if not is_zero.any():
        return is_zero
    is_adjacent = valid & ~is_zero  # a run of zeros extends over any invalid samples
    is_dropout = np.zeros_like(is_zero)
    edges = np.flatnonzero(np.diff(~is_adjacent, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2):
        zero_indices = start + np.flatnonzero(is_zero[start:stop])
        is_dropout[zero_indices] = len(zero_indices) and any(
            depths_m[outer] > MIN_DROPOUT_DEPTH_M
            and depths_m[outer] > MAX_VERTICAL_SPEED_M_S * abs(times_s[outer] - times_s[inner])
            for outer, inner in ((start - 1, zero_indices[0]), (stop, zero_indices[-1]))
            if 0 <= outer < len(depths_m)
        )
    return is_dropout
