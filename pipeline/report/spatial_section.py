"""The report's map, density table and length histograms, which templates/spatial.html renders."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from finwake.pipeline.analysis.abundance import ALL_SPECIES, format_species_label
from finwake.pipeline.analysis.tables import DiveTables
from finwake.pipeline.report.survey_map import MapLayer, SurveyMap, build_survey_map

MAX_BIN_COUNT = 20
BIN_WIDTHS_MM = (5, 10, 20, 50, 100, 200, 500, 1000)
MAX_HISTOGRAM_COUNT = 12  # for the species with the most lengths


class LengthHistogram(NamedTuple):
    species: str
    edges_mm: list[int]
    counts: list[int]
    median_mm: float


@dataclass(frozen=True)
class SpatialSection:
    layer: MapLayer
    route_map: SurveyMap | None
    transects: list[dict[str, Any]]  # rows of `samples`, each with its rows of `density`
    histograms: list[LengthHistogram]
    is_length_scaled: bool  # whether the lengths come from --scale


def build_spatial_section(tables: DiveTables) -> SpatialSection:
    """Collect what the page shows of one dive."""
    layer = MapLayer(tables.route, tables.samples, tables.sightings)
    density = tables.density
    density = density[(density.species == ALL_SPECIES) | (density["count"].fillna(0) > 0)]
    transects = [
        sample | {"rows": density[density.transect == sample["transect"]].to_dict("records")}
        for sample in tables.samples.to_dict("records")
        if sample["transect"]
    ]
    fish = tables.fish
    is_length_scaled = "length_mm" not in fish and "length_m" in fish
    if is_length_scaled:
        fish = fish.assign(length_mm=1000 * fish.length_m)
    return SpatialSection(
        layer=layer,
        route_map=build_survey_map({"": layer}) if len(tables.route) else None,
        transects=transects,
        histograms=_build_length_histograms(fish) if "length_mm" in fish else [],
        is_length_scaled=is_length_scaled,
    )


def build_overview_map(sections: Mapping[str, SpatialSection]) -> SurveyMap | None:
    """Return a map of all dives, which are keyed by name, if two or more have a position."""
    layers = {
        name: section.layer
        for name, section in sections.items()
        if section.layer.samples.latitude_deg.count()
    }
    return build_survey_map(layers) if len(layers) > 1 else None


def _build_length_histograms(fish: pd.DataFrame) -> list[LengthHistogram]:
    fish = fish[fish.length_mm.notna()]
    histograms = []
    for name in fish.species.value_counts().index[:MAX_HISTOGRAM_COUNT]:
        lengths_mm = fish.length_mm[fish.species == name]
        min_width_mm = np.ptp(lengths_mm) / MAX_BIN_COUNT
        width_mm = next(
            (width for width in BIN_WIDTHS_MM if width >= min_width_mm), int(min_width_mm) + 1
        )
        bin_numbers = (lengths_mm // width_mm).astype(int)
        counts = np.bincount(bin_numbers - bin_numbers.min())
        edges_mm = width_mm * (bin_numbers.min() + np.arange(len(counts) + 1))
        histograms.append(
            LengthHistogram(
                format_species_label(name), edges_mm.tolist(), counts.tolist(), lengths_mm.median()
            )
        )
    return histograms
