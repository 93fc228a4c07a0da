"""The rows of an annotation table, with or without column names."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self

from finwake.pipeline.utils.csv_reader import (
    DELIMITERS,
    MAX_TITLE_LINES,
    detect_decimal_mark,
    find_row,
    find_table,
    iter_numbers,
    iter_rows,
    parse_number,
    tokenize_label,
)
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.limits import MIN_BOX_SIZE_PX
from finwake.stages.core.types import Box

MIN_FIELD_COUNT = 6
_NUMERIC = re.compile(r"\s*[+-]?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?\s*", re.IGNORECASE)
# Column names that detectors write, without case, punctuation or a prefix such as `bb_`.
_COLUMN_NAMES = {
    "frame": "frame frameid frameno framenumber frameindex frameidx",
    "id": "id trackid track trackerid objectid",
    "class": "class cls classid classname category categoryid label name species",
    "confidence": "confidence conf score",
    "time": "time times timestamp",
    "left": "left x x1 xmin minx tlx xtl",
    "top": "top y y1 ymin miny tly ytl",
    "right": "right x2 xmax maxx brx xbr",
    "bottom": "bottom y2 ymax maxy bry ybr",
    "width": "width w",
    "height": "height h",
    "center": "xc yc cx cy xcenter ycenter xcentre ycentre centerx centery centrex centrey",
}
_ROLES = {name: role for role, names in _COLUMN_NAMES.items() for name in names.split()}


type Record = tuple[int, list[str]]  # a line number and its cells


class Table:
    """Rows whose `number_cells` share one decimal mark."""

    def __init__(self, records: list[Record], number_cells: Iterable[str]) -> None:
        self.records = records
        self._decimal_mark = detect_decimal_mark(number_cells)

    def parse_number(self, field: str) -> float:
        try:
            value = parse_number("".join(field.split()), self._decimal_mark)
        except ValueError:  # the slower parser also accepts a spreadsheet's other minus signs
            value, suffix = next(iter_numbers([field], self._decimal_mark)) or (math.nan, "")
            value = math.nan if suffix else value
        if not math.isfinite(value):
            raise ValueError(f"{field!r} is not a finite number")
        return value

    def parse_integer(self, field: str, column_name: str) -> int:
        if not (value := self.parse_number(field)).is_integer():
            raise ValueError(f"its {column_name} must be a whole number, got {field}")
        return int(value)

    def parse_rows[Row](self, parse_row: Callable[[list[str]], Row], format_name: str) -> list[Row]:
        rows = []
        for line_number, fields in self.records:
            try:
                rows.append(parse_row(fields))
            except ValueError as error:
                message = f"line {line_number} is not valid in {format_name}: {error}"
                raise FinwakeError(message) from error
        return rows


class NamedTable(Table):
    """A table whose columns are found by name, in any order, letter case and punctuation."""

    def __init__(self, header: list[str], records: list[Record], number_columns: list[str]) -> None:
        self._indices = {_normalize_label(name): index for index, name in enumerate(header)}
        cells = (self.get_cell(row, name) for _, row in records for name in number_columns)
        super().__init__(records, cells)

    @classmethod
    def find(cls, lines: list[str], required: set[str], number_columns: list[str]) -> Self | None:
        """Return the table if a header has the `required` names, in lower case and letters only."""
        table = find_table(iter(lines), lambda cells: required <= set(map(_normalize_label, cells)))
        return cls(table[0], list(table[1]), number_columns) if table else None

    def has_column(self, name: str) -> bool:
        return name in self._indices

    def get_cell(self, row: list[str], name: str) -> str:
        """Return "" if the table or the row lacks the column."""
        index = self._indices.get(name, len(row))
        return row[index] if index < len(row) else ""


class DetectionTable(Table):
    """A table whose columns are identified by position. It has no records if no row is numeric."""

    def __init__(self, lines: list[str]) -> None:
        is_comment = [line.lstrip(' "').startswith("#") for line in lines]
        data_lines = ["" if skip else line for line, skip in zip(lines, is_comment, strict=True)]
        match = find_row(data_lines, _is_data_row, DELIMITERS + " ")
        start, self._delimiter = (match[0] - 1, match[1]) if match else (MAX_TITLE_LINES, ",")
        # titles, headers and comments
        self.preamble = [line for i, line in enumerate(lines) if i < start or is_comment[i]]
        rows = iter_rows(
            (line.strip(" \r\n") for line in data_lines[start:]), self._delimiter, start
        )
        records = list(rows) if match else []
        super().__init__(records, (cell for _, row in records for cell in row[2:8]))

    def check_header(self, expected_roles: Mapping[int, str], layout: str) -> set[str]:
        """Return the roles that a header confirms. Raise `FinwakeError` if it contradicts them."""
        # A header that was typed above the rows may have another delimiter.
        lines = (line.lstrip("# ") for line in self.preamble)
        if not (match := find_row(lines, _is_header_row, DELIMITERS + self._delimiter)):
            return set()
        names = match[2]
        roles = [_get_role(name) for name in names]
        for index, role in enumerate(roles):
            if role and expected_roles.get(index, role) != role:
                raise FinwakeError(
                    f"column {index + 1} is named {names[index]!r}, where"
                    f" {expected_roles[index]} is expected: convert the table to {layout}"
                )
        return {roles[index] for index in expected_roles if index < len(roles)}


def check_pixel_units(boxes: Sequence[Box], layout: str) -> None:
    if boxes and all(min(box[2:]) < MIN_BOX_SIZE_PX for box in boxes):
        raise FinwakeError(
            f"every box is under {MIN_BOX_SIZE_PX} pixels wide or high, so the columns hold"
            f" fractions of the image, as YOLO writes, or are in another order: convert the table"
            f" to {layout}"
        )


def _normalize_label(label: str) -> str:
    return "".join(tokenize_label(label))


def _is_header_row(names: list[str]) -> bool:
    role_count = sum(bool(_get_role(name)) for name in names)
    return len(names) >= MIN_FIELD_COUNT and role_count >= MIN_FIELD_COUNT / 2


def _is_data_row(fields: list[str]) -> bool:
    """One invalid cell is allowed, so that a faulty first row is not skipped as a title."""
    numeric_count = sum(bool(_NUMERIC.fullmatch(field)) for field in fields)
    return len(fields) >= MIN_FIELD_COUNT and numeric_count >= MIN_FIELD_COUNT - 1


def _get_role(column_name: str) -> str:
    parts = [
        word for word in tokenize_label(column_name) if word not in ("bb", "bbox", "box", "px")
    ]
    return _ROLES.get("".join(parts), "")
