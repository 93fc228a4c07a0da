"""Rewrites `tracks.csv` after each correction, in a thread, since a long dive takes seconds."""

import sqlite3
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from finwake.pipeline.storage.corrections import Correction, write_corrections
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE, write_tracks_csv
from finwake.stages.core.errors import FinwakeError

PENDING_FILE = ".pending-tracks.csv"


class TracksWriter:
    """Keeps `tracks.csv` either absent or consistent with `corrections.json`, at every instant."""

    def __init__(self, dive_directory: Path) -> None:
        self._directory = dive_directory
        self._executor = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._revision = 0
        # Its result is the latest write's error message, or "" on success.
        self.latest_write: Future[str] = self._executor.submit(str)

    def save_corrections(self, corrections: list[Correction]) -> None:
        with self._lock:
            try:
                write_corrections(self._directory, corrections)
            except OSError as error:
                reason = f"{error.strerror}: {error.filename}"
                raise FinwakeError(f"the change was not saved ({reason})") from error
            self.schedule_write()

    def schedule_write(self) -> None:
        self._revision += 1
        self.latest_write = self._executor.submit(self._write_revision, self._revision)

    def close(self) -> None:
        """Wait for the latest write, and retry it once if it failed."""
        self._executor.shutdown()
        if self.latest_write.result() and (error_message := self._write_revision(self._revision)):
            raise FinwakeError(error_message)

    def _write_revision(self, revision: int) -> str:
        if revision != self._revision:
            return ""
        pending_path = self._directory / PENDING_FILE
        try:
            with CorrectedDive(self._directory) as dive:
                write_tracks_csv(pending_path, dive)
            with self._lock:
                if revision == self._revision:  # otherwise a later write is queued
                    pending_path.replace(self._directory / TRACKS_FILE)
        except (OSError, sqlite3.Error, FinwakeError) as error:
            return (
                f"{TRACKS_FILE} could not be written ({getattr(error, 'strerror', error)}). The"
                " corrections are stored; finwake review or finwake report writes it again."
            )
        return ""
