"""Counts and group measures for all fish and by species, over a whole dive or per bin."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from finwake.pipeline.analysis import reasons
from finwake.pipeline.analysis.bins import Bins, divide_or_nan
from finwake.pipeline.analysis.peaks import PRIORITY_LEVELS, FishCounter, FrameCounts, rank_frames
from finwake.pipeline.analysis.schooling import compute_schooling_metrics
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array

ALL_SPECIES, UNNAMED_SPECIES = "(all)", "(unnamed)"
MAX_BIN_COUNT = 200_000
# Waves and sensor offset put a vehicle at the surface up to this far above it.
SURFACE_TOLERANCE_M = 0.5
_SCHOOLING_COLUMNS = ("nearest_px", "nearest_bl", "polarisation")
_NULLABLE_DTYPES = {
    **dict.fromkeys(("maxn", "maxn_frame"), "Int64"),
    **dict.fromkeys(("maxn_reviewed", "saturated", "reviewed"), "boolean"),
}


class SpeciesGroup(NamedTuple):
    """All fish, or the fish of one species."""

    name: str
    frame_counts: FrameCounts
    kinematics: pd.DataFrame
    schooling: pd.DataFrame
    is_unidentified: bool = False  # the dive has fish and none is named, so absence is unknown


class _BinCoverage(NamedTuple):
    """Properties of each bin's frames that do not depend on the species."""

    is_observed: Array
    duration_s: Array
    start_s: Array
    is_saturated: Array
    is_reviewed: Array


def format_species_label(name: str) -> str:
    """Return a table's `species` value. A name that equals a reserved label is quoted."""
    return f'"{name}"' if name in (ALL_SPECIES, UNNAMED_SPECIES) else name or UNNAMED_SPECIES


def build_groups(
    boxes: pd.DataFrame,
    kinematics: pd.DataFrame,
    survey_species: Collection[str],
    counter: FishCounter,
) -> list[SpeciesGroup]:
    """Return a group for all fish, then one for each species in `boxes` or in `survey_species`.

    The empty name stands for unnamed fish, which get a group only if some species is named.
    """
    groups = [_build_group(None, boxes, kinematics, counter)]
    rows_by_species = boxes.groupby("species", observed=True).indices
    dive_species = {*rows_by_species, *counter.get_school_species()}
    if any(names := sorted({*dive_species, *survey_species})):
        has_only_unnamed_fish = dive_species == {""}
        for name in names:
            species_boxes = boxes.iloc[rows_by_species.get(name, [])]
            is_species = kinematics.track_id.isin(species_boxes.track_id.unique())
            group = _build_group(name, species_boxes, kinematics[is_species], counter)
            groups.append(group._replace(is_unidentified=has_only_unnamed_fish and name != ""))
    return groups


def _build_group(
    species: str | None, boxes: pd.DataFrame, kinematics: pd.DataFrame, counter: FishCounter
) -> SpeciesGroup:
    name = ALL_SPECIES if species is None else format_species_label(species)
    frame_counts = counter.count_fish(boxes.frame_row.to_numpy(), species)
    schooling = compute_schooling_metrics(boxes, kinematics)
    return SpeciesGroup(name, frame_counts, kinematics, schooling)


def aggregate_by_bin(
    frames: pd.DataFrame,
    groups: list[SpeciesGroup],
    is_discovery_enabled: bool,
    column: str,
    bin_width: float,
) -> pd.DataFrame:
    """Aggregate by bins of `column`, from its lowest counted value to its highest.

    Raises:
        FinwakeError: `bin_width` gives more than `MAX_BIN_COUNT` bins.
    """
    values = frames[column].where(frames.counted)
    if column == "depth_m":
        values = values.mask(values.between(-SURFACE_TOLERANCE_M, 0), 0)
    bin_numbers = np.floor(values / bin_width + 1e-9)
    first_bin, bin_count = 0, 0
    if bin_numbers.count():
        first_bin, bin_count = bin_numbers.min(), bin_numbers.max() - bin_numbers.min() + 1
    if bin_count > MAX_BIN_COUNT:
        raise FinwakeError(
            f"a bin width of {bin_width:g} divides {column} into more than {MAX_BIN_COUNT} bins:"
            " use wider bins"
        )
    bins = Bins((bin_numbers - first_bin).fillna(-1).to_numpy(int), int(bin_count))
    table = aggregate_counts(frames, groups, is_discovery_enabled, bins)
    name, _, unit = column.rpartition("_")
    table.insert(0, f"{name}_from_{unit}", ((first_bin + table.index) * bin_width).round(9))
    table.insert(1, f"{name}_to_{unit}", ((first_bin + table.index + 1) * bin_width).round(9))
    return table.drop(columns="first_arrival_s").reset_index(drop=True)


