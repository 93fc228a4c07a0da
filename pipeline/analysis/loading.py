"""Loads a dive's frames and boxes as data frames, and marks the counted frames."""

import numpy as np
import pandas as pd

from finwake.pipeline.analysis.config import AnalysisConfig
from finwake.pipeline.storage.corrections import SetSpecies
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.species import SpeciesNameNormalizer, compute_species_key
from finwake.pipeline.telemetry.types import TELEMETRY_FIELDS
from finwake.stages.core.types import Array

# A longer interval between frames is an outage, which is not observed and which no path spans.
OUTAGE_THRESHOLD_S = 1.0
OUTAGE_THRESHOLD_FRAMES = 3  # the limit in median frame intervals, which applies to a time-lapse


def read_frame_table(dive: CorrectedDive, config: AnalysisConfig) -> pd.DataFrame:
    """Return a row for each frame, with its duration, flags, UTC time and telemetry."""
    frames = pd.DataFrame(dive.read_frame_table())
    frame_indices, times_s = frames.frame.to_numpy(), frames.time_s.to_numpy()
    median_interval_s = compute_median_frame_interval_s(times_s)
    intervals_s = np.diff(times_s, append=np.inf)
    max_interval_s = max(OUTAGE_THRESHOLD_S, OUTAGE_THRESHOLD_FRAMES * median_interval_s)
    frames["before_outage"] = intervals_s > max_interval_s
    frames["seconds"] = np.where(frames.before_outage, median_interval_s, intervals_s)
    frames["counted"] = _compute_interval_mask(dive, config, frame_indices, times_s) & ~frames.dark
    frames["reviewed"] = dive.get_label_mask("reviewed", frame_indices)
    start_utc_s = dive.get_metadata().start_utc_s
    epoch_ms = 1000 * (times_s + (np.nan if start_utc_s is None else start_utc_s))
    frames["utc"] = pd.to_datetime(epoch_ms.round(), unit="ms", utc=True)
    telemetry = dive.get_telemetry(frame_indices, times_s)
    return frames.assign(**{name: telemetry.get(name, np.nan) for name in TELEMETRY_FIELDS})


def read_box_table(
    dive: CorrectedDive, frames: pd.DataFrame, normalizer: SpeciesNameNormalizer
) -> pd.DataFrame:
    """Return the corrected boxes, sorted by frame and track. `frame_row` indexes `frames`."""
    boxes = pd.DataFrame(dive.read_box_table())
    boxes["frame_row"] = pd.Index(frames.frame).get_indexer(boxes.frame)
    if (boxes.frame_row < 0).any():  # a live run can backfill a box into a frame that it dropped
        boxes = boxes[boxes.frame_row >= 0].reset_index(drop=True)
    names = {
        track_id: normalizer.normalize_name(name) for track_id, name in dive.get_species().items()
    }
    codes, track_ids = pd.factorize(boxes.track_id)
    track_species = pd.Categorical([names.get(track_id, "") for track_id in track_ids])
    boxes["species"] = track_species.take(codes)
    return boxes


def find_verified_track_ids(dive: CorrectedDive) -> set[int]:
    """Return the tracks whose species a reviewer chose, even if it was later renamed."""
    reviewed_names: dict[int | None, str] = {}
    for correction in dive.corrections:
        if isinstance(correction, SetSpecies):
            track_id = dive.find_track_id(correction.track.frame, correction.track.box)
            if not correction.is_rename or track_id in reviewed_names:
                reviewed_names[track_id] = compute_species_key(correction.species)
    return {
        track_id
        for track_id, name in dive.get_species().items()
        if name and reviewed_names.get(track_id) == compute_species_key(name)
    }


def compute_median_frame_interval_s(times_s: Array) -> float:
    return float(np.median(np.diff(times_s))) if len(times_s) > 1 else 0.0


def _compute_interval_mask(
    dive: CorrectedDive, config: AnalysisConfig, frame_indices: Array, times_s: Array
) -> Array:
    """Each interval bound in `config` overrides the one stored with the dive."""
    first_frame, last_frame = dive.get_counted_range()
    is_after_start = (
        frame_indices >= first_frame if config.from_s is None else times_s >= config.from_s
    )
    is_before_end = frame_indices <= last_frame if config.to_s is None else times_s < config.to_s
    return is_after_start & is_before_end & ~dive.get_label_mask("skipped", frame_indices)
