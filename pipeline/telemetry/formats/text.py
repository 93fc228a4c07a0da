"""A text log, which is a table or NMEA sentences according to its content."""

from pathlib import Path

from finwake.pipeline.telemetry.formats import csv_table, nmea
from finwake.pipeline.telemetry.reader import LOG_FORMATS
from finwake.pipeline.telemetry.sniffing import has_nmea_sentences, is_binary
from finwake.pipeline.telemetry.types import LogParseOptions, NotALogError, TelemetryRecords
from finwake.pipeline.utils.csv_reader import find_table, iter_lines


def read_records(path: Path, options: LogParseOptions) -> TelemetryRecords:
    has_known_suffix = path.suffix.lower() in LOG_FORMATS
    if not has_known_suffix and is_binary(path):
        raise NotALogError(
            f"it is not text, and its suffix is none of {', '.join(LOG_FORMATS)}: save a"
            " table as CSV"
        )
    # Undecodable bytes are replaced, so the ° of another encoding in °C does no harm.
    if table := find_table(iter_lines(path, errors="replace"), csv_table.is_header):
        return csv_table.read_rows(*table, is_terminated=_ends_with_newline(path), options=options)
    if path.suffix.lower() == ".nmea" or has_nmea_sentences(path):
        return nmea.read_records(path, options)
    raise NotALogError(
        "it has no header with both a time and a quantity, such as time_s,depth_m,"
        " and no NMEA sentence"
    )


def _ends_with_newline(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() in (b"\n", b"\r")
