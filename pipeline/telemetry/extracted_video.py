"""Finds the start time of a video that BlueOS extracted from an MCAP and tagged anew."""

import re
from collections.abc import Sequence
from pathlib import Path

from finwake.stages.video.container import open_video

# BlueOS extracts the topic video/NAME/stream of X.mcap to X/video_NAME_stream.mp4.
_EXTRACTED_NAME = re.compile(r"video_.+_stream(?![a-z])", re.IGNORECASE)
_RECORDER_NAME = re.compile(r"recorder_\d{8}_\d{6}")


def find_source_mcap(video: Path) -> Path | None:
    """Return the MCAP that is named after the video's directory, or after the video."""
    directory = video.absolute().parent
    paths = directory.parent / f"{directory.name}.mcap", video.with_suffix(".mcap")
    return next(filter(Path.is_file, paths), None)


def is_extracted(video: Path) -> bool:
    directory_name = video.absolute().parent.name
    return bool(_EXTRACTED_NAME.search(video.stem) or _RECORDER_NAME.fullmatch(directory_name))


def find_start_in_mcaps(video: Path, logs: Sequence[Path]) -> tuple[float, Path] | None:
    """Return the UTC time of the video's first frame, and the MCAP that holds that frame."""
    source = find_source_mcap(video)
    mcaps = list({log.resolve(): log for log in logs if log.suffix.lower() == ".mcap"}.values())
    if not source and not mcaps:
        return None
    from finwake.pipeline.telemetry.formats.blueos import get_frame_key, index_video_frames

    # The extractor drops the frames before the first keyframe, so the frame is found by content.
    with open_video(video) as container:
        key = get_frame_key(bytes(next(container.demux(video=0), b"")))
    if source:
        frames = index_video_frames(source)
        if key in frames.times_s:
            return frames.times_s[key], source
        for topic, time_s in frames.topic_starts_s.items():
            if topic.replace("/", "_") == video.stem:
                return time_s, source
    matches = [
        (frames.times_s[key], mcap)
        for mcap in mcaps
        if key in (frames := index_video_frames(mcap)).times_s
    ]
    return matches[0] if len({time_s for time_s, _ in matches}) == 1 else None
