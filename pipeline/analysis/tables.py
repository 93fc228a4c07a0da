"""`load_dive`: a dive as pandas tables, with its corrections and telemetry."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

from finwake.pipeline.analysis.abundance import (
    SpeciesGroup,
    aggregate_by_bin,
    aggregate_counts,
    build_groups,
)
from finwake.pipeline.analysis.bins import Bins
from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.analysis.kinematics import compute_kinematics
from finwake.pipeline.analysis.loading import (
    read_box_table,
    read_frame_table,
)
from finwake.pipeline.analysis.peaks import FishCounter
from finwake.pipeline.analysis.positions import (
    build_route_table,
    build_sighting_table,
    fill_stated_values,
    locate_frames,
)
from finwake.pipeline.analysis.samples import (
    Sample,
    build_density_table,
    build_point_sample,
    build_transect_sample,
    name_covariates,
    read_transects,
)
from finwake.pipeline.analysis.track_summary import summarize_tracks
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.species import SpeciesNameNormalizer
from finwake.pipeline.storage.tracks_csv import (
    PREDICTION_COLUMNS,
    TRACKS_COLUMNS,
    join_track_columns,
    read_track_columns,
)
from finwake.pipeline.storage.tracks_recovery import recover_tracks_csv
from finwake.pipeline.telemetry.types import TELEMETRY_FIELDS

_STATED_COLUMNS = ("latitude_deg", "longitude_deg", "depth_m", "status")
_PATH_COLUMNS = "x_px y_px length_px speed_bl_s direction_deg turn_deg_s state blank_because"


def load_dive(path: str | Path, **options: float | None) -> DiveTables:
    """Load a dive as pandas tables.

    Args:
        path: The dive directory.
        **options: The fields of `AnalysisConfig`, such as `from_s`, `scale` and `time_bin_s`.

    Raises:
        FinwakeError: The dive cannot be read, or an option is out of range.
    """
    with CorrectedDive(Path(path)) as dive:
        recover_tracks_csv(dive)
        return DiveTables(dive, AnalysisConfig(**options), SpeciesNameNormalizer())  # type: ignore[arg-type]


class DiveTables:
    """The tables of one dive, each computed on first use. docs/dive.md lists their columns.

    `frames` has a row for each tracked frame, and `marks` has one for each of the pilot's marks.

    Measurements from outside reach the tables and exports if they are set before first use: fish
    lengths as `lengths_mm`, and the frame's width at the counting line as `frames.laser_width_m`.
    """

    def __init__(
        self,
        dive: CorrectedDive,
        config: AnalysisConfig,
        normalizer: SpeciesNameNormalizer,
        survey_species: Collection[str] = (),
    ) -> None:
        """Each name in `survey_species` gets rows even if this dive has no such fish."""
        self._survey_species = survey_species
        self.metadata = dive.get_metadata()
        self.site = dive.survey_metadata.site
        self.config = config
        self.frames = read_frame_table(dive, config)
        self.marks = pd.DataFrame(dive.get_markers(), columns=["frame", "time_s", "label"])
        self._boxes = read_box_table(dive, self.frames, normalizer)
        self._track_columns = read_track_columns(dive)
        self._uncounted_track_ids = dive.get_uncounted_track_ids()
        self._counter = FishCounter(
            frame_indices=self.frames.frame.to_numpy(),
            is_counted=self.frames.counted.to_numpy(),
            is_reviewed=self.frames.reviewed.to_numpy(),
            school_counts=[
                replace(school, species=normalizer.normalize_name(school.species))
                for school in dive.get_school_counts()
            ],
            sign_offs=dive.sign_offs,
        )
        self._attributes = dive.survey_metadata.attributes
        self._transects = read_transects(dive, self.frames)
        self._frame_size = self.metadata.source.width, self.metadata.source.height
        self.is_complete = self.metadata.outcome == "complete" and not self.metadata.decode_error
        self.lengths_mm = pd.Series(dtype=float)  # measured lengths, by track ID

    @cached_property
    def tracks(self) -> pd.DataFrame:
        """The rows of `tracks.csv`."""
        boxes, names = self._boxes, ("frame", "time_s", "utc", *TELEMETRY_FIELDS)
        frame_columns = {name: self.frames[name].array for name in names}
        columns = join_track_columns(
            boxes.frame.to_numpy(), boxes.track_id.to_numpy(), frame_columns, self._track_columns
        )
        columns["status"] = np.where(boxes.seen, "seen", "predicted")
        columns["species"] = boxes.species.astype(str)  # with one spelling for each species
        return boxes.assign(**columns)[list(TRACKS_COLUMNS)]

    @cached_property
    def visible_boxes(self) -> pd.DataFrame:
        """The input of every measure: the `seen` boxes of counted tracks in counted frames."""
        boxes = self._boxes
        is_fish = ~boxes.track_id.isin(self._uncounted_track_ids)
        return boxes[boxes.seen & is_fish & self.frames.counted.to_numpy()[boxes.frame_row]]

    @cached_property
    def kinematics(self) -> pd.DataFrame:
        return compute_kinematics(self.frames, self.visible_boxes, self._frame_size, self.config)

    @cached_property
    def paths(self) -> pd.DataFrame:
        """A row for each track and step, with its position and motion."""
        windows = self.kinematics
        frame_values = self.frames.iloc[windows.frame_row].reset_index(drop=True)
        segment_ids = windows.segment_id.where(windows.x_px.notna()).groupby(windows.track_id)
        paths = windows[["track_id"]].assign(
            species=windows.track_id.map(self.fish.set_index("track_id").species),
            predicted_species=windows.track_id.map(
                self.fish.set_index("track_id").predicted_species
            ),
            stretch=segment_ids.rank("dense").astype("Int64"),
            frame=frame_values.frame,
            time_s=windows.time_s,
            seconds=windows.seconds,
        )
        paths = paths.join(windows[_PATH_COLUMNS.split()]).join(
            frame_values[["utc", *TELEMETRY_FIELDS]]
        )
        return self._add_metric_columns(paths)

    @cached_property
    def fish(self) -> pd.DataFrame:
        """A row for each track."""
        fish = summarize_tracks(self._filled_frames, self.visible_boxes, self.kinematics)
        if len(self.lengths_mm):
            fish["length_mm"] = fish.track_id.map(self.lengths_mm)
        for offset, name in enumerate(PREDICTION_COLUMNS, fish.columns.get_loc("species") + 1):
            values, default = self._track_columns[name]
            column = [values.get(track_id, default) for track_id in fish.track_id]
            fish.insert(offset, name, pd.Series(column, fish.index, type(default)))
        probabilities = fish.track_id.map(self._track_columns["fish_probability"][0]).astype(float)
        return self._add_metric_columns(fish).assign(fish_probability=probabilities)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The whole dive: a row for all fish, then one per species."""
        bins = Bins(self.frames.counted.to_numpy(int) - 1, 1)
        table = aggregate_counts(self.frames, self._groups, self.metadata.config.discover, bins)
        table = table.reset_index(drop=True)
        frame_indices = table.maxn_frame.fillna(-1).to_numpy(int)
        maxn_frames = self._filled_frames.set_index("frame").reindex(frame_indices)
        column_index = table.columns.get_loc("maxn_reviewed")
        for name in ("water_temp_c", "depth_m", "utc"):
            table.insert(column_index, f"maxn_{name}", maxn_frames[name].reset_index(drop=True))
        table["tracks"] = [group.kinematics.track_id.nunique() for group in self._groups]
        is_verified = [group.frame_counts.is_verified for group in self._groups]
        table["maxn_verified"] = pd.Series(is_verified, dtype="boolean").mask(table.maxn.isna())
        table["complete"] = self.is_complete
        table = self._add_metric_columns(table)
        stated = {name: getattr(self._attributes, name) for name in _STATED_COLUMNS}
        table = table.assign(**{name: value for name, value in stated.items() if value is not None})
        return table.assign(**name_covariates(self._attributes, table.columns))

    @cached_property
    def over_time(self) -> pd.DataFrame:
        """A row for each time bin and species."""
        return self._aggregate_by_bin("time_s", self.config.time_bin_s)

    @cached_property
    def by_depth(self) -> pd.DataFrame:
        """A row for each depth bin and species."""
        return self._aggregate_by_bin("depth_m", self.config.depth_bin_m)

    @cached_property
    def by_temperature(self) -> pd.DataFrame:
        """A row for each water temperature bin and species."""
        return self._aggregate_by_bin("water_temp_c", self.config.temperature_bin_c)

    @cached_property
    def sample_units(self) -> list[Sample]:
        """The dive's transects or, if it has none, the whole dive."""
        frames, boxes, discover = self.frames, self.visible_boxes, self.metadata.config.discover
        return [
            build_transect_sample(frames, boxes, transect, self._frame_size, discover)
            for transect in self._transects
        ] or [
            build_point_sample(frames, boxes, self.summary, self.site, self._attributes, discover)
        ]

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each of `sample_units`, with its position, effort and covariates."""
        table = pd.DataFrame([unit.properties | unit.covariates for unit in self.sample_units])
        times = {name: pd.to_datetime(table[name], utc=True) for name in ("start_utc", "end_utc")}
        return table.assign(**times)

    @cached_property
    def density(self) -> pd.DataFrame:
        """A row for each transect and species, as in `summary`."""
        names = sorted({*self.visible_boxes.species.unique(), *self._survey_species})
        return build_density_table(self.sample_units, names if any(names) else [])

    @cached_property
    def route(self) -> pd.DataFrame:
        """The smoothed positions, about one per second. It is empty without a log."""
        return build_route_table(self._located_frames)

    @cached_property
    def sightings(self) -> pd.DataFrame:
        """A row for each track that has a position."""
        frames = fill_stated_values(self._located_frames, self._attributes)
        return build_sighting_table(frames, self.visible_boxes)

    @cached_property
    def _filled_frames(self) -> pd.DataFrame:
        return fill_stated_values(self.frames, self._attributes)

    @cached_property
    def _located_frames(self) -> pd.DataFrame:
        return locate_frames(self.frames, self._attributes)

    @cached_property
    def _groups(self) -> list[SpeciesGroup]:
        return build_groups(
            self.visible_boxes, self.kinematics, self._survey_species, self._counter
        )

    def _aggregate_by_bin(self, column: str, bin_width: float) -> pd.DataFrame:
        is_discovery_enabled = self.metadata.config.discover
        table = aggregate_by_bin(
            self._filled_frames, self._groups, is_discovery_enabled, column, bin_width
        )
        return self._add_metric_columns(table)

    def _add_metric_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        if (scale := self.config.scale) is None:
            return table
        lengths = {f"{name[:-3]}_m": scale * table[name] for name in table if name.endswith("_px")}
        if "length_px" in table:
            lengths["swim_speed_m_s"] = table.speed_bl_s * lengths["length_m"]
        return table.assign(**lengths)
