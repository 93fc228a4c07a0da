"""Divides a dive into samples: each of its transects or, if it has none, the whole dive."""

from collections import Counter
from collections.abc import Collection, Container
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from finwake.pipeline.analysis import reasons
from finwake.pipeline.analysis.abundance import ALL_SPECIES, UNNAMED_SPECIES, format_species_label
from finwake.pipeline.analysis.density import estimate_density, find_line_crossings
from finwake.pipeline.analysis.navigation import LocalProjection
from finwake.pipeline.analysis.swept_area import SweptArea, compute_swept_area
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.sampling import SampleAttributes, Transect
from finwake.stages.core.types import Array

MAXN_MEASURE, CROSSING_MEASURE = "maxn", "crossings"
_ESTIMATE_COLUMNS = ("density_per_m2", "density_low_per_m2", "density_high_per_m2")
DENSITY_COLUMNS = [
    *("transect", "species", "count", "distance_m", "width_m", "area_m2"),
    *_ESTIMATE_COLUMNS,
    *("saturated", "reviewed", "blank_because"),
]
# A sheet column with one of these names is prefixed, so that it replaces no column of a table.
_RESERVED_NAMES = {"dive", "sample", "site", "unnamed_count", "complete"}


@dataclass(frozen=True)
class Sample:
    """One unit of a survey, with one count per species."""

    properties: dict[str, Any]  # its row of the `samples` table
    covariates: dict[str, Any]
    counts: dict[str, int]  # of each species that is present; "" is for unnamed fish
    # `track_id`, `species` and `frame_row` of the fish that make up the counts: those that cross
    # the line of a transect, or those in their species' MaxN frame.
    counted_fish: pd.DataFrame
    missing_count_reason: str  # why there is no count at all, or ""
    areas_m2: Array | None = None  # per frame of a transect
    first_row: int = 0
    signed_off_species: Collection[str] = ()  # whose MaxN a reviewer signed off

    @property
    def has_only_unnamed_fish(self) -> bool:
        return list(self.counts) == [""]


def read_transects(dive: CorrectedDive, frames: pd.DataFrame) -> list[Transect]:
    """Return the sheet's transects, then review's, with the dive's attributes as defaults."""
    survey = dive.survey_metadata
    transects = list(survey.transects)
    ranges = {
        (label.first_frame, label.last_frame + 1)
        for label in dive.range_labels
        if label.role == "transect"
    }
    times_s = np.append(frames.time_s, (frames.time_s + frames.seconds).max())
    for number, frame_range in enumerate(sorted(ranges), 1):
        from_s, to_s = times_s[np.searchsorted(frames.frame, frame_range)].tolist()
        transects.append(Transect(name=f"review-{number}", from_s=from_s, to_s=to_s))
    return [
        replace(
            transect,
            site=transect.site or survey.site,
            attributes=transect.attributes.apply_defaults(survey.attributes),
        )
        for transect in transects
    ]


def build_point_sample(
    frames: pd.DataFrame,
    boxes: pd.DataFrame,
    summary: pd.DataFrame,
    site: str,
    attributes: SampleAttributes,
    is_discovery_enabled: bool,
) -> Sample:
    """Treat all counted frames as one sample, whose counts are the MaxN values of `summary`."""
    # With no named fish, the only row is that of all fish.
    peaks = summary.iloc[1:] if len(summary) > 1 else summary.assign(species=UNNAMED_SPECIES)
    peaks = peaks[peaks.maxn.fillna(0) > 0]
    names = {format_species_label(name): name for name in ["", *boxes.species.cat.categories]}
    peak_species = [names.get(label, label) for label in peaks.species]
    counts = dict(zip(peak_species, peaks.maxn.tolist(), strict=True))
    boxes = boxes[boxes.frame.isin(peaks.maxn_frame.tolist())]
    peak_keys = list(zip(peak_species, peaks.maxn_frame.tolist(), strict=True))
    is_maxn = pd.MultiIndex.from_frame(boxes[["species", "frame"]]).isin(peak_keys)
    counted_fish = boxes.loc[is_maxn, ["track_id", "species", "frame_row"]]
    properties = {"transect": "", "site": site, "measure": MAXN_MEASURE}
    properties |= _describe_frames(frames, frames.counted.to_numpy(), attributes)
    properties |= _describe_area(None)
    reason = _get_missing_count_reason(frames.counted.to_numpy(), is_discovery_enabled)
    return Sample(
        properties,
        name_covariates(attributes, properties),
        counts,
        counted_fish,
        reason,
        signed_off_species=set(compress(peak_species, peaks.maxn_verified)),
    )


def build_transect_sample(
    frames: pd.DataFrame,
    boxes: pd.DataFrame,
    transect: Transect,
    frame_size: tuple[int, int],
    is_discovery_enabled: bool,
) -> Sample:
    """Count the fish that cross the line in the transect's interval, and measure its area."""
    bounds_s = transect.from_s or 0, np.inf if transect.to_s is None else transect.to_s
    first_row, end_row = np.searchsorted(frames.time_s, bounds_s).tolist()
    frames = frames.iloc[first_row:end_row]
    boxes = boxes.iloc[slice(*np.searchsorted(boxes.frame_row, [first_row, end_row]))]
    swept_area = compute_swept_area(frames, transect, frame_size)
    crossings = find_line_crossings(boxes, swept_area, first_row, frame_size[0])
    properties = {"transect": transect.name, "site": transect.site, "measure": CROSSING_MEASURE}
    properties |= _describe_frames(frames, swept_area.is_usable, transect.attributes)
    properties |= _describe_area(swept_area)
    return Sample(
        properties,
        name_covariates(transect.attributes, properties),
        Counter(crossings.species),
        crossings,
        _get_missing_count_reason(swept_area.is_usable, is_discovery_enabled),
        swept_area.areas_m2,
        first_row,
    )


