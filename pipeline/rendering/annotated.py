"""Draws a dive's tracks and telemetry on its video."""

from collections.abc import Iterator
from pathlib import Path

from finwake.pipeline.storage.database import DiveDatabase, FrameRecord
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.tracks_csv import format_iso_utc
from finwake.pipeline.storage.tracks_recovery import recover_tracks_csv
from finwake.pipeline.storage.video_lookup import find_chapters, iter_dive_images, open_dive_video
from finwake.pipeline.utils.files import check_overwrite, write_atomically
from finwake.pipeline.utils.progress import create_progress_bar
from finwake.stages.annotators import TrackAnnotator, draw_caption
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.types import Image
from finwake.stages.video.audio import read_audio_streams
from finwake.stages.video.multi_file import MultiFileVideoReader
from finwake.stages.video.writer import CONTAINER_FORMATS, write_video

ANNOTATED_FILE = "annotated.mp4"
CAPTIONS = {
    "depth_m": "depth {:.1f} m",
    "water_temp_c": "water {:.1f} °C",
    "heading_deg": "heading {:03.0f}°",
    "altitude_m": "altitude {:.1f} m",
    "latitude_deg": "lat {:.5f}",
    "longitude_deg": "lon {:.5f}",
    "speed_m_s": "speed {:.2f} m/s",
    "current_m_s": "current {:.2f} m/s",
    "lights": "lights {:.0%}",
}


def render_dive(
    dive_directory: Path, output_path: Path, overwrite: bool, video_path: Path | None = None
) -> None:
    """Write the annotated video. Raise `FinwakeError` for a missing video or invalid output."""
    with CorrectedDive(dive_directory) as dive:
        recover_tracks_csv(dive)
        chapters = find_chapters(dive, video_path)
        if output_path.suffix.lower() not in CONTAINER_FORMATS:
            raise FinwakeError(f"{output_path} must end in one of {', '.join(CONTAINER_FORMATS)}")
        dive.check_output_path(output_path, (chapter.path for chapter in chapters))
        check_overwrite(output_path, overwrite)
        if not (frame_count := dive.count_frames()):
            raise FinwakeError(f"{dive_directory} has no frames to draw")
        fps = dive.compute_fps()
        with (
            open_dive_video(dive, video_path) as reader,
            write_atomically(output_path) as temporary_path,
        ):
            frames = create_progress_bar(
                "Rendering", _iter_annotated_frames(dive, reader), frame_count
            )
            write_video(temporary_path, frames, fps, audio_streams=read_audio_streams(chapters))


def format_caption(frame: FrameRecord, start_utc_s: float | None) -> list[str]:
    """Return the frame's UTC time and telemetry as text fields."""
    time_fields = (
        [] if start_utc_s is None else [format_iso_utc(start_utc_s + frame.time_s)[:19] + "Z"]
    )
    telemetry = frame.telemetry
    return time_fields + [
        template.format(telemetry[name]) for name, template in CAPTIONS.items() if name in telemetry
    ]


def _iter_annotated_frames(
    dive: DiveDatabase, reader: MultiFileVideoReader
) -> Iterator[tuple[float, Image]]:
    annotator, start_utc_s = TrackAnnotator(), dive.get_metadata().start_utc_s
    for frame, records, image in iter_dive_images(dive, reader):
        annotator.draw_tracks(image, records, frame.camera_motion)
        draw_caption(image, format_caption(frame, start_utc_s))
        yield frame.time_s, image
