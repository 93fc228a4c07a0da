"""Any table with a time column: QGroundControl's, NOAA's, Ping Viewer's or a spreadsheet's."""

import re
from array import array
from collections.abc import Iterator
from itertools import batched, chain

import numpy as np

from finwake.pipeline.telemetry.columns import convert_columns, parse_column_label
from finwake.pipeline.telemetry.qualifiers import LabeledColumn, is_qualifier
from finwake.pipeline.telemetry.reader import MAX_TIME_S
from finwake.pipeline.telemetry.time_columns import get_time_rank, parse_times
from finwake.pipeline.telemetry.types import (
    LogParseOptions,
    NotALogError,
    TelemetryRecord,
    TelemetryRecords,
)
from finwake.pipeline.telemetry.units import parse_unit
from finwake.pipeline.utils.csv_reader import TextColumn, tokenize_label
from finwake.stages.core.errors import FinwakeError

_NOAA_COLUMNS = {"unixtime", "depth", "alt", "latdd", "londd"}  # a layout that is in metres
_BATCH_CELL_COUNT = 20_000


def is_header(labels: list[str]) -> bool:
    return any(map(get_time_rank, labels)) and any(
        map(parse_column_label, _normalize_labels(labels))
    )


def read_rows(
    header: list[str],
    rows: Iterator[tuple[int, list[str]]],
    is_terminated: bool,
    options: LogParseOptions,
) -> TelemetryRecords:
    """`is_terminated` says whether the file ends with a newline."""
    if "track_id" in header:  # a report in the video's directory is not a log
        raise NotALogError("it is a table of tracks")
    header, first_row = _normalize_labels(header), next(rows, None)
    if (
        first_row
        and any(map(parse_unit, first_row[1]))
        and not any(cell[:1].isdigit() for cell in first_row[1])
    ):
        header = [
            *map(_append_unit, header, first_row[1], strict=False),
            *header[len(first_row[1]) :],
        ]
        first_row = None
    columns = {index: TextColumn() for index in _select_column_indices(header)}
    line_numbers, is_last_row_complete = array("I"), True
    batch_size = max(1, _BATCH_CELL_COUNT // len(header))
    for batch in batched(chain([first_row] if first_row else [], rows), batch_size, strict=False):
        for line_number, cells in batch:
            if any(cells[len(header) :]):
                raise FinwakeError(f"line {line_number} has more cells than the header")
            line_numbers.append(line_number)
            is_last_row_complete = len(cells) >= len(header)
            cells.extend([""] * (len(header) - len(cells)))
        for index, column in columns.items():
            column.extend(cells[index] for _, cells in batch)
    clock, times_s, warning = parse_times({header[i]: columns[i] for i in columns}, options)
    if len(times_s) > 2 and np.nanmin(times_s) == np.nanmax(times_s):
        raise FinwakeError("all its rows have one time: save it with a format that has seconds")
    if warning:
        yield warning
    if not is_last_row_complete and not is_terminated:
        times_s[-1] = np.nan  # truncated, perhaps in the middle of a number
    times_s[(times_s <= -MAX_TIME_S) | (times_s >= MAX_TIME_S)] = np.nan
    if (is_untimed := np.isnan(times_s)).any():
        yield (
            f"rows with no readable time were left out: {is_untimed.sum()},"
            f" the first on line {line_numbers[is_untimed.argmax()]}"
        )
    del line_numbers  # to lower the peak memory
    if not is_untimed.all():
        yield TelemetryRecord(clock, float(np.nanmin(times_s)), {})
        yield TelemetryRecord(clock, float(np.nanmax(times_s)), {})
        labeled_columns = [LabeledColumn(header[i], times_s, cells) for i, cells in columns.items()]
        yield from convert_columns(labeled_columns, options)


def _select_column_indices(header: list[str]) -> list[int]:
    """Include the column after each coordinate, which can hold its hemisphere under any label."""
    return [
        index
        for index, label in enumerate(header)
        if parse_column_label(label)
        or get_time_rank(label)
        or is_qualifier(label)
        or (index and re.search("lat|lon|lng", header[index - 1], re.IGNORECASE))
    ]


def _normalize_labels(header: list[str]) -> list[str]:
    """Add what a known layout implies but its labels omit."""
    names = ["".join(tokenize_label(label)) for label in header]
    if set(names) >= _NOAA_COLUMNS:
        return [f"{label} m" if label.upper() in ("DEPTH", "ALT") else label for label in header]
    if any(name.startswith("confidence") for name in names):  # a Ping echo sounder
        return [re.sub("(?i)^distance", "rangefinder", label) for label in header]
    return header


def _append_unit(label: str, unit: str) -> str:
    """Combine a label with the unit from the row under it."""
    if not (match := parse_column_label(label)) or not match[1]:
        return label if is_qualifier(label) else f"{label} {unit}".strip()
    if parse_unit(unit) not in (None, parse_unit(match[1])):
        raise FinwakeError(f"{label} has another unit under it, {unit}")
    return label
