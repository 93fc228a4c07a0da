"""The .ass files that QGroundControl and Cockpit save beside a video."""

import re
from array import array
from collections import defaultdict
from itertools import batched
from pathlib import Path

import numpy as np
import pysubs2

from finwake.pipeline.telemetry.columns import convert_columns, parse_column_label
from finwake.pipeline.telemetry.qualifiers import LabeledColumn
from finwake.pipeline.telemetry.types import (
    LogParseOptions,
    NotALogError,
    TelemetryRecord,
    TelemetryRecords,
)
from finwake.pipeline.utils.csv_reader import TextColumn, iter_lines

_EVENT = re.compile(r"Dialogue: *\d+(?:,\d+:\d\d:\d\d\.\d{1,3}){2}(?:,[^,]*){3}(?:,\d*){3},[^,]*")
_BATCH_EVENT_COUNT = 2000
_QGC_BATTERY_LABEL = "Temperature"  # its barometers are "Temperature (1)" to "Temperature (3)"


def read_records(path: Path, options: LogParseOptions) -> TelemetryRecords:
    times_s: dict[str, array[float]] = defaultdict(lambda: array("d"))
    cells: dict[str, TextColumn] = defaultdict(TextColumn)
    labels: list[str] = []
    labels_start_ms, corrupt_count = None, 0
    event_lines = (line for line in iter_lines(path) if line.startswith("Dialogue"))
    for batch in batched(event_lines, _BATCH_EVENT_COUNT, strict=False):
        intact = list(filter(_EVENT.match, batch))
        corrupt_count += len(batch) - len(intact)
        for event in pysubs2.SSAFile.from_string("".join(["[Events]\n", *intact]), format_="ass"):
            lines = [line.strip() for line in event.plaintext.split("\n")]
            yield TelemetryRecord("video", event.start / 1000, {})
            if all(line.endswith(":") for line in lines):  # QGroundControl's values follow
                labels, labels_start_ms = [line[:-1] for line in lines], event.start
                continue
            if labels_start_ms == event.start and len(labels) == len(lines):
                # QGroundControl writes each sample over the interval that precedes it.
                time_ms, pairs = event.end, dict(zip(labels, lines, strict=True))
                pairs.pop(_QGC_BATTERY_LABEL, None)
                yield TelemetryRecord("video", time_ms / 1000, {})
            else:
                time_ms = event.start
                pairs = dict(line.split(": ", 1) for line in lines if ": " in line)
            labels_start_ms = None
            for label, value in pairs.items():
                times_s[label].append(time_ms / 1000)
                cells[label].append(value)
    if corrupt_count:
        yield f"corrupt lines were skipped: {corrupt_count}"
    if not any(map(parse_column_label, cells)):
        examples = f", only {', '.join(list(cells)[:6])}" if cells else ""
        raise NotALogError(
            f"it has no label that Finwake knows, such as Depth in English{examples}"
        )
    columns = [LabeledColumn(label, np.asarray(times_s[label]), cells[label]) for label in cells]
    yield from convert_columns(columns, options)
