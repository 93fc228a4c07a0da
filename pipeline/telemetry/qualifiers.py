"""Columns that change or invalidate another column's values: hemisphere, fix and echo quality."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from finwake.pipeline.utils.csv_reader import TextColumn, iter_numbers, tokenize_label
from finwake.stages.core.types import Array

MIN_ECHO_CONFIDENCE_PERCENT = 50
HEMISPHERE_SIGNS = {
    "latitude_deg": {"n": 1, "north": 1, "s": -1, "south": -1},
    "longitude_deg": {"e": 1, "east": 1, "w": -1, "west": -1},
}
_HEMISPHERE = re.compile(
    r".*hem(?:i|isphere)?\d?|hemi.*|(?:gps)?(?:lat|lon|lng).*"
    r"|(?:ns|nors|northsouth|ew|eorw|eastwest)(?:ind|indicator)?"
)
_FIX_QUALITY = re.compile(r"(?:gps)?fix(?:quality|type)?|gps(?:qual|quality|lock)")
_CONFIDENCE = re.compile(r"confidence(%|percent|pct)?")
_MIN_RANGE = re.compile(r"(?:distancesensor)?min(?:distance|range)")
_MAX_RANGE = re.compile(r"(?:distancesensor)?max(?:distance|range)")
_DEGREES_AND_MINUTES = re.compile(r"-?(?!9999)\d{2,3}[0-5]\d(?:[.,]\d+)?(?: ?[NSEW])?")


class LabeledColumn(NamedTuple):
    label: str
    times_s: Array  # one for each cell; NaN where it is unknown
    cells: TextColumn


def is_qualifier(label: str) -> bool:
    patterns = _HEMISPHERE, _FIX_QUALITY, _CONFIDENCE, _MIN_RANGE, _MAX_RANGE
    return any(_has_label(label, pattern) for pattern in patterns)


def has_degrees_and_minutes(cells: TextColumn) -> bool:
    """Whether coordinates are in NMEA's DDMM.mmm format."""
    sample = [cell for cell in cells.get_sample() if re.search("[1-9]", cell)]
    return 2 * sum(bool(_DEGREES_AND_MINUTES.fullmatch(cell)) for cell in sample) > len(sample)


def apply_qualifiers(
    field_name: str, values: Array, index: int, columns: Sequence[LabeledColumn]
) -> None:
    """Modify in place the unconverted `values` of `columns[index]`. NaN marks an invalid one."""
    # Subtitle columns have times of their own, so their cells do not correspond.
    row_aligned = {
        other_index: column
        for other_index, column in enumerate(columns)
        if other_index != index and column.times_s is columns[index].times_s
    }

    def iter_values(pattern: re.Pattern[str]) -> Iterator[Array]:
        for label, _, cells in row_aligned.values():
            if _has_label(label, pattern):
                numbers = iter_numbers(cells)
                yield np.fromiter((number[0] if number else np.nan for number in numbers), float)

    if signs := HEMISPHERE_SIGNS.get(field_name):
        for other_index in sorted(row_aligned, key=lambda other: abs(other - index - 0.75)):
            label, _, cells = row_aligned[other_index]
            is_candidate = other_index == index + 1 or _has_label(label, _HEMISPHERE)
            sample = [cell.lower() for cell in cells.get_sample() if cell.isalpha()]
            if is_candidate and any(cell in signs for cell in sample):
                row_signs = np.fromiter((signs.get(cell.lower(), 0) for cell in cells), np.int8)
                values[(row_signs < 0) & (values > 0)] *= -1
                values[(row_signs == 0) & (values > 0)] = np.nan
                break
        for fix_quality in iter_values(_FIX_QUALITY):
            values[fix_quality == 0] = np.nan
    elif field_name == "altitude_m":
        for confidence in iter_values(_CONFIDENCE):
            is_fraction = np.any((confidence > 0) & (confidence < 1))
            values[confidence * (100 if is_fraction else 1) < MIN_ECHO_CONFIDENCE_PERCENT] = np.nan
        for min_range in iter_values(_MIN_RANGE):
            values[values < min_range] = np.nan
        for max_range in iter_values(_MAX_RANGE):
            values[(values > max_range) & (max_range > 0)] = np.nan


def _has_label(label: str, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.fullmatch("".join(tokenize_label(label))))
