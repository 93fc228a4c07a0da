"""Computes what needs the whole dive: MaxN by species, the timeline and the remaining work."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from finwake.pipeline.analysis.peaks import FishCounter, FrameCounts, find_peaks
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.species import SpeciesNameNormalizer
from finwake.pipeline.storage.track_index import TrackFrames, TrackIndex, read_times_s
from finwake.stages.core.types import Array

MAX_TIMELINE_COLUMNS = 1000
MAX_UNCERTAIN_BOXES = 200
MAX_PEAK_COUNT = 10  # for each species
MIN_PEAK_INTERVAL_S = 2.0  # nearer frames show the same event


class DiveOverview:
    """A snapshot of the dive's counts. It counts as the report does, through `FishCounter`."""

    def __init__(self, dive: CorrectedDive, index: TrackIndex) -> None:
        self._dive, self.frame_indices = dive, index.frame_indices
        frames, normalizer = index.frame_indices, SpeciesNameNormalizer()
        first_frame, last_frame = dive.get_counted_range()
        is_counted = (frames >= first_frame) & (frames <= last_frame) & ~index.is_dark
        is_counted &= ~dive.get_label_mask("skipped", frames)
        # Only the counted frames of each track, and only the tracks that have any.
        self.tracks: dict[int, TrackFrames] = {}
        for track_id, track in index.get_tracks(dive).items():
            if (mask := is_counted[track.frame_rows]).any():
                self.tracks[track_id] = TrackFrames(track.frame_rows[mask], track.confidences[mask])
        self.species = {
            track_id: normalizer.normalize_name(name)
            for track_id, name in dive.get_species().items()
            if track_id in self.tracks
        }
        self.uncounted_track_ids = dive.get_uncounted_track_ids() & self.tracks.keys()
        self._counter = FishCounter(
            frames,
            is_counted,
            dive.get_label_mask("reviewed", frames),
            school_counts=[
                replace(school, species=normalizer.normalize_name(school.species))
                for school in dive.get_school_counts()
            ],
            sign_offs=dive.sign_offs,
        )
        self._frame_counts = self._count_each_species()

    def count_fish(self, species: str | None, frame_index: int) -> tuple[int, int]:
        """Return the count of `species` in a frame, and its MaxN. None is all fish."""
        if species not in self._frame_counts:
            return 0, 0
        frame_rows, counts, *_ = self._frame_counts[species]
        is_frame = self.frame_indices[frame_rows] == frame_index
        return int(counts[is_frame].sum()), int(counts.max(initial=0))

    def compute_progress(self) -> dict[str, Any]:
        required_species = self._get_required_species()
        return {
            "track_count": len(self.tracks) - len(self.uncounted_track_ids),
            "unnamed_track_count": len(
                self.tracks.keys() - self.species - self.uncounted_track_ids
            ),
            "required_count": len(required_species),
            "signed_off_count": sum(
                self._frame_counts[species].is_verified for species in required_species
            ),
            "species_track_counts": Counter(self.species.values()).most_common(),
        }

    def serialize(self, fps: float) -> dict[str, Any]:
        frame_count = int(self.frame_indices[-1]) + 1
        column_frames = math.ceil(frame_count / MAX_TIMELINE_COLUMNS)
        column_starts = range(0, frame_count, column_frames)
        maxima, (frame_rows, counts, *_) = (
            np.zeros(len(column_starts), int),
            self._frame_counts[None],
        )
        np.maximum.at(maxima, self.frame_indices[frame_rows] // column_frames, counts)
        return {
            "counts": maxima.tolist(),
            "frames_per_column": column_frames,
            "times_s": read_times_s(self._dive, column_starts),
            "maxn_rows": self._build_maxn_rows(max(round(MIN_PEAK_INTERVAL_S * fps), 1)),
            "uncertain_boxes": self._find_uncertain_boxes(),
            "progress": self.compute_progress(),
        }

    def _count_each_species(self) -> dict[str | None, FrameCounts]:
        """Return the named species in alphabetical order, then unnamed fish, then all fish."""
        rows: defaultdict[str | None, list[Array]] = defaultdict(list)
        for track_id in self.tracks.keys() - self.uncounted_track_ids:
            for species in (self.species.get(track_id, ""), None):
                rows[species].append(self.tracks[track_id].frame_rows)
        names = {name for name in rows if name is not None} | self._counter.get_school_species()
        return {
            name: self._counter.count_fish(np.concatenate([np.empty(0, int), *rows[name]]), name)
            for name in (*sorted(names, key=lambda name: (not name, name.casefold())), None)
        }

    def _get_required_species(self) -> list[str | None]:
        """Return the rows to sign off: each species, or all fish if there are none."""
        if not (self._dive.get_metadata().config.discover and self._counter.is_counted.any()):
            return []
        return list(self._frame_counts)[:-1] or [None]

    def _build_maxn_rows(self, min_peak_distance: int) -> list[dict[str, Any]]:
        if not (required_species := self._get_required_species()):
            return []
        rows = []
        for species, frame_counts in self._frame_counts.items():
            indices = find_peaks(frame_counts, MAX_PEAK_COUNT, min_peak_distance)
            frames = self.frame_indices[frame_counts.frame_rows[indices]]
            rows.append(
                {
                    "species": species,
                    "maxn": int(frame_counts.counts.max(initial=0)),
                    "peaks": np.column_stack([frames, frame_counts.counts[indices]]).tolist(),
                    "is_verified": frame_counts.is_verified,
                    "is_required": species in required_species,
                }
            )
        return rows

    def _find_uncertain_boxes(self) -> list[tuple[int, int]]:
        """Return the frame and id of each track's least confident unreviewed box, lowest first."""
        entries = []
        for track_id, (frame_rows, confidences) in self.tracks.items():
            if len(indices := np.flatnonzero(~self._counter.is_reviewed[frame_rows])):
                index = indices[confidences[indices].argmin()]
                frame_index = int(self.frame_indices[frame_rows[index]])
                entries.append((confidences[index], frame_index, track_id))
        return [entry[1:] for entry in sorted(entries)[:MAX_UNCERTAIN_BOXES]]


def read_progress(dive_directory: Path) -> dict[str, Any]:
    """Return the progress of a dive that is not open."""
    with CorrectedDive(dive_directory, check_integrity=False) as dive:
        return DiveOverview(dive, TrackIndex(dive)).compute_progress()
