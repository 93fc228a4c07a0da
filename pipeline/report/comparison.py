"""Compares the dives of a report: species by dive, MaxN by depth and site, and accumulation."""

import math
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

import pandas as pd

from finwake.pipeline.analysis.abundance import ALL_SPECIES, UNNAMED_SPECIES
from finwake.pipeline.report.charts import Ticks, compute_axis, invert_ticks

MAX_TABLE_SPECIES = 12  # columns that fit A4; more species continue in another table
MAX_PLOTTED_GROUPS = 12  # all fish, and the species with the highest total MaxN
NO_SITE = "(no site)"


class Point(NamedTuple):
    x_percent: float
    y_percent: float  # from the top
    tooltip: str


@dataclass(frozen=True)
class ScatterPlot:
    title: str
    points: list[Point]
    x_ticks: Ticks
    y_ticks: Ticks


@dataclass(frozen=True)
class DiveComparison:
    species_batches: list[tuple[str, ...]]  # the columns of each species-by-dive table
    cells: dict[tuple[str, str], dict[str, Any]]  # summary rows, by dive and species
    depth_plots: list[ScatterPlot]
    site_plots: list[ScatterPlot]
    omitted_species_count: int  # that have no plot
    accumulation_plot: ScatterPlot | None


def compare_dives(summary: pd.DataFrame, by_depth: pd.DataFrame) -> DiveComparison:
    """Both tables are those of the CSV files, with `dive` and `site` columns."""
    totals = summary.groupby("species").maxn.sum().sort_values(ascending=False, kind="stable")
    species = [ALL_SPECIES, *totals.index.drop(ALL_SPECIES)]
    plotted_species = species[:MAX_PLOTTED_GROUPS]
    return DiveComparison(
        species_batches=list(batched(species, MAX_TABLE_SPECIES, strict=False)),
        cells={(row["dive"], row["species"]): row for row in summary.to_dict("records")},
        depth_plots=_build_depth_plots(by_depth.dropna(subset="maxn"), plotted_species),
        site_plots=_build_site_plots(summary.dropna(subset="maxn"), plotted_species),
        omitted_species_count=len(species) - len(plotted_species),
        accumulation_plot=_build_accumulation_plot(summary.dropna(subset="maxn")),
    )


def compute_species_accumulation(incidences: list[int], dive_count: int) -> list[float]:
    """Return the mean species count of 1 to `dive_count` dives, over all subsets of that size.

    This is sample-based rarefaction. `incidences` has each species' number of dives.
    """
    return [
        sum(
            1 - math.comb(dive_count - incidence, size) / math.comb(dive_count, size)
            for incidence in incidences
        )
        for size in range(1, dive_count + 1)
    ]


def _build_depth_plots(rows: pd.DataFrame, species: list[str]) -> list[ScatterPlot]:
    if rows.empty:
        return []
    depths_m = (rows.depth_from_m + rows.depth_to_m) / 2
    low, high, ticks = compute_axis(rows.depth_from_m.min(), rows.depth_to_m.max(), min_step=0.1)
    rows = rows.assign(y_percent=100 * (depths_m - low) / (high - low))
    return _build_maxn_plots(rows, species, ticks)


def _build_site_plots(rows: pd.DataFrame, species: list[str]) -> list[ScatterPlot]:
    if not rows.site.astype(bool).any():
        return []
    codes, sites = pd.factorize(rows.site, sort=True)
    ticks = [(100 * (code + 0.5) / len(sites), site or NO_SITE) for code, site in enumerate(sites)]
    return _build_maxn_plots(
        rows.assign(y_percent=100 * (codes + 0.5) / len(sites)), species, ticks
    )


def _build_maxn_plots(rows: pd.DataFrame, species: list[str], y_ticks: Ticks) -> list[ScatterPlot]:
    """Return one plot for each species, with one point for each distinct position."""
    plots = []
    for name in species:
        if (species_rows := rows[rows.species == name]).empty:
            continue
        _, high, x_ticks = compute_axis(0, species_rows.maxn.max(), min_step=1)
        points = [
            Point(100 * maxn / high, y_percent, f"MaxN {maxn}: {', '.join(dives)}")
            for (maxn, y_percent), dives in species_rows.groupby(["maxn", "y_percent"]).dive
        ]
        plots.append(ScatterPlot(name, points, x_ticks, y_ticks))
    return plots


def _build_accumulation_plot(rows: pd.DataFrame) -> ScatterPlot | None:
    rows = rows[~rows.species.isin([ALL_SPECIES, UNNAMED_SPECIES])]
    dive_count = rows.dive.nunique()
    if dive_count < 2:
        return None
    incidences = (rows.maxn > 0).groupby(rows.species).sum().tolist()
    means = compute_species_accumulation(incidences, dive_count)
    _, max_dives, x_ticks = compute_axis(0, dive_count, min_step=1)
    _, max_species, y_ticks = compute_axis(0, round(means[-1]), min_step=1)
    points = [
        Point(100 * size / max_dives, 100 * (1 - mean / max_species), f"{size}: {mean:.1f} species")
        for size, mean in enumerate(means, 1)
    ]
    return ScatterPlot(f"Species in {dive_count} dives", points, x_ticks, invert_ticks(y_ticks))
