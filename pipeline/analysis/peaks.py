"""Counts a species in each frame, and ranks its peak frames. It imports no pandas, for review."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from finwake.pipeline.storage.corrections import SetSchoolCount, SignOffMaxN
from finwake.pipeline.storage.species import compute_species_key
from finwake.stages.core.types import Array

PRIORITY_LEVELS = 3


class FrameCounts(NamedTuple):
    """The frames in which a species is present."""

    frame_rows: Array
    counts: Array
    # Breaks ties between equal counts: 2 for a signed-off frame, 1 for a reviewed one, or else 0.
    priorities: Array
    is_verified: bool  # a sign-off matches the current MaxN


@dataclass(frozen=True)
class FishCounter:
    """The arrays have one element for each frame of a dive."""

    frame_indices: Array
    is_counted: Array
    is_reviewed: Array
    school_counts: list[SetSchoolCount]
    sign_offs: list[SignOffMaxN]

    def get_school_species(self) -> set[str]:
        """Return the species that have fish without boxes in a counted frame."""
        return {school.species for school in self.school_counts if self._find_rows(school.frame)}

    def count_fish(self, box_rows: Array, species: str | None) -> FrameCounts:
        """Count the boxes and school counts of `species`, which is "" for unnamed fish.

        Args:
            box_rows: The frame row of each of its visible boxes in a counted frame.
            species: None counts all fish.
        """
        key = _get_key(species)
        counts = np.bincount(box_rows, minlength=len(self.frame_indices))
        for school in self.school_counts:
            if key in (None, _get_key(school.species)):
                counts[self._find_rows(school.frame)] += school.count
        maxn = counts.max(initial=0)
        sign_offs = [
            sign_off
            for sign_off in self.sign_offs
            if (_get_key(sign_off.species), sign_off.count) == (key, maxn)
        ]
        rows = [row for sign_off in sign_offs for row in self._find_rows(sign_off.frame)]
        signed_off_rows = [row for row in rows if counts[row] == maxn]
        frame_rows = np.flatnonzero(counts)
        priorities = np.where(np.isin(frame_rows, signed_off_rows), 2, self.is_reviewed[frame_rows])
        is_verified = bool(signed_off_rows if maxn else sign_offs and self.is_counted.any())
        return FrameCounts(frame_rows, counts[frame_rows], priorities, is_verified)

    def _find_rows(self, frame_index: int) -> list[int]:
        """Return the row of the frame, or no row if it is absent or not counted."""
        start, stop = np.searchsorted(self.frame_indices, [frame_index, frame_index + 1])
        return [row for row in range(start, stop) if self.is_counted[row]]


def rank_frames(frame_counts: FrameCounts) -> Array:
    """Return scores that order frames by count, and then by priority. `divmod` splits them."""
    return PRIORITY_LEVELS * frame_counts.counts + frame_counts.priorities


def find_peaks(frame_counts: FrameCounts, max_count: int, min_distance: int) -> list[int]:
    """Return indices into `frame_counts`, best first, at least `min_distance` rows apart."""
    scores, rows, peaks = rank_frames(frame_counts), frame_counts.frame_rows, list[int]()
    while len(peaks) < max_count and scores.any():
        peaks.append(index := int(scores.argmax()))
        limits = rows[index] - min_distance + 1, rows[index] + min_distance
        scores[slice(*np.searchsorted(rows, limits))] = 0
    return peaks


def _get_key(species: str | None) -> str | None:
    return species and compute_species_key(species)
