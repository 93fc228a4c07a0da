"""Reads the CSV that gives each recording its alignment, counted interval and samples."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path, PureWindowsPath

from finwake.pipeline.batch.sheet_attributes import (
    MISSING_CELLS,
    is_attribute_label,
    parse_attributes,
)
from finwake.pipeline.storage.sampling import SampleAttributes, Transect
from finwake.pipeline.telemetry.datetimes import parse_datetime
from finwake.pipeline.utils.csv_reader import parse_numbers, parse_table, read_text, tokenize_label
from finwake.pipeline.utils.time_format import parse_frame_rate, parse_signed_clock_time
from finwake.pipeline.utils.value_ranges import MAX_TIME_S
from finwake.stages.core.errors import FinwakeError

_COLUMNS = {
    "recording": "recording video file filename videofile",
    "offset_s": "offset offsets offsetseconds",
    "start": "starttime",
    "log": "log telemetry logfile",
    "site": "site",
    "from_s": "from froms",
    "to_s": "to tos",
    "frame_rate": "framerate fps frameratefps framespersecond",
    "transect": "transect transectname transectid",
}
_FIELDS = {name: field for field, names in _COLUMNS.items() for name in names.split()}


@dataclass(frozen=True)
class RecordingOptions:
    """The user's options for one recording, from flags or the manifest."""

    offset_s: float | None = None
    start_time: datetime | None = None
    log_path: Path | None = None
    site: str | None = None
    from_s: float | None = None
    to_s: float | None = None
    frame_rate: float | None = None
    attributes: SampleAttributes = SampleAttributes()  # noqa: RUF009
    transects: list[Transect] | None = None

    def with_defaults(self, defaults: RecordingOptions) -> RecordingOptions:
        overrides = {name: value for name, value in vars(self).items() if value is not None}
        return RecordingOptions(**vars(defaults) | overrides)


def read_manifest(
    path: Path, recordings: dict[str, list[Path]], date_order: str | None
) -> tuple[dict[str, RecordingOptions], list[str]]:
    """Return the options by dive name, and warnings about unmatched rows and recordings."""
    try:
        options_rows, warnings = _parse_rows(path, date_order)
    except FinwakeError as error:
        raise FinwakeError(f"{path}: {error}") from error
    names_by_key: dict[str, set[str]] = {}
    for name, files in recordings.items():
        for key in (name, name + files[0].suffix, files[0].name, files[0].stem):
            names_by_key.setdefault(key.casefold(), set()).add(name)
    rows_by_name: dict[str, list[RecordingOptions]] = {}
    for recording, options in options_rows:
        recording_path = PureWindowsPath(recording.casefold())
        names = sorted(
            names_by_key.get(recording_path.as_posix())
            or names_by_key.get(recording_path.name)
            or ()
        )
        if len(names) > 1:
            raise FinwakeError(
                f"{path}: {recording} could be {' or '.join(names)}: add its directory"
            )
        if not names:
            warnings.append(f"{recording} is not the first file of any recording given")
        else:
            rows_by_name.setdefault(names[0], []).append(options)
    matched = {
        name: _merge_rows(rows, f"{path} has two different rows for {name}")
        for name, rows in rows_by_name.items()
    }
    if not matched:
        raise FinwakeError(f"{path} has a row for none of these recordings")
    warnings += [f"{name} has no row" for name in recordings if name not in matched]
    return matched, [f"{path.name}: {warning}" for warning in warnings]


def _merge_rows(rows: list[RecordingOptions], conflict_message: str) -> RecordingOptions:
    """Merge a recording's rows: one for each transect, and at most one for the whole dive."""
    dive_rows = [row for row in rows if not row.transects]
    if any(row != dive_rows[0] for row in dive_rows):
        raise FinwakeError(f"{conflict_message}: if they are transects, name each under transect")
    merged = dive_rows[0] if dive_rows else RecordingOptions()
    transects: dict[str, Transect] = {}
    for row in rows:
        for transect in row.transects or ():
            if transects.setdefault(transect.name.casefold(), transect) != transect:
                raise FinwakeError(f"{conflict_message}, transect {transect.name}")
        for name in ("offset_s", "start_time", "log_path", "frame_rate"):
            if len({getattr(row, name), getattr(merged, name)} - {None}) > 1:
                raise FinwakeError(f"{conflict_message}, which differ in {name}")
        merged = merged.with_defaults(row)
    if not transects:
        return merged
    merged = replace(merged, transects=list(transects.values()))
    if dive_rows:
        return merged
    # With no row of its own, the dive spans its transects, and has their site if they agree.
    sites = {transect.site for transect in transects.values()} - {""}
    ends_s = [transect.to_s for transect in transects.values()]
    return replace(
        merged,
        site=sites.pop() if len(sites) == 1 else None,
        from_s=min(transect.from_s or 0 for transect in transects.values()),
        to_s=max(filter(None, ends_s)) if all(ends_s) else None,
    )


