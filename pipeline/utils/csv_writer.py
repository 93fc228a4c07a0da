"""Writes CSV files that are safe to open in a spreadsheet.

msgspec formats numbers many times faster than `csv` and pandas, so long tables use it.
"""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from finwake.pipeline.utils.files import write_atomically
from finwake.stages.core.types import Array

FORMULA_PREFIXES = ("=", "+", "-", "@")


def escape_formula(text: str) -> str:
    """Return a user's text on one line, escaped so that a spreadsheet does not evaluate it."""
    line = " ".join(text.split())
    return f"'{line}" if line.startswith(FORMULA_PREFIXES) else line


def unescape_formula(text: str) -> str:
    """Invert `escape_formula`."""
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_PREFIXES) else text


def format_text_cell(text: str) -> bytes:
    """Return a user's text as an escaped and quoted CSV cell."""
    csv.writer(line := io.StringIO(), lineterminator="").writerow([escape_formula(text), ""])
    return line.getvalue().removesuffix(",").encode(errors="replace")


def format_number_cells(rows: Sequence[Sequence[object]]) -> list[bytes]:
    """Return each row's joined cells. Strings are not escaped, and None and NaN are blank."""
    text = msgspec.json.encode(rows)[2:-2].replace(b"null", b"").replace(b'"', b"")
    return text.split(b"],[") if rows else []


def format_number_columns(*columns: Array) -> list[bytes]:
    """Return `format_number_cells` of the rows that `columns` form."""
    return format_number_cells(list(zip(*(column.tolist() for column in columns), strict=True)))


def format_utc_cells(epoch_s: Array) -> list[bytes]:
    """Return ISO 8601 times to the millisecond, and a blank for NaN."""
    datetimes = (1000 * epoch_s).round().astype("datetime64[ms]")
    texts = np.strings.add(datetimes.astype("S23"), b"Z")
    return np.where(np.isnan(epoch_s), b"", texts).tolist()


def join_csv_lines(*parts: Iterable[bytes]) -> bytes:
    """Join `parts`, each of which has one or more formatted cells for every line."""
    return b"\n".join([*map(b",".join, zip(*parts, strict=True)), b""])


def write_csv_lines(path: Path, header: Sequence[str], lines: Iterable[bytes]) -> None:
    """Atomically write `header`, unless it is empty, and the formatted `lines`."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if header:
            file.write(",".join(header).encode() + b"\n")
        file.writelines(lines)


def write_csv(path: Path, header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    """Atomically write rows of any values. None is written as a blank."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(lines)
