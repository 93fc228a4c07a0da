"""Writes a report's table as CSV."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from finwake.pipeline.utils.csv_writer import (
    format_number_cells,
    format_text_cell,
    format_utc_cells,
    join_csv_lines,
    write_csv_lines,
)

CHUNK_ROW_COUNT = 20_000  # more is no faster, and uses more memory
DECIMALS = 4
_FINE_DECIMALS = 7  # for coordinates and densities
_FINE_SUFFIXES = ("itude_deg", "_per_m2")


def write_table_csv(path: Path, table: pd.DataFrame) -> None:
    starts = range(0, len(table), CHUNK_ROW_COUNT)
    chunks = (table.iloc[start : start + CHUNK_ROW_COUNT] for start in starts)
    write_csv_lines(
        path, list(table), (join_csv_lines(*_format_columns(chunk)) for chunk in chunks)
    )


def _format_columns(table: pd.DataFrame) -> Iterator[list[bytes]]:
    """Yield the cells of each column. Adjacent float columns are formatted as one, for speed."""
    for is_float, items in groupby(table.items(), lambda item: item[1].dtype == float):
        if is_float:
            columns = [
                column.round(_FINE_DECIMALS if name.endswith(_FINE_SUFFIXES) else DECIMALS)
                for name, column in items
            ]
            yield format_number_cells((np.column_stack(columns) + 0.0).tolist())
        else:
            yield from (_format_cells(column) for _, column in items)


def _format_cells(column: pd.Series) -> list[bytes]:
    if column.dtype.kind == "M":
        return format_utc_cells((column - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy())
    codes, values = pd.factorize(column)
    cells = [
        format_text_cell(value) if isinstance(value, str) else str(value).encode()
        for value in values.tolist()
    ]
    return np.array([*cells, b""], object)[codes].tolist()  # a missing value's code is -1
