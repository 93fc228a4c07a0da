"""Run metadata and survey metadata of a dive."""

import hashlib
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from finwake.pipeline.storage.sampling import SampleAttributes, Transect
from finwake.pipeline.telemetry.types import TELEMETRY_FIELDS, Alignment, TelemetrySeries
from finwake.pipeline.utils.files import read_json, write_atomically
from finwake.pipeline.utils.value_ranges import FrameRate, Seconds, SizePx, UnixTime
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Array
from finwake.stages.video.images import list_images

SURVEY_METADATA_FILE = "context.json"
TELEMETRY_FILE = "readings.npz"
SAMPLE_BYTES = 1 << 20  # hashed at each end of a video


class VideoFileInfo(Struct, frozen=True, kw_only=True):
    path: str
    fingerprint: str
    width: SizePx
    height: SizePx
    start_s: Seconds = 0.0  # where a chapter begins in its recording
    frame_rate: FrameRate | None = None  # replaces the file's timestamps
    timestamp_rule: int = 1  # the version of the rule that gave the frames their times


class DiveMetadata(Struct, frozen=True, kw_only=True):
    """A run's inputs, settings and outcome. The serialized field names are stored."""

    finwake_version: str
    config: TrackerConfig = msgspec.field(name="settings")
    source: VideoFileInfo
    chapters: list[VideoFileInfo] = []  # the files that follow `source` in the same recording
    # a digest of every input that determines the rows, so that a repeated run can be skipped
    input_hash: str = msgspec.field(default="", name="recipe")
    outcome: Literal["unfinished", "stopped", "complete"] = "unfinished"
    resumed_from: int = 0  # the frame at which the latest run resumed
    decode_error: str = msgspec.field(default="", name="damage")
    start_utc_s: UnixTime | None = None  # when `time_s` was 0, in seconds since 1970
    imported_format: str = ""  # of the annotations, if the rows were imported and not tracked

    @property
    def sources(self) -> list[VideoFileInfo]:
        return [self.source, *self.chapters]

    @property
    def was_live(self) -> bool:
        return not self.config.deterministic


def compute_fingerprint(video: Path) -> str:
    """Identify a file in constant time, by its size and a hash of both its ends."""
    if video.is_dir():
        return _compute_sequence_fingerprint(video)
    size = video.stat().st_size
    with video.open("rb") as file:
        digest = hashlib.sha256(file.read(SAMPLE_BYTES))
        file.seek(max(size - SAMPLE_BYTES, 0))
        digest.update(file.read(SAMPLE_BYTES))
    return f"{size}:{digest.hexdigest()}"


def _compute_sequence_fingerprint(directory: Path) -> str:
    """Hash every image's name and size, and the content of the first and last."""
    paths = list_images(directory)
    entries = [(path.name, path.stat().st_size) for path in paths]
    contents = [compute_fingerprint(path) for path in paths[:1] + paths[-1:]]
    return f"{len(paths)}:{hashlib.sha256(ascii((entries, contents)).encode()).hexdigest()}"


class SurveyMetadata(Struct, frozen=True, kw_only=True):
    """The site, counted interval and log alignment, in a file that tracking again keeps."""

    # of the recording that this describes
    video_fingerprint: str = msgspec.field(name="video")
    site: str = ""
    from_s: float | None = None
    to_s: float | None = None
    alignment: Alignment | None = None
    attributes: SampleAttributes = SampleAttributes()
    transects: list[Transect] = []


def read_survey_metadata(directory: Path, video_fingerprint: str) -> SurveyMetadata:
    """Return the stored metadata, or defaults if it is absent or describes another video."""
    metadata = read_json(directory / SURVEY_METADATA_FILE, SurveyMetadata)
    if metadata is None or metadata.video_fingerprint not in ("", video_fingerprint):
        return SurveyMetadata(video_fingerprint=video_fingerprint)
    return replace(metadata, video_fingerprint=video_fingerprint)


def write_survey_metadata(
    directory: Path, metadata: SurveyMetadata, telemetry: list[TelemetrySeries] | None = None
) -> None:
    """Write `metadata`, and replace the stored telemetry only if `telemetry` is given."""
    if telemetry:
        arrays = {
            f"{index} {series.field_name} {series.max_gap_s!r}": np.stack(
                [series.times_s, series.values]
            )
            for index, series in enumerate(telemetry)
        }
        with write_atomically(directory / TELEMETRY_FILE) as temporary_path:
            np.savez(temporary_path, allow_pickle=False, **arrays)
    with write_atomically(directory / SURVEY_METADATA_FILE) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(metadata)))


def read_telemetry(directory: Path, metadata: SurveyMetadata) -> list[TelemetrySeries]:
    """Return the logs' series. Raise `FinwakeError` if their file is missing or corrupt."""
    if not (metadata.alignment and metadata.alignment.logs):
        return []
    path = directory / TELEMETRY_FILE
    try:
        if not path.is_file():  # reading a named pipe would block
            raise FileNotFoundError(path)
        with path.open("rb") as file, np.load(file) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > path.stat().st_size:
                raise ValueError("arrays are stored uncompressed, so they cannot exceed the file")
            return [_parse_series(name, array) for name, array in arrays.items()]
    except Exception as error:  # zipfile and NumPy have no one kind of error for bad bytes
        raise FinwakeError(
            f"{path} is missing or damaged: run track with the logs again"
        ) from error


def _parse_series(name: str, array: Array) -> TelemetrySeries:
    (_, field_name, max_gap_s), (times_s, values) = name.split(), array.astype(float)
    if field_name not in TELEMETRY_FIELDS or array.ndim != 2 or not np.isfinite(array).all():
        raise ValueError(name)
    return TelemetrySeries(field_name, times_s, values, float(max_gap_s))
