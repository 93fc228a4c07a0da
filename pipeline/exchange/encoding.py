"""Encodes the rows of an exported table."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from finwake.pipeline.utils.csv_writer import escape_formula

DECIMAL_COUNT = 7  # which is 1 cm in a coordinate


def convert_value(value: Any) -> Any:
    """Return a value as a plain Python type, or None if it is missing."""
    if pd.isna(value) or value == "":
        return None
    if isinstance(value, pd.Timestamp):
        return value.isoformat(timespec="seconds")
    value = value.item() if isinstance(value, np.generic) else value
    return round(value, DECIMAL_COUNT) if isinstance(value, float) else value


def encode_csv(
    columns: Sequence[str], rows: Iterable[Mapping[str, Any]], missing_text: str = ""
) -> bytes:
    """Encode `columns` of `rows` as UTF-8 CSV, with logical values as R spells them."""

    def format_cell(value: Any) -> str:
        match value := convert_value(value):
            case None:
                return missing_text
            case bool():
                return str(value).upper()
            case float():
                return np.format_float_positional(value, trim="-")
        return escape_formula(value) if isinstance(value, str) else str(value)

    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(format_cell, columns))
    writer.writerows([format_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode(errors="replace")


def list_columns(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the keys of all rows, in order of first appearance."""
    return list(dict.fromkeys(column for row in rows for column in row))
