"""Runs a batch from the command line, and prints each recording's result."""

import os
import shlex
import signal
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from finwake.pipeline.batch.executors import run_locally, run_on_cluster
from finwake.pipeline.batch.job import Job
from finwake.pipeline.batch.replay import JobResult, format_error
from finwake.pipeline.cli.summary import RESUME_HINT, format_short_summary, print_warnings
from finwake.pipeline.utils.progress import create_progress_bar, suspend_progress_bars
from finwake.stages.core.errors import FinwakeError

if TYPE_CHECKING:
    from finwake.pipeline.batch.metrics import BatchMetrics

MAX_LISTED_FAILURES = 10
_ACTION_LABELS = {
    "tracked": "tracked",
    "joined": "joined again",
    "unchanged": "unchanged, so skipped",
}


def run_batch(
    names: list[str],
    create_job: Callable[[str], Job],
    process_count: int | None,
    scheduler: str | None,
    output_directory: Path,
    metrics_path: Path | None,
) -> None:
    """Track the recordings in `names`. Invalid ones are reported before any tracking starts.

    Raises:
        FinwakeError: At least one recording failed; the others were still processed.
    """
    reporter, jobs = _BatchReporter(), []
    for name in create_progress_bar("Checking", names, unit="recordings"):
        try:
            jobs.append(job := create_job(name))
            reporter.names[job.dive_directory] = name
        except Exception as error:  # one invalid file must not stop the batch
            reporter.report_failure(name, format_error(error))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    progress = _BatchProgress(jobs)
    observers: list[_BatchProgress | BatchMetrics] = [progress]
    if metrics_path:
        from finwake.pipeline.batch import metrics  # the Prometheus client is slow to import

        observers.append(
            metrics.BatchMetrics(metrics_path, output_directory, len(jobs), len(reporter.failed))
        )

    def report_progress(job: Job, frame_count: int) -> None:
        for observer in observers:
            observer.update_progress(job, frame_count)

    if scheduler:
        results = run_on_cluster(jobs, scheduler)
    else:
        results = run_locally(jobs, process_count or os.process_cpu_count() or 1, report_progress)
    try:
        with closing(progress), closing(results):
            for job, result in results:
                for observer in observers:
                    observer.complete_job(job, result)
                reporter.complete_job(job, result)
    except KeyboardInterrupt:
        click.echo(f"Stopped. {RESUME_HINT}", err=True)
        raise
    if failed := reporter.failed:
        failure_list = ": " + ", ".join(failed[:MAX_LISTED_FAILURES])
        failure_list += " and more" * (len(failed) > MAX_LISTED_FAILURES)
        details = f"{failure_list}; the same command skips the rest" * (len(failed) < len(names))
        raise FinwakeError(f"{len(failed)} of {len(names)} recordings failed{details}")
    next_step = shlex.join(["finwake", "report", click.format_filename(output_directory)])
    click.echo(f"Dives done: {len(names)}. To count their fish: {next_step}")


class _BatchReporter:
    """Prints each recording's result as it completes."""

    def __init__(self) -> None:
        self.names: dict[Path, str] = {}
        self.failed: list[str] = []
        self._printed_warnings: set[str] = set()  # recordings that share a log share its warnings

    def report_failure(self, name: str, reason: str) -> None:
        self.failed.append(name := click.format_filename(name))
        with suspend_progress_bars():
            print_warnings([f"{name}: FAILED: {reason}"])

    def complete_job(self, job: Job, result: JobResult) -> None:
        name = self.names[job.dive_directory]
        if result.action is None:
            self.report_failure(name, result.error_message)
            return
        try:
            summary = format_short_summary(job.dive_directory)
        except (FinwakeError, OSError) as error:
            self.report_failure(name, format_error(error))
            return
        with suspend_progress_bars():
            click.echo(f"{click.format_filename(name)}: {_ACTION_LABELS[result.action]}. {summary}")
            if result.action != "unchanged":
                print_warnings(
                    warning for warning in job.warnings if warning not in self._printed_warnings
                )
                self._printed_warnings.update(job.warnings)


class _BatchProgress:
    """Counts frames, so that progress and time estimates update within a long recording."""

    def __init__(self, jobs: list[Job]) -> None:
        self._frame_counts = dict.fromkeys((job.dive_directory for job in jobs), 0)
        total = sum(job.estimated_frame_count or 0 for job in jobs)
        self._bar = create_progress_bar("Tracking", total=total)
        self.close = self._bar.close

    def update_progress(self, job: Job, frame_count: int) -> None:
        self._bar.update(frame_count - self._frame_counts[job.dive_directory])
        self._frame_counts[job.dive_directory] = frame_count

    def complete_job(self, job: Job, result: JobResult) -> None:
        self.update_progress(job, job.estimated_frame_count or 0)
