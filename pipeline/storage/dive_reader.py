"""Reads a dive with its corrections and telemetry logs applied."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from finwake.pipeline.storage.corrections import (
    CORRECTIONS_FILE,
    Correction,
    CorrectionError,
    FrameRangeLabel,
    SetSchoolCount,
    SignOffMaxN,
    TrackEdit,
    format_correction,
    read_corrections,
)
from finwake.pipeline.storage.database import (
    LAST_FRAME,
    LIVE_DATABASE_FILE,
    DiveDatabase,
    FrameRecord,
)
from finwake.pipeline.storage.editing import CorrectionApplier
from finwake.pipeline.storage.metadata import (
    SURVEY_METADATA_FILE,
    TELEMETRY_FILE,
    DiveMetadata,
    read_survey_metadata,
    read_telemetry,
)
from finwake.pipeline.storage.species import compute_species_key
from finwake.pipeline.telemetry.datetimes import format_time
from finwake.pipeline.telemetry.types import sample_telemetry
from finwake.pipeline.utils.paths import DATABASE_FILE
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array

CHUNK_FRAMES = 1024  # frames per telemetry batch; a larger batch is faster, and uses more memory


class CorrectedDive(DiveDatabase):
    """A read-only database whose queries return corrected rows."""

    def __init__(
        self,
        directory: Path,
        check_integrity: bool = True,
        corrections: list[Correction] | None = None,
    ) -> None:
        """`corrections` replaces the stored ones, in memory only."""
        super().__init__(directory, check_integrity=check_integrity)
        self._applier: CorrectionApplier | None = None
        self.range_labels: list[FrameRangeLabel] = []
        self.sign_offs: list[SignOffMaxN] = []
        self._school_counts: dict[tuple[int, str], SetSchoolCount] = {}
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._metadata = super().get_metadata()
            self.survey_metadata = read_survey_metadata(
                directory, self._metadata.source.fingerprint
            )
            self.telemetry_series = read_telemetry(directory, self.survey_metadata)
            self.corrections = read_corrections(directory) if corrections is None else corrections
            # For each correction, the tracks that it changed; None if it does not apply.
            self.edited_track_ids: list[list[int] | None] = []
            self.unmatched_corrections: list[Correction] = []
            for correction in self.corrections:
                try:
                    self.edited_track_ids.append(self.apply_correction(correction))
                except CorrectionError:
                    self.edited_track_ids.append(None)
                    self.unmatched_corrections.append(correction)
            on_failure.pop_all()

    def apply_correction(self, correction: Correction) -> list[int]:
        """Apply one more correction in memory, and return the ids of the tracks that it changed.

        Raises `CorrectionError`, and changes nothing, if it does not apply.
        """
        if correction.video_fingerprint not in ("", self._metadata.source.fingerprint):
            raise CorrectionError("the correction was made on another video")
        match correction:
            case FrameRangeLabel(role=role, input_hash=input_hash):
                if role == "reviewed" and input_hash != self._metadata.input_hash:
                    raise CorrectionError("the frames were reviewed with other tracker output")
                self.range_labels.append(correction)
            case SetSchoolCount(frame=frame, species=species):
                self._school_counts[frame, compute_species_key(species)] = correction
            case SignOffMaxN():
                self.sign_offs.append(correction)
            case _:
                return self._edit_tracks(correction)
        return []

    def get_school_counts(self) -> list[SetSchoolCount]:
        """Return the latest nonzero count for each frame and species."""
        return [school for school in self._school_counts.values() if school.count]

    def _edit_tracks(self, correction: TrackEdit) -> list[int]:
        self._applier = self._applier or CorrectionApplier(self._db)
        recounted_frames = self._applier.apply_correction(correction)
        if recounted_frames and correction.rules_version > 1:
            self.range_labels = [
                remainder
                for label in self.range_labels
                for remainder in self._remove_reviewed_frames(label, recounted_frames)
            ]
        return self._applier.edited_track_ids

    def _remove_reviewed_frames(
        self, label: FrameRangeLabel, frames: list[int]
    ) -> list[FrameRangeLabel]:
        """Return the parts of a reviewed `label` that lie outside the sorted `frames`."""
        removed = frames[
            bisect_left(frames, label.first_frame) : bisect_right(frames, label.last_frame)
        ]
        if label.role != "reviewed" or not removed:
            return [label]
        # A gap between two removed frames may hold only frames that a live run dropped.
        query = "SELECT 1 FROM frames WHERE frame > ? AND frame < ? LIMIT 1"
        return [
            replace(label, first_frame=start + 1, last_frame=end - 1)
            for start, end in pairwise([label.first_frame - 1, *removed, label.last_frame + 1])
            if end - start > 1 and self.execute_query(query, start, end).fetchall()
        ]

    def get_metadata(self) -> DiveMetadata:
        alignment = self.survey_metadata.alignment
        if alignment and alignment.start_utc_s is not None:
            return replace(self._metadata, start_utc_s=alignment.start_utc_s)
        return self._metadata

    def iter_frames(
        self, first_frame: int = 0, last_frame: int = LAST_FRAME
    ) -> Iterator[FrameRecord]:
        rows = super().iter_frames(first_frame, last_frame)
        while chunk := list(islice(rows, CHUNK_FRAMES)):
            times_s = np.array([frame.time_s for frame in chunk])
            for name, values in sample_telemetry(self.telemetry_series, times_s).items():
                for frame, value in zip(chunk, values.tolist(), strict=True):
                    if not math.isnan(value):
                        frame.telemetry[name] = value
            yield from chunk

    def get_counted_range(self) -> tuple[int, int]:
        """Return the first and last counted frame, as set in review or else by `track`."""
        for label in reversed(self.range_labels):
            if label.role == "counted":
                return label.first_frame, label.last_frame
        return self._get_requested_range()

    def _get_requested_range(self) -> tuple[int, int]:
        """Return the first and last frame of the interval that was given to `track`."""
        from_s, to_s = self.survey_metadata.from_s or 0, self.survey_metadata.to_s or math.inf
        query = (
            "SELECT frame FROM frames WHERE time_s >= ? AND time_s < ? ORDER BY frame {} LIMIT 1"
        )
        first_frame, last_frame = (
            self.execute_query(query.format(direction), from_s, to_s).fetchone()
            for direction in ("", "DESC")
        )
        return (first_frame[0], last_frame[0]) if first_frame else (0, -1)

    def get_label_mask(self, role: str, frames: Array) -> Array:
        """Return which of the sorted `frames` have a range label with `role`."""
        mask = np.zeros(len(frames), bool)
        for label in self.range_labels:
            if label.role == role:
                start, stop = np.searchsorted(frames, [label.first_frame, label.last_frame + 1])
                mask[start:stop] = True
        return mask

    def count_track_edits(self) -> int:
        """Return the number of applied corrections that change tracks."""
        return sum(map(bool, self.edited_track_ids))

    def get_warnings(self) -> list[str]:
        """Return messages about incomplete data and unapplied corrections."""
        metadata = self._metadata
        warnings = [
            f"This correction no longer attaches: {format_correction(correction)}"
            for correction in self.unmatched_corrections
        ]
        has_interval = self.survey_metadata.from_s or self.survey_metadata.to_s
        if has_interval and (frames := self.get_counted_range()) != self._get_requested_range():
            warnings.append(
                f"Frames {frames[0]} to {frames[1]} are counted, as set in review, in place of the"
                " --from and --to of track. Remove that correction in review to use them."
            )
        if metadata.decode_error:
            warnings.append(
                f"The video is damaged or cut short ({metadata.decode_error}); all that decodes"
                " was kept."
            )
        if track_ids := sorted(self.get_uncounted_track_ids()):
            warnings.append(
                "The detector does not classify these tracks as fish, so they are not counted"
                f" until they are named in review: {', '.join(map(str, track_ids))}."
            )
        if metadata.outcome != "complete":
            warnings.append("Stopped before the end of the video; the dive holds what was done.")
        return warnings

    def check_output_path(self, path: Path, videos: Iterable[Path] = ()) -> None:
        """Raise `FinwakeError` if `path` is one of the dive's own files or videos."""
        names = (
            DATABASE_FILE,
            LIVE_DATABASE_FILE,
            SURVEY_METADATA_FILE,
            TELEMETRY_FILE,
            CORRECTIONS_FILE,
        )
        videos = [Path(source.path) for source in self._metadata.sources] + list(videos)
        input_paths = {
            "video": [*videos, *(self.directory / video.name for video in videos)],
            "file": [self.directory / name for name in names],
        }
        for kind, paths in input_paths.items():
            if path.exists() and any(other.exists() and other.samefile(path) for other in paths):
                raise FinwakeError(f"{path} is the dive's own {kind}: choose another --out")

    def format_telemetry_summary(self) -> str:
        """Describe the source of the dive's times and telemetry, and their coverage."""
        frame_count = covered_count = 0
        rows = self.execute_query("SELECT time_s, telemetry NOT NULL FROM frames")
        while chunk := rows.fetchmany(16 * CHUNK_FRAMES):
            times_s, has_live_values = np.array(chunk).T
            validity_masks = [
                ~np.isnan(values)
                for values in sample_telemetry(self.telemetry_series, times_s).values()
            ]
            frame_count += len(chunk)
            covered_count += int(np.any([has_live_values, *validity_masks], 0).sum())
        coverage = (
            f"{math.floor(100 * covered_count / max(frame_count, 1))}% of frames are covered."
        )
        alignment = self.survey_metadata.alignment
        if alignment and alignment.logs:
            logs, start_s = ", ".join(alignment.logs), alignment.start_utc_s
            start = (
                "" if start_s is None else f" (the video begins at {format_time('utc', start_s)})"
            )
            return f"Telemetry: {logs}, aligned by {alignment.method}{start}; {coverage}"
        if covered_count:
            return f"Telemetry: as it came live; {coverage}"
        return f"No telemetry; UTC is from {alignment.method}." if alignment else ""

    def has_telemetry(self) -> bool:
        return bool(self.telemetry_series) or super().has_telemetry()

    def get_telemetry(self, frames: Array, times_s: Array) -> dict[str, Array]:
        """Return the telemetry columns, in which a log's value has priority over a live one."""
        columns = super().get_telemetry(frames, times_s)
        for name, log_values in sample_telemetry(self.telemetry_series, times_s).items():
            columns[name] = np.where(np.isnan(log_values), columns.get(name, np.nan), log_values)
        return columns
