"""Loads the samples of several dives, keeping only what the exports need of each."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from finwake.pipeline.analysis import reasons
from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.analysis.loading import find_verified_track_ids
from finwake.pipeline.analysis.tables import DiveTables
from finwake.pipeline.exchange.taxa import TaxonTable
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.stages.core.errors import FinwakeError

MAX_LISTED_NAMES = 5
# Where a user supplies each property that a format can require.
_SOURCE_HINTS = {
    "latitude_deg": "latitude and longitude columns in --recordings, or a log with --telemetry",
    "start_utc": "a start_time column in --recordings, with --timezone if it has no UTC offset",
    "depth_m": "a depth_m column in --recordings, or a log with --telemetry",
}


@dataclass(frozen=True)
class SurveySample:
    name: str
    dive: str
    properties: dict[str, Any]  # its row of the `samples` table, with the covariates
    counts: Counter[str]  # of each species that is present; "" is for unnamed fish
    fish: pd.DataFrame  # `species`, `is_verified` and `length_mm` of each counted fish
    missing_count_reason: str

    @property
    def missing_species_reason(self) -> str:
        """Why no species can be said to be absent or present, or an empty string."""
        only_unnamed = reasons.NO_SPECIES if list(self.counts) == [""] else ""
        return self.missing_count_reason or only_unnamed

    def get_text(self, *names: str) -> str:
        """Return the first of these properties that has a value."""
        return str(next(filter(None, map(self.properties.get, names)), ""))


@dataclass(frozen=True)
class Survey:
    taxa: TaxonTable
    samples: list[SurveySample] = field(default_factory=list)
    routes: dict[str, pd.DataFrame] = field(default_factory=dict)  # by dive
    sightings: dict[str, pd.DataFrame] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add_warning(self, message: str, names: Iterable[str]) -> None:
        """Warn with a list of `names`, if there are any."""
        if names := list(names):
            self.warnings.append(f"{message}: {format_names(names)}")

    def warn_of_exclusions(self, message: str, reasons_by_sample: Mapping[str, str]) -> None:
        for reason in dict.fromkeys(filter(None, reasons_by_sample.values())):
            names = (name for name, cause in reasons_by_sample.items() if cause == reason)
            self.add_warning(f"{message} ({reason})", names)


def load_survey(dives: Mapping[str, Path], taxa: TaxonTable) -> Survey:
    """Raise `FinwakeError` if a dive is unreadable, or two samples have one name."""
    survey = Survey(taxa)
    dive_by_fingerprint: dict[str, str] = {}
    for dive_name, directory in dives.items():
        with CorrectedDive(directory) as dive:
            tables = DiveTables(dive, AnalysisConfig(), taxa)
            verified_track_ids = find_verified_track_ids(dive)
            survey.warnings.extend(f"{dive_name}: {warning}" for warning in dive.get_warnings())
        fingerprint = tables.metadata.source.fingerprint or dive_name
        if (first := dive_by_fingerprint.setdefault(fingerprint, dive_name)) != dive_name:
            survey.warnings.append(f"{first} and {dive_name} were tracked from the same video")
        survey.routes[dive_name], survey.sightings[dive_name] = tables.route, tables.sightings
        for sample in tables.sample_units:
            track_ids = sample.counted_fish.track_id
            fish = sample.counted_fish.astype({"species": str}).assign(
                is_verified=track_ids.isin(verified_track_ids)
                | sample.counted_fish.species.isin(sample.signed_off_species),
                length_mm=track_ids.map(tables.lengths_mm),
            )
            name = "-".join(filter(None, (dive_name, sample.properties["transect"])))
            properties = sample.properties | {"complete": tables.is_complete} | sample.covariates
            survey.samples.append(
                SurveySample(
                    name,
                    dive_name,
                    properties,
                    Counter(sample.counts),
                    fish,
                    sample.missing_count_reason,
                )
            )
    name_counts = Counter(sample.name for sample in survey.samples)
    if duplicates := [name for name, count in name_counts.items() if count > 1]:
        raise FinwakeError(f"two samples are named {duplicates[0]}: rename a dive or a transect")
    return survey


def list_species(samples: Iterable[SurveySample]) -> list[str]:
    return sorted({name for sample in samples for name in sample.counts} - {""})


def check_required_properties(samples: Sequence[SurveySample], fields: Mapping[str, str]) -> None:
    """Raise `FinwakeError` if a sample lacks a key of `fields`, whose values name them."""
    problems = [
        f"{field_name} is missing for {format_names(names)}: run finwake track again with"
        f" {_SOURCE_HINTS[key]}"
        for key, field_name in fields.items()
        if (names := [sample.name for sample in samples if pd.isna(sample.properties[key])])
    ]
    if problems:
        raise FinwakeError("; ".join(problems))


def format_names(names: Sequence[str]) -> str:
    remainder = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {remainder} more" if remainder > 0 else "")