def build_density_table(samples: list[Sample], species_names: list[str]) -> pd.DataFrame:
    """Return a row for all fish and for each of `species_names` ("" is unnamed) per transect."""
    rows = []
    for sample in samples:
        if sample.areas_m2 is None:
            continue
        fish = sample.counted_fish
        for name in [None, *species_names]:
            frame_rows = fish.frame_row if name is None else fish.frame_row[fish.species == name]
            reason = sample.missing_count_reason
            if name and not reason and sample.has_only_unnamed_fish:
                reason = reasons.NO_SPECIES
            row: dict[str, Any] = {
                "species": ALL_SPECIES if name is None else format_species_label(name)
            }
            if reason:
                area_reason = sample.properties["blank_because"]
                row["blank_because"] = "; ".join(filter(None, (reason, area_reason)))
            else:
                density = estimate_density(
                    frame_rows.to_numpy() - sample.first_row, sample.areas_m2
                )
                row |= dict(zip(_ESTIMATE_COLUMNS, density, strict=True), count=len(frame_rows))
            rows.append(sample.properties | row)
    return pd.DataFrame(rows, columns=DENSITY_COLUMNS).astype({"count": "Int64"})


def name_covariates(attributes: SampleAttributes, columns: Container[str]) -> dict[str, Any]:
    """Return the covariates, with `sheet_` before each name that is reserved or in `columns`."""
    return {
        f"sheet_{name}" if name in columns or name in _RESERVED_NAMES else name: value
        for name, value in (attributes.covariates or {}).items()
    }


def _get_missing_count_reason(is_counted: Array, is_discovery_enabled: bool) -> str:
    if not is_counted.any():
        return reasons.NOT_OBSERVED
    return "" if is_discovery_enabled else reasons.DISCOVERY_OFF


def _describe_frames(
    frames: pd.DataFrame, mask: Array, attributes: SampleAttributes
) -> dict[str, Any]:
    """Summarize the frames in `mask`. A stated position or depth takes precedence over the log."""
    columns = (
        "time_s seconds utc latitude_deg longitude_deg depth_m water_temp_c saturated reviewed"
    )
    frames = frames.loc[mask, columns.split()]
    latitude_deg, longitude_deg, radius_m = _compute_bounding_circle(frames, attributes)
    stated_depth_m = np.nan if attributes.depth_m is None else attributes.depth_m
    depths_m = frames.depth_m if frames.depth_m.count() else pd.Series([stated_depth_m])
    return {
        "from_s": frames.time_s.min(),
        "to_s": (frames.time_s + frames.seconds).max(),
        "start_utc": frames.utc.min(),
        "end_utc": frames.utc.max(),
        "seconds_observed": frames.seconds.sum(),
        "latitude_deg": latitude_deg,
        "longitude_deg": longitude_deg,
        "radius_m": radius_m,
        "depth_m": depths_m.mean() if attributes.depth_m is None else attributes.depth_m,
        "min_depth_m": depths_m.min(),
        "max_depth_m": depths_m.max(),
        "water_temp_c": frames.water_temp_c.mean(),
        "status": attributes.status or "",
        "saturated": bool(frames.saturated.any()),
        "reviewed": bool(len(frames) and frames.reviewed.all()),
    }


def _compute_bounding_circle(
    frames: pd.DataFrame, attributes: SampleAttributes
) -> tuple[float, float, float]:
    """Return a center and the distance from it to the farthest logged position, or NaNs."""
    latitudes, longitudes = frames[["latitude_deg", "longitude_deg"]].dropna().to_numpy().T
    if attributes.latitude_deg is not None and attributes.longitude_deg is not None:
        center = attributes.latitude_deg, attributes.longitude_deg
    elif len(latitudes):
        projection = LocalProjection(latitudes[0], longitudes[0])
        mean_m = projection.project_coordinates(latitudes, longitudes).mean(keepdims=True)
        (latitude_deg,), (longitude_deg,) = projection.unproject_points(mean_m)
        center = round(float(latitude_deg), 7), round(float(longitude_deg), 7)
    else:
        return np.nan, np.nan, np.nan
    offsets_m = LocalProjection(*center).project_coordinates(latitudes, longitudes)
    return *center, float(np.abs(offsets_m).max()) if len(offsets_m) else np.nan


def _describe_area(swept_area: SweptArea | None) -> dict[str, Any]:
    distance_m = area_m2 = np.nan
    if swept_area and swept_area.is_usable.any():
        distance_m, area_m2 = swept_area.distances_m.sum(), swept_area.areas_m2.sum()
    return {
        "distance_m": distance_m,
        "width_m": area_m2 / distance_m if distance_m else np.nan,
        "area_m2": area_m2,
        "distance_source": swept_area.distance_source if swept_area else "",
        "width_source": swept_area.width_source if swept_area else "",
        "blank_because": "; ".join(swept_area.blank_reasons) if swept_area else "",
    }
