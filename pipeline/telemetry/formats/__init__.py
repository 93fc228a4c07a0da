"""One module per log format, each with `read_records(path, options) -> TelemetryRecords`."""
