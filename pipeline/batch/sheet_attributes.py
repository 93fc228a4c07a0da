"""Parses the columns of the recordings sheet that describe a sample."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from finwake.pipeline.storage.sampling import Covariate, SampleAttributes
from finwake.pipeline.storage.species import normalize_whitespace
from finwake.pipeline.telemetry.qualifiers import HEMISPHERE_SIGNS
from finwake.pipeline.telemetry.units import Unit, parse_unit
from finwake.pipeline.utils.csv_reader import parse_numbers, tokenize_label
from finwake.stages.core.errors import FinwakeError

MISSING_CELLS = ("", "NA", "N/A", "-")
_LABELS = {
    "latitude_deg": "latitude lat decimallatitude",
    "longitude_deg": "longitude lon long lng decimallongitude",
    "depth_m": "depth",
    "status": "status",
    "width_m": "width transectwidth",
    "distance_m": "distance transectlength",
    "field_of_view_deg": "fieldofview fov hfov",
    "camera_pitch_deg": "camerapitch",
    "count_line": "countline",
    "smoothing_s": "smoothing smoothings",
}
_FIELDS = {label: field for field, labels in _LABELS.items() for label in labels.split()}
_DIMENSIONS = {"m": "length", "deg": "angle", "line": "ratio"}  # by a field's last word
_DECIMAL = r"\d+(?:[.,]\d+)?"
_COORDINATE = re.compile(  # degrees, with optional minutes, seconds and hemisphere
    rf"([A-Z]?)\s*([+\u2212-]?)({_DECIMAL})\s*[°º]?"
    rf"(?:\s*(?<=[°º\s])({_DECIMAL})\s*['\u2019\u2032]?"
    rf"(?:\s*(?<=['\u2019\u2032\s])({_DECIMAL})\s*(?:[\"\u201d\u2033]|'')?)?)?\s*([A-Z]?)",
    re.IGNORECASE,
)


class _Column(NamedTuple):
    label: str
    line_numbers: Sequence[int]
    cells: list[str]  # "" where the value is missing


def parse_attributes(
    header: Sequence[str], rows: Sequence[tuple[int, list[str]]], skipped_indices: Collection[int]
) -> tuple[list[SampleAttributes], list[str]]:
    """Return the attributes in each row, and warnings.

    Args:
        header: The column labels.
        rows: Each row's line number and cells.
        skipped_indices: The columns that hold something else. Any other unknown column is a
            covariate.

    Raises:
        FinwakeError: A value is unreadable or out of range, or two columns have one meaning.
    """
    fields: dict[str, list[Any]] = {}
    covariates: dict[str, list[Covariate | None]] = {}
    warnings, line_numbers = [], [line_number for line_number, _ in rows]
    for index, label in enumerate(header):
        cells = [row[index] if index < len(row) else "" for _, row in rows]
        cells = ["" if cell.upper() in MISSING_CELLS else cell for cell in cells]
        if index in skipped_indices or not tokenize_label(label) or not any(cells):
            continue
        field, unit = _identify_column(label)
        values = _parse_field(field, unit, _Column(label, line_numbers, cells)) if field else None
        if field and values is None:
            warnings.append(
                f"column {label} has no unit, so it is only a covariate: name it {field}"
            )
        target = covariates if values is None else fields
        name = _format_covariate_name(label) if values is None else field
        if name in target:
            raise FinwakeError(f"two columns give {name}: remove or rename {label}")
        target[name] = _parse_covariate(cells) if values is None else values
    if covariates:  # so that a misspelled column is noticed
        warnings.append(f"columns kept as covariates: {', '.join(covariates)}")
    attributes = []
    for index, line_number in enumerate(line_numbers):
        stated = {name: values[index] for name, values in fields.items()}
        row_covariates = {
            name: values[index] for name, values in covariates.items() if values[index] is not None
        }
        try:
            attributes.append(_validate_attributes(stated | {"covariates": row_covariates or None}))
        except FinwakeError as error:
            raise FinwakeError(f"line {line_number}: {error}") from error
    return attributes, warnings


def is_attribute_label(label: str) -> bool:
    return bool(_identify_column(label)[0])


def _validate_attributes(stated: dict[str, Any]) -> SampleAttributes:
    if (stated.get("latitude_deg") is None) != (stated.get("longitude_deg") is None):
        raise FinwakeError("latitude and longitude must be given together")
    for name, value in stated.items():
        try:
            msgspec.convert({name: value}, SampleAttributes)
        except msgspec.ValidationError as error:
            bound = re.search(r"[<>]=? \S+", str(error))
            raise FinwakeError(
                f"{name} must be {bound[0] if bound else 'a number'}, got {value}"
            ) from error
    return SampleAttributes(**stated)


def _identify_column(label: str) -> tuple[str, Unit | None]:
    """Return the label's field, or "" if it is a covariate, and the unit that the label states."""
    tokens = tokenize_label(label)
    for length in range(len(tokens), 0, -1):
        if field := _FIELDS.get("".join(tokens[:length])):
            suffix = "".join(tokens[length:])
            unit = _parse_field_unit(suffix, field)
            return (field, unit) if unit or not suffix else ("", None)
    return "", None


