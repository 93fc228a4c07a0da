"""The geometry of the report's map, in the pixels of its SVG."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from finwake.pipeline.analysis.abundance import format_species_label
from finwake.pipeline.analysis.navigation import LocalProjection
from finwake.stages.core.types import Array

WIDTH_PX, HEIGHT_PX, MARGIN_PX = 1000, 480, 50
MIN_EXTENT_M = 10.0
ROUTE_GRID_PX = 2  # points of a route are rounded to this grid, and repeats are omitted
SIGHTING_GRID_PX = 8  # sightings of a species in one cell share a marker
MAX_MARKER_RADIUS_PX = 14
MAX_LABEL_COUNT = 40
COLOR_COUNT = 6  # the commonest species get a color each, and the others are grey


class MapLayer(NamedTuple):
    """The positions of one dive."""

    route: pd.DataFrame
    samples: pd.DataFrame
    sightings: pd.DataFrame


class Marker(NamedTuple):
    x: float
    y: float
    label: str
    radius: float = 0
    color_index: int = COLOR_COUNT


@dataclass(frozen=True)
class SurveyMap:
    route_path: str
    samples: list[Marker]
    shows_labels: bool
    sightings: list[Marker]
    legend: list[str]  # by color index
    scale_px: float
    scale_label: str
    center_deg: tuple[float, float]
    size_px: tuple[int, int] = WIDTH_PX, HEIGHT_PX


def build_survey_map(layers: Mapping[str, MapLayer]) -> SurveyMap | None:
    """Fit the layers, which are keyed by dive name, into one map. Return None with no position."""
    routes, samples, sightings = (
        pd.concat(dict(zip(layers, tables, strict=True)), names=["dive_name", None])
        .dropna(subset=["latitude_deg", "longitude_deg"])
        .reset_index(level=0)
        for tables in zip(*layers.values(), strict=True)
    )
    points = pd.concat(table[["latitude_deg", "longitude_deg"]] for table in (routes, samples))
    if points.empty:
        return None
    projection = LocalProjection(points.latitude_deg.mean(), points.longitude_deg.iloc[0])

    def project_to_metres(table: pd.DataFrame) -> Array:
        coordinates = table[["latitude_deg", "longitude_deg"]].to_numpy(float).T
        return projection.project_coordinates(*coordinates)

    points_m = project_to_metres(points)
    axes_m = points_m.real, points_m.imag
    center_m = complex(*((axis.min() + axis.max()) / 2 for axis in axes_m))
    px_per_m = min(
        (size_px - 2 * MARGIN_PX) / max(np.ptp(axis), MIN_EXTENT_M)
        for size_px, axis in zip((WIDTH_PX, HEIGHT_PX), axes_m, strict=True)
    )

    def project_to_pixels(table: pd.DataFrame) -> Array:
        offsets_px = np.conj(project_to_metres(table) - center_m) * px_per_m
        return offsets_px + complex(WIDTH_PX, HEIGHT_PX) / 2

    labels = samples.transect
    if len(layers) > 1:
        labels = (samples.dive_name + " " + samples.transect).str.strip()
    species = sightings.species.value_counts().index[:COLOR_COUNT].tolist()
    scale_m = _round_down(WIDTH_PX / 5 / px_per_m)
    (latitude_deg,), (longitude_deg,) = projection.unproject_points(np.array([center_m]))
    return SurveyMap(
        route_path=_build_route_path(routes, project_to_pixels(routes)),
        samples=[
            Marker(round(point.real, 1), round(point.imag, 1), label)
            for point, label in zip(project_to_pixels(samples), labels, strict=True)
        ],
        shows_labels=len(samples) <= MAX_LABEL_COUNT,
        sightings=_build_sighting_markers(sightings, project_to_pixels(sightings), species),
        legend=[format_species_label(name) for name in species]
        + (["other"] if sightings.species.nunique() > COLOR_COUNT else []),
        scale_px=round(scale_m * px_per_m, 1),
        scale_label=f"{scale_m:g} m" if scale_m < 1000 else f"{scale_m / 1000:g} km",
        center_deg=(latitude_deg, longitude_deg),
    )


def _build_route_path(routes: pd.DataFrame, points_px: Array) -> str:
    parts = routes[["dive_name", "part"]]
    is_start = (parts != parts.shift()).any(axis=1).to_numpy()
    is_kept = is_start | (np.diff((points_px / ROUTE_GRID_PX).round(), prepend=0) != 0)
    return "".join(
        f"{'M' if is_first else 'L'}{point.real:.1f} {point.imag:.1f}"
        for point, is_first in zip(points_px[is_kept], is_start[is_kept], strict=True)
    )


def _build_sighting_markers(
    sightings: pd.DataFrame, points_px: Array, species: list[str]
) -> list[Marker]:
    """Return the largest markers first, so that none hides a smaller one."""
    table = sightings[["species"]].assign(x=points_px.real, y=points_px.imag).reset_index(drop=True)
    cells = table.groupby(
        [table.species, *(table[axis].to_numpy() // SIGHTING_GRID_PX for axis in "xy")]
    ).agg(name=("species", "first"), x=("x", "mean"), y=("y", "mean"), total=("x", "size"))
    return [
        Marker(
            round(x, 1),
            round(y, 1),
            f"{format_species_label(name)}: {track_count}",
            round(min(4 * math.sqrt(track_count), MAX_MARKER_RADIUS_PX), 1),
            species.index(name) if name in species else COLOR_COUNT,
        )
        for name, x, y, track_count in cells.sort_values("total", ascending=False).to_numpy()
    ]


def _round_down(value: float) -> float:
    """Return the largest 1, 2 or 5 times a power of ten that does not exceed `value`."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * max(factor for factor in (1, 2, 5) if factor == 1 or factor * power <= value)