def _move_to_transect(options: RecordingOptions, name: str) -> RecordingOptions:
    """Apply a row's interval, site and attributes to its transect, and not to the whole dive."""
    from_s, to_s = options.from_s, options.to_s
    if not 0 <= (from_s or 0) < (MAX_TIME_S if to_s is None else to_s) <= MAX_TIME_S:
        raise FinwakeError(f"transect {name} needs 0 <= from < to, got {from_s} and {to_s}")
    transect = Transect(
        name=name, from_s=from_s, to_s=to_s, site=options.site or "", attributes=options.attributes
    )
    return replace(
        options,
        site=None,
        from_s=None,
        to_s=None,
        attributes=SampleAttributes(),
        transects=[transect],
    )


def _is_header(labels: list[str]) -> bool:
    fields = set(map(_get_field_name, labels)) - {""}
    return "recording" in fields and (len(fields) > 1 or any(map(is_attribute_label, labels)))


def _get_field_name(label: str) -> str:
    return _FIELDS.get("".join(tokenize_label(label)), "")


def _parse_rows(
    path: Path, date_order: str | None
) -> tuple[list[tuple[str, RecordingOptions]], list[str]]:
    table = parse_table(read_text(path), _is_header)
    if table is None:
        raise FinwakeError("it needs a header such as recording,offset,site,from,to")
    header, lines = table
    fields, options_rows = [_get_field_name(name) for name in header], []
    rows = [
        (
            number,
            cells,
            {field: cell for field, cell in zip(fields, cells, strict=False) if field and cell},
        )
        for number, cells in lines
    ]
    # Parsed together, because 2,5 in one cell determines the meaning of 1.500 in another.
    times = [cell for *_, row in rows for field, cell in row.items() if field.endswith("_s")]
    _check_spreadsheet_times(times)
    numbers = dict(zip(times, parse_numbers(times), strict=True))
    field_indices = {index for index, field in enumerate(fields) if field}
    attributes, warnings = parse_attributes(header, [row[:2] for row in rows], field_indices)
    for (number, cells, row), row_attributes in zip(rows, attributes, strict=True):
        try:
            if any(cells[len(header) :]):
                raise FinwakeError("it has more cells than the header")
            options = RecordingOptions(
                offset_s=_parse_seconds(row.get("offset_s"), numbers),
                start_time=parse_datetime(row["start"], date_order) if "start" in row else None,
                log_path=path.parent / row["log"].replace("\\", "/") if "log" in row else None,
                site=" ".join(row["site"].split()) if "site" in row else None,
                from_s=_parse_seconds(row.get("from_s"), numbers),
                to_s=_parse_seconds(row.get("to_s"), numbers),
                frame_rate=parse_frame_rate(row["frame_rate"])
                if _has_value(row.get("frame_rate"))
                else None,
                attributes=row_attributes,
                transects=[] if "transect" in fields else None,
            )
            if _has_value(row.get("transect")):
                if "recording" not in row:
                    raise FinwakeError(f"transect {row['transect']} has no recording")
                options = _move_to_transect(options, " ".join(row["transect"].split()))
        except FinwakeError as error:
            raise FinwakeError(f"line {number}: {error}") from error
        if "recording" in row:
            options_rows.append((row["recording"], options))
    return options_rows, warnings


def _check_spreadsheet_times(times: list[str]) -> None:
    """A spreadsheet parses 2:10 as hours and minutes, and may save it as 02:10:00."""
    long_times = [time for time in times if time.count(":") == 2 and parse_signed_clock_time(time)]
    if long_times and all(time.endswith(":00") for time in long_times):
        intended_s, literal_s = (
            parse_signed_clock_time(long_times[0][:-3]),
            parse_signed_clock_time(long_times[0]),
        )
        raise FinwakeError(
            f"{long_times[0]} may be {long_times[0][:-3]} as a spreadsheet rewrites it:"
            f" write its times in seconds, here {intended_s:g} or {literal_s:g}"
        )


def _has_value(cell: str | None) -> bool:
    return cell is not None and cell.upper() not in MISSING_CELLS


def _parse_seconds(cell: str | None, numbers: dict[str, tuple[float, str] | None]) -> float | None:
    if cell is None or not _has_value(cell):
        return None
    if (time_s := parse_signed_clock_time(cell)) is not None:
        return time_s
    number = numbers[cell]
    if number is None or number[1] not in ("", "s"):
        raise FinwakeError(f"{cell!r} is neither seconds nor MM:SS")
    return number[0]