def _parse_field_unit(text: str, field: str) -> Unit | None:
    if sign := HEMISPHERE_SIGNS.get(field, {}).get(re.sub("^deg(?:rees?)?", "", text)):
        return Unit("angle", sign)
    unit = parse_unit(text)
    return unit if unit and unit.dimension == _DIMENSIONS.get(field.rpartition("_")[2]) else None


def _parse_field(field: str, label_unit: Unit | None, column: _Column) -> list[Any] | None:
    """Return the column's values in the field's unit, or None for a length with no unit."""
    if field == "status":
        return [normalize_whitespace(cell) or None for cell in column.cells]
    is_coordinate = field in HEMISPHERE_SIGNS
    numbers = [None] * len(column.cells) if is_coordinate else parse_numbers(column.cells)
    if field.endswith("_m") and not label_unit and not any(item and item[1] for item in numbers):
        return None
    values: list[float | None] = []
    for line_number, cell, number in zip(column.line_numbers, column.cells, numbers, strict=True):
        value = None
        if is_coordinate:
            value = _parse_coordinate(cell, field, label_unit)
        elif number and (unit := _parse_field_unit(number[1], field) if number[1] else label_unit):
            value = unit.convert_value(number[0])
        elif number and not field.endswith("_m") and number[1] in ("", field[-1]):
            value = number[0]
        if cell and value is None:
            raise FinwakeError(f"line {line_number}: {cell!r} is not a valid {column.label}")
        values.append(abs(value) if value and field == "depth_m" else value)
    return values


def _parse_coordinate(cell: str, field: str, label_unit: Unit | None) -> float | None:
    if not (match := _COORDINATE.fullmatch(cell.lstrip("'"))):
        return None
    prefix, sign, *parts, suffix = match.groups("")
    degrees, minutes, seconds = (float(part.replace(",", ".") or 0) for part in parts)
    hemisphere_sign = HEMISPHERE_SIGNS[field].get((prefix + suffix).lower())
    if max(minutes, seconds) >= 60 or ((prefix or suffix) and not hemisphere_sign):
        return None
    factor = hemisphere_sign or (label_unit.factor if label_unit else 1)
    value = (degrees + minutes / 60 + seconds / 3600) * factor
    return round(-abs(value) if sign not in ("", "+") else value, 7)


def _format_covariate_name(label: str) -> str:
    """Return a name that needs no quoting in a CSV header, such as `percent_cover`."""
    return "_".join(re.findall(r"[^\W_]+", label.lower().replace("%", " percent ")))


def _parse_covariate(cells: list[str]) -> list[Covariate | None]:
    """Return numbers if every cell is one, and otherwise text, which keeps a code such as 007."""
    if all(re.fullmatch(r"(?:[+-]?(?!0\d)\d[\d.,]{0,14})?", cell) for cell in cells):
        with suppress(FinwakeError):
            numbers = [number[0] if number else None for number in parse_numbers(cells)]
            if numbers.count(None) == cells.count(""):
                return [
                    int(value) if value is not None and value.is_integer() else value
                    for value in numbers
                ]
    return [normalize_whitespace(cell) or None for cell in cells]
