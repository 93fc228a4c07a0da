"""Per-bin sums, means and maxima in NumPy, without pandas' overhead on each of many calls."""

import numpy as np
from numpy.typing import ArrayLike

from finwake.stages.core.types import Array


def divide_or_nan(numerator: Array, denominator: Array) -> Array:
    """Divide element-wise, with NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


class Bins:
    """An assignment of a table's rows to bins.

    Each method takes `row_indices`, the row of that table to which each value belongs, and
    returns one element per bin.
    """

    def __init__(self, bin_indices: Array, bin_count: int) -> None:
        """`bin_indices` holds the bin of each row, or -1 for a row in no bin."""
        self.bin_count = bin_count
        self._slots = bin_indices + 1  # slot 0 collects the rows in no bin

    def compute_sums(self, row_indices: ArrayLike, values: ArrayLike) -> Array:
        slots = self._slots[np.asarray(row_indices)]
        return np.bincount(slots, np.asarray(values), self.bin_count + 1)[1:].astype(float)

    def compute_means(
        self, row_indices: ArrayLike, values: ArrayLike, weights: ArrayLike = 1
    ) -> Array:
        """Return the weighted mean of the values that are not NaN."""
        values = np.asarray(values, float)
        weights = np.where(np.isnan(values), 0, np.asarray(weights))
        return divide_or_nan(
            self.compute_sums(row_indices, weights * np.nan_to_num(values)),
            self.compute_sums(row_indices, weights),
        )

    def find_first_rows(self, row_indices: Array) -> Array:
        """Return the lowest of `row_indices` in each bin, or -1 if the bin has none."""
        sentinel = len(self._slots)
        first_rows = np.full(self.bin_count + 1, sentinel)
        np.minimum.at(first_rows, self._slots[row_indices], row_indices)
        return np.where(first_rows == sentinel, -1, first_rows)[1:]

    def find_maxima(self, row_indices: Array, scores: Array) -> tuple[Array, Array]:
        """Return each bin's highest score, and the first row that has it."""
        slots = self._slots[row_indices]
        maxima = np.zeros(self.bin_count + 1, int)
        np.maximum.at(maxima, slots, scores)
        return maxima[1:], self.find_first_rows(row_indices[scores == maxima[slots]])
