"""Finds the recordings among files and directories, and joins the chapters of each."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from finwake.pipeline.telemetry.video_start import (
    GOPRO_NAME_PATTERN,
    parse_filename_time,
    read_video_start_time,
)
from finwake.pipeline.utils.paths import is_dive, iter_input_files
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.images import is_image, list_images
from finwake.stages.video.multi_file import Chapter, compute_duration_s
from finwake.stages.video.reader import VideoReader

VIDEO_SUFFIXES = ".mp4 .m4v .mov .mkv .webm .avi .mts .m2ts .ts .mpg .mpeg .wmv .mxf .flv .ogv .dv"
PROXY_SUFFIXES = (".lrv", ".lrf")  # GoPro's and DJI's, low-resolution copies
LOG_SUFFIXES = (".csv", ".tsv", ".tlog", ".nmea", ".ass", ".srt")
MAX_NAMED_IMAGES = 3  # per directory
MAX_TIMED_GAP_S = 1.5  # from a file's end to the next one's name, which has whole seconds
MAX_PART_GAP_S = 10.0  # between numbered parts; less splits those with imprecise tags
_PART_PATTERN = re.compile(r"(.*?)[ _.-]*(?<![a-z])(?:part|chapter)[ _.-]*(\d{1,4})", re.IGNORECASE)


def is_image_sequence(path: Path) -> bool:
    """Return whether `path` is a directory whose only recording is its own images."""
    if not path.is_dir() or is_dive(path) or not list_images(path):
        return False
    return _scan_directory(path)[0] == [path]


def find_recordings(
    inputs: Sequence[Path], report_skipped: Callable[[list[str]], None] = lambda _: None
) -> dict[str, list[Path]]:
    """Return each recording's files by dive name. An input that is a dive is not searched."""
    files: dict[Path, Path] = {}
    for path in (Path(os.path.abspath(value)) for value in inputs):  # noqa: PTH100
        video_paths = [path]
        if path.is_dir() and not is_dive(path):
            video_paths, skipped_paths = _scan_directory(path)
            report_skipped(_describe_skipped(skipped_paths, path))
            if not video_paths:
                raise FinwakeError(f"{path} holds no video or image sequence")
        for video_path in video_paths:
            files.setdefault(video_path.resolve(), video_path)
    directories = [
        path if path.is_dir() and path.resolve() not in files else path.parent for path in inputs
    ]
    root = Path(os.path.commonpath([os.path.abspath(path) for path in directories]))  # noqa: PTH100
    recordings: list[list[Path]] = []
    for path in sorted(files.values(), key=_get_series_position):
        if recordings and _is_next_chapter(recordings[-1][-1], path):
            recordings[-1].append(path)
        else:
            recordings.append([path])
    names = [paths[0].relative_to(root) for paths in recordings]
    stems = Counter(str(name.with_suffix("")).lower() for name in names)
    return {
        str(name if stems[str(name.with_suffix("")).lower()] > 1 else name.with_suffix("")): paths
        for name, paths in zip(names, recordings, strict=True)
    }


def find_next_chapter(video: Path) -> Path | None:
    """Return the sibling file that continues `video`, if there is one."""
    series, position = _get_series_position(video)
    siblings = sorted(video.parent.iterdir(), key=_get_series_position)
    next_path = next(
        (path for path in siblings if _get_series_position(path) > (series, position)), None
    )
    return next_path if next_path and _is_next_chapter(video, next_path) else None


def _scan_directory(directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the videos and the skipped files. Images count only where there is no video."""
    paths = list(iter_input_files(directory))
    if videos := set(filter(_is_video, paths)):
        return sorted(videos), [path for path in paths if path not in videos]
    image_counts = Counter(path.parent for path in paths if is_image(path))
    sequences = [parent for parent, count in image_counts.items() if count > 1]
    return sequences, [
        path for path in paths if not is_image(path) or image_counts[path.parent] < 2
    ]


def _is_video(path: Path) -> bool:
    """A known suffix is always accepted, so that a corrupt file is reported as a failure."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES.split():
        return True
    if suffix in PROXY_SUFFIXES or is_image(path):
        return False
    with suppress(FinwakeError, OSError), VideoReader(path) as reader:
        return next(islice(reader, 1, None), None) is not None  # one frame is a still image
    return False


def _describe_skipped(paths: list[Path], root: Path) -> list[str]:
    """Name each file, or its directory for many images. Logs are reported where they are read."""
    image_counts = Counter(path.parent for path in paths if is_image(path))
    names: dict[str, dict[str, None]] = {}
    for path in paths:
        name, reason = str(path.relative_to(root)), "not a video that FFmpeg decodes"
        if path.suffix.lower() in LOG_SUFFIXES:
            continue
        if path.suffix.lower() in PROXY_SUFFIXES:
            reason = "a camera's low-resolution copy"
        elif is_image(path):
            reason = "images, which are tracked only from a directory with no video"
            if (count := image_counts[path.parent]) > MAX_NAMED_IMAGES:
                name = f"{count} in {path.parent.relative_to(root.parent)}"
        names.setdefault(reason, {})[name] = None
    return [f"Skipped ({reason}): {', '.join(group)}" for reason, group in names.items()]


def _get_series_position(path: Path) -> tuple[tuple[str, ...], float]:
    """Return the series that the file name indicates, and the file's position in it."""
    prefix = str(path.parent), path.suffix.lower()
    # the chapter comes before the recording's number
    if match := GOPRO_NAME_PATTERN.fullmatch(path.stem):
        prefix_letter = (match[1] or "P").upper()
        return (*prefix, "gopro", prefix_letter, match[3] or match[4]), int(match[2] or 0)
    if match := _PART_PATTERN.fullmatch(path.stem):
        return (*prefix, "parts", match[1]), int(match[2])
    if parsed := parse_filename_time(path):
        return (*prefix, "timed", parsed[1]), parsed[0].timestamp()
    return (*prefix, "single", path.stem), 0


def _is_next_chapter(previous_path: Path, path: Path) -> bool:
    (series, position), (next_series, next_position) = (
        _get_series_position(previous_path),
        _get_series_position(path),
    )
    if series != next_series or next_position == position or path.is_dir():
        return False
    if series[2] == "timed":
        with suppress(FinwakeError, OSError):  # reported when its job is created
            return (
                abs(position + compute_duration_s([Chapter(previous_path)]) - next_position)
                <= MAX_TIMED_GAP_S
            )
        return False
    return next_position == position + 1 and (
        series[2] == "gopro" or not _has_recording_gap(previous_path, path)
    )


def _has_recording_gap(previous_path: Path, path: Path) -> bool:
    """Return whether the tags show a pause, across which a join would misalign the log."""
    with suppress(FinwakeError, OSError):
        if (first := read_video_start_time(previous_path, None)) and (
            second := read_video_start_time(path, None)
        ):
            return (
                second.time_s - first.time_s - compute_duration_s([Chapter(previous_path)])
                > MAX_PART_GAP_S
            )
    return False
