"""Collects what the report shows of one dive."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from finwake.pipeline.analysis.abundance import ALL_SPECIES, format_species_label
from finwake.pipeline.analysis.tables import DiveTables
from finwake.pipeline.report import charts, text
from finwake.pipeline.report.images import PeakImage, extract_peak_image, extract_thumbnails
from finwake.pipeline.report.spatial_section import SpatialSection, build_spatial_section
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.video_lookup import open_dive_video
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.multi_file import MultiFileVideoReader

MAX_BIN_ROWS = 100  # a longer table is only in its CSV file
MAX_PEAK_IMAGES = 300  # in one report, at about 100 kB each
MAX_PATHS = 200  # in one report

type Row = dict[str, Any]


class SectionLimits(NamedTuple):
    """One dive's part of the limits on the report's size."""

    card_count: int
    path_count: int
    peak_image_count: int


class BinnedQuantity(NamedTuple):
    name: str
    unit: str
    file_name: str
    option: str


class BinTable(NamedTuple):
    quantity: BinnedQuantity
    rows: list[Row]  # of all fish together, each with the bin's `label`
    note: str


TIME = BinnedQuantity("time", "min:s", "over_time.csv", "--time-bin")
DEPTH = BinnedQuantity("depth", "m", "by_depth.csv", "--depth-bin")
TEMPERATURE = BinnedQuantity("water temperature", "°C", "by_temperature.csv", "--temperature-bin")


@dataclass(frozen=True)
class DiveSection:
    name: str
    site: str
    header_fields: list[str]
    total: Row  # the summary of all fish
    species_rows: list[Row]  # of the species that the dive has, by descending MaxN
    peak_images: dict[str, PeakImage]  # by the rows' `species`
    bin_tables: list[BinTable]
    is_depth_missing: bool
    markers: list[Row]
    count_warnings: list[str]
    dive_warnings: list[str]  # which the terminal shows too
    methods: str
    profile: charts.DiveProfile | None
    frame_size: tuple[int, int]
    paths: list[Row]
    cards: list[Row]
    spatial: SpatialSection


def compute_section_limits(card_count: int, dive_count: int) -> SectionLimits:
    """Divide each limit among the dives, rounding up so that every dive has a part."""
    limits = card_count, max(MAX_PATHS, card_count), MAX_PEAK_IMAGES
    return SectionLimits(*(-(-limit // dive_count) for limit in limits))


def build_dive_section(
    name: str,
    dive: CorrectedDive,
    tables: DiveTables,
    limits: SectionLimits,
    video_path: Path | None,
) -> DiveSection:
    """A video that cannot be opened gives a warning and no images."""
    total, *species_rows = tables.summary.to_dict("records")
    species_rows = [row for row in species_rows if row["tracks"] or row["maxn"]]
    species_rows.sort(key=lambda row: -(row["maxn"] or 0))
    longest_tracks = tables.fish.nlargest(limits.path_count, "in_view_s")
    card_tracks = longest_tracks.head(limits.card_count).sort_values("track_id")
    warnings, peak_images, thumbnails = dive.get_warnings(), {}, {}
    if not tables.frames.counted.any():
        warnings.append("No frame lies in the counted interval, so nothing was observed.")
    try:
        with open_dive_video(dive, video_path) as video:
            peak_rows = [*species_rows, total][: limits.peak_image_count]
            peak_images = _extract_peak_images(dive, tables, video, peak_rows)
            thumbnails = extract_thumbnails(tables, video, card_tracks.track_id)
    except FinwakeError as error:
        warnings.append(f"There are no images, because {error}")
    windows = charts.group_windows_by_track(tables.paths, longest_tracks.track_id)
    paths = {track_id: charts.build_path_chart(rows) for track_id, rows in windows.items()}
    observed_s = total["seconds_observed"]
    return DiveSection(
        name=name,
        site=tables.site,
        header_fields=text.build_header_fields(tables),
        total=total,
        species_rows=species_rows,
        peak_images=peak_images,
        bin_tables=[
            _build_bin_table(tables.over_time, TIME, observed_s),
            _build_bin_table(tables.by_depth, DEPTH, observed_s),
            _build_bin_table(tables.by_temperature, TEMPERATURE, observed_s),
        ],
        is_depth_missing=observed_s > 0 and tables.by_depth.empty,
        markers=tables.marks.to_dict("records"),
        count_warnings=text.build_count_warnings(tables),
        dive_warnings=warnings,
        methods=text.build_methods_text(dive, tables),
        spatial=build_spatial_section(tables),
        profile=charts.build_dive_profile(tables),
        frame_size=(tables.metadata.source.width, tables.metadata.source.height),
        paths=[{"track_id": track_id, "path": path} for track_id, path in paths.items() if path],
        cards=[
            row
            | {
                "thumbnail": thumbnails.get(row["track_id"], ""),
                "path": paths[row["track_id"]],
                "ethogram": charts.build_ethogram(windows[row["track_id"]]),
            }
            for row in card_tracks.to_dict("records")
        ],
    )


def _extract_peak_images(
    dive: CorrectedDive, tables: DiveTables, video: MultiFileVideoReader, rows: list[Row]
) -> dict[str, PeakImage]:
    images = {}
    for row in rows:
        if not row["maxn"]:
            continue
        boxes = tables.visible_boxes[tables.visible_boxes.frame == row["maxn_frame"]]
        if row["species"] != ALL_SPECIES:
            boxes = boxes.loc[
                [format_species_label(name) == row["species"] for name in boxes.species]
            ]
        if image := extract_peak_image(dive, video, row["maxn_frame"], boxes):
            images[row["species"]] = image
    return images


def _build_bin_table(table: pd.DataFrame, quantity: BinnedQuantity, observed_s: float) -> BinTable:
    rows, notes = table[table.species == ALL_SPECIES], []
    if rows.empty:
        hint = "" if quantity is TIME else ": give finwake track a log with --telemetry"
        return BinTable(quantity, [], f"No counted frame has a {quantity.name}{hint}.")
    if (missing_s := round(observed_s - rows.seconds_observed.sum(), 1)) > 0:
        notes.append(f"{missing_s} s of those observed have no {quantity.name}, and are in no row.")
    if len(rows) > MAX_BIN_ROWS:
        notes.append(
            f"{quantity.file_name} has all {len(rows)} bins."
            f" To see them here, increase {quantity.option}."
        )
        return BinTable(quantity, [], " ".join(notes))
    if len(table) > len(rows):
        notes.append(f"{quantity.file_name} has each species.")
    format_edge = text.format_clock_time if quantity is TIME else "{:g}".format
    labels = [" to ".join(map(format_edge, edges)) for edges in rows.iloc[:, :2].to_numpy()]
    return BinTable(quantity, rows.assign(label=labels).to_dict("records"), " ".join(notes))