def aggregate_counts(
    frames: pd.DataFrame, groups: list[SpeciesGroup], is_discovery_enabled: bool, bins: Bins
) -> pd.DataFrame:
    """Return a row for each bin of `frames` and each group, indexed by bin.

    Counts are blank unless `is_discovery_enabled`, because only the given fish were tracked.
    """
    all_rows = np.arange(len(frames))
    first_rows = bins.find_first_rows(all_rows)
    coverage = _BinCoverage(
        is_observed=first_rows >= 0,
        duration_s=bins.compute_sums(all_rows, frames.seconds),
        start_s=_take_or_nan(frames.time_s, first_rows),
        is_saturated=bins.compute_sums(all_rows, frames.saturated) > 0,
        is_reviewed=bins.compute_sums(all_rows, ~frames.reviewed) == 0,
    )
    tables = [
        _aggregate_group(frames, group, is_discovery_enabled, bins, coverage) for group in groups
    ]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    table = pd.DataFrame(columns, np.tile(np.arange(bins.bin_count), len(groups)))
    return table.astype(_NULLABLE_DTYPES).sort_index(kind="stable")


def _aggregate_group(
    frames: pd.DataFrame,
    group: SpeciesGroup,
    is_discovery_enabled: bool,
    bins: Bins,
    coverage: _BinCoverage,
) -> dict[str, Array]:
    is_observed, (frame_rows, counts, *_) = coverage.is_observed, group.frame_counts
    scores, maxn_rows = bins.find_maxima(frame_rows, rank_frames(group.frame_counts))
    maxn, priorities = divmod(scores, PRIORITY_LEVELS)
    fish_seconds = bins.compute_sums(frame_rows, counts * frames.seconds.to_numpy()[frame_rows])
    arrival_s = _take_or_nan(frames.time_s, bins.find_first_rows(frame_rows))
    count_columns = {
        "maxn": np.where(is_observed, maxn, np.nan),
        "maxn_frame": _take_or_nan(frames.frame, maxn_rows),
        "maxn_time_s": _take_or_nan(frames.time_s, maxn_rows),
        "maxn_reviewed": np.where(maxn > 0, priorities > 0, np.nan),
        "mean_count": divide_or_nan(fish_seconds, coverage.duration_s),
        "first_arrival_s": arrival_s - coverage.start_s,
    }
    if not is_discovery_enabled or group.is_unidentified:
        count_columns = dict.fromkeys(count_columns, np.full(bins.bin_count, np.nan))
    windows, schooling = group.kinematics, group.schooling
    table = {
        "species": np.full(bins.bin_count, group.name, object),
        "seconds_observed": coverage.duration_s,
        **count_columns,
        "speed_bl_s": bins.compute_means(windows.frame_row, windows.speed_bl_s, windows.seconds),
        "turn_deg_s": bins.compute_means(windows.frame_row, windows.turn_deg_s),
        **{
            name: bins.compute_means(schooling.frame_row, schooling[name])
            for name in _SCHOOLING_COLUMNS
        },
        "saturated": np.where(is_observed, coverage.is_saturated, np.nan),
        "reviewed": np.where(is_observed, coverage.is_reviewed, np.nan),
    }
    has_fish = maxn_rows >= 0
    lacks_camera_motion = bins.compute_sums(windows.frame_row, windows.uncompensated_count) > 0
    lacks_speed, lacks_turn, lacks_pair, lacks_polarisation = (
        has_fish & np.isnan(table[name])
        for name in ("speed_bl_s", "turn_deg_s", "nearest_px", "polarisation")
    )
    table["blank_because"] = reasons.join_reasons(
        {
            reasons.NOT_OBSERVED: ~is_observed,
            reasons.DISCOVERY_OFF: is_observed & (not is_discovery_enabled),
            reasons.NO_FISH: is_observed & ~has_fish & (not group.is_unidentified),
            reasons.NO_SPECIES: is_observed & group.is_unidentified,
            reasons.NO_BACKGROUND: lacks_speed & lacks_camera_motion,
            reasons.NO_SPEED: lacks_speed & ~lacks_camera_motion,
            reasons.NO_TURN: lacks_turn & ~lacks_speed,
            reasons.NO_PAIR: lacks_pair & (maxn < 2),
            reasons.BRIEF_PAIR: lacks_pair & (maxn >= 2),
            reasons.NO_MOVING_PAIR: lacks_polarisation & ~lacks_pair & ~lacks_speed,
        },
        bins.bin_count,
    )
    return table


def _take_or_nan(column: pd.Series, row_indices: Array) -> Array:
    """Return `column` at `row_indices` as floats, with NaN for an index of -1."""
    values = np.full(len(row_indices), np.nan)
    values[row_indices >= 0] = column.to_numpy()[row_indices[row_indices >= 0]]
    return values
