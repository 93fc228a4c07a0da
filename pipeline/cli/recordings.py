"""Resolves the inputs and the log options that `track` and `import` share into jobs."""

import inspect
from collections.abc import Sequence
from pathlib import Path

import click

from finwake.pipeline.batch.inputs import find_recordings, is_image_sequence
from finwake.pipeline.batch.job import Job, create_job
from finwake.pipeline.batch.manifest import RecordingOptions, read_manifest
from finwake.pipeline.cli.summary import print_warnings
from finwake.pipeline.telemetry.catalog import LogCatalog
from finwake.pipeline.telemetry.datetimes import parse_datetime
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.pipeline.utils.paths import find_first_dive, is_dive
from finwake.pipeline.utils.time_format import parse_frame_rate
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.workers.commands import ScheduledCommand


class RecordingSelection:
    """The recordings in `inputs`. The keyword arguments are the command-line options."""

    def __init__(
        self,
        inputs: Sequence[Path],
        *,
        out: Path,
        overwrite: bool,
        frame_rate: str | None,
        telemetry: tuple[Path, ...],
        start_time: str | None,
        offset: float | None,
        timezone: str | None,
        log_timezone: str | None,
        units: str | None,
        date_order: str | None,
        site: str | None,
        sheet: Path | None,
        from_s: float | None,
        to_s: float | None,
    ) -> None:
        first = inputs[0]
        self._output_directory, self._overwrite = out, overwrite
        self.is_single_input = len(inputs) == 1 and (
            not first.is_dir() or is_dive(first) or is_image_sequence(first)
        )
        self._check_output_directory(first)
        # Each recording's files, by the name of its dive.
        self.files = (
            {first.stem: [first]}
            if self.is_single_input
            else find_recordings(inputs, print_warnings)
        )
        if len(self.files) > 1 and (start_time or (offset is not None and telemetry)):
            raise click.UsageError(
                "each recording needs its own offset or start: give --recordings"
            )
        alignment = RecordingOptions(
            offset, parse_datetime(start_time, date_order) if start_time else None
        )
        fps = None if frame_rate is None else parse_frame_rate(frame_rate)
        options = RecordingOptions(site=site, from_s=from_s, to_s=to_s, frame_rate=fps)
        self._defaults = options.with_defaults(alignment)
        self._entries, warnings = (
            read_manifest(sheet, self.files, date_order) if sheet else ({}, [])
        )
        print_warnings(warnings)
        self._logs = LogCatalog(
            telemetry, LogParseOptions(units, timezone, date_order, log_timezone)
        )

    def get_dive_directory(self, name: str) -> Path:
        return self._output_directory if self.is_single_input else self._output_directory / name

    def create_job(
        self, name: str, commands: Sequence[ScheduledCommand], config: TrackerConfig
    ) -> Job:
        options = self._entries.get(name, RecordingOptions()).with_defaults(self._defaults)
        files, directory = self.files[name], self.get_dive_directory(name)
        is_only = len(self.files) == 1
        return create_job(
            files, commands, config, directory, self._overwrite, self._logs, options, is_only
        )

    def _check_output_directory(self, video: Path) -> None:
        """Reject nested dives: a report on a dive ignores the dives inside its directory."""
        out = self._output_directory
        if not self.is_single_input and is_dive(out):
            raise FinwakeError(f"{out} is one dive, and cannot hold others: choose another --out")
        if self.is_single_input and not is_dive(out) and find_first_dive(out):
            raise FinwakeError(
                f"{out} holds other dives: give this one its own, as in --out {out / video.stem}"
            )


SELECTION_OPTIONS = inspect.getfullargspec(RecordingSelection.__init__).kwonlyargs
