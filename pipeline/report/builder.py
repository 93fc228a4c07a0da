"""Measures dives, and writes the report page with its CSV tables."""

from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.analysis.tables import DiveTables
from finwake.pipeline.report import text
from finwake.pipeline.report.comparison import compare_dives
from finwake.pipeline.report.csv_tables import write_table_csv
from finwake.pipeline.report.section import (
    DiveSection,
    build_dive_section,
    compute_section_limits,
)
from finwake.pipeline.report.spatial_section import build_overview_map
from finwake.pipeline.report.survey import Survey, read_survey
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.species import SpeciesNameNormalizer
from finwake.pipeline.storage.tracks_recovery import recover_tracks_csv
from finwake.pipeline.utils.files import check_overwrite, write_atomically
from finwake.pipeline.utils.paths import find_dives, is_dive
from finwake.stages.core.errors import FinwakeError

REPORT_FILE = "report.html"
TABLE_NAMES = (
    "summary",
    "fish",
    "paths",
    "over_time",
    "by_depth",
    "by_temperature",
    "samples",
    "density",
)


class ReportResult(NamedTuple):
    failures: list[str]  # one for each dive that was omitted
    warnings: list[str]  # about the other dives


def write_report(
    source: Path,
    output_directory: Path,
    overwrite: bool,
    config: AnalysisConfig,
    card_count: int,
    video_path: Path | None,
) -> ReportResult:
    """Write the report of a dive, or of every dive in a directory.

    Args:
        card_count: The number of tracks that get a card, divided among the dives.
        video_path: The video or a directory above it, if it has moved.

    Raises:
        FinwakeError: An output exists and `overwrite` is false, or no dive can be read.
    """
    is_single_dive, dives = is_dive(source), find_dives(source)
    _check_output_directory(output_directory, overwrite)
    normalizer = SpeciesNameNormalizer()
    survey = Survey() if is_single_dive else read_survey(dives, normalizer)
    if config.scale is not None:
        survey.check_single_frame_size(config.scale)
    limits = compute_section_limits(card_count, len(dives))
    sections: list[DiveSection] = []
    tables_by_dive, failures, warnings, fingerprints = [], [], [], {}
    for name, dive_directory in dives.items():
        try:
            with CorrectedDive(dive_directory) as dive:
                tables = DiveTables(dive, config, normalizer, survey.species)
                labeled_tables = {
                    table_name: _add_dive_columns(getattr(tables, table_name), name, tables.site)
                    for table_name in TABLE_NAMES
                }
                section = build_dive_section(name, dive, tables, limits, video_path)
                warnings += [f"{name}: {warning}" for warning in section.dive_warnings]
                warnings += recover_tracks_csv(dive)
        except (FinwakeError, OSError) as error:
            if is_single_dive:
                raise
            failures.append(f"{name} was left out: {error}")
            continue
        sections.append(section)
        tables_by_dive.append(labeled_tables)
        fingerprints[name] = {video.fingerprint for video in tables.metadata.sources} - {""}
    if not sections:
        raise FinwakeError(failures[0])
    combined = {
        name: pd.concat([dive_tables[name] for dive_tables in tables_by_dive], ignore_index=True)
        for name in TABLE_NAMES
    }
    duplicate_warnings = text.build_duplicate_video_warnings(fingerprints)
    page = _render_page(
        title=source.resolve().name,
        sections=sections,
        overview_map=build_overview_map({section.name: section.spatial for section in sections}),
        warnings=failures + duplicate_warnings,
        comparison=(
            None if is_single_dive else compare_dives(combined["summary"], combined["by_depth"])
        ),
    )
    for name, table in combined.items():
        write_table_csv(output_directory / f"{name}.csv", table)
    with write_atomically(output_directory / REPORT_FILE) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")
    dives_without_depth = [section.name for section in sections if section.is_depth_missing]
    warnings += duplicate_warnings + text.build_missing_depth_warnings(dives_without_depth)
    return ReportResult(failures, warnings)


def _check_output_directory(path: Path, overwrite: bool) -> None:
    if path.is_file() or (path.suffix.lower() in (".html", ".csv") and not path.exists()):
        raise FinwakeError(f"--out must be a directory, got the file name {path}")
    for file_name in (REPORT_FILE, *(f"{name}.csv" for name in TABLE_NAMES)):
        check_overwrite(path / file_name, overwrite)


def _add_dive_columns(table: pd.DataFrame, dive_name: str, site: str) -> pd.DataFrame:
    """A table that has its own `site` column, as for transects, keeps it."""
    table = table.assign(dive=dive_name, site=table.get("site", site))
    return table[["dive", "site", *table.columns.drop(["dive", "site"])]]


def _render_page(**context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("finwake.pipeline.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": text.format_number, "clock": text.format_clock_time}
    environment.tests["known"] = pd.notna
    style = files("finwake.pipeline.report").joinpath("templates/report.css").read_text("utf-8")
    template = environment.get_template("report.html")
    return template.render(style=Markup(style), table_names=TABLE_NAMES, **context)
