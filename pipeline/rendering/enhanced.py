"""Saves enhanced copies of images and videos."""

from pathlib import Path

from finwake.pipeline.utils.files import check_overwrite, write_atomically
from finwake.pipeline.utils.progress import create_progress_bar
from finwake.stages.core.errors import FinwakeError
from finwake.stages.enhancement.enhancer import VideoEnhancer
from finwake.stages.video.audio import read_audio_streams
from finwake.stages.video.images import IMAGE_SUFFIXES, find_images, read_image, write_image
from finwake.stages.video.multi_file import Chapter
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.writer import CONTAINER_FORMATS, write_video


class FileEnhancer:
    def __init__(self, panels: bool, restore_color: bool, overwrite: bool) -> None:
        self._panels, self._restore_color, self._overwrite = panels, restore_color, overwrite

    def enhance_path(self, source: Path, output_path: Path) -> str:
        """Enhance an image, a directory of images or a video, and describe the output."""
        if not source.exists():
            raise FinwakeError(f"{source} does not exist")
        if output_path.exists() and output_path.samefile(source):
            raise FinwakeError(f"{output_path} is the original: choose another --out")
        if source.is_dir():
            return self._save_directory(source, output_path)
        is_image = source.suffix.lower() in IMAGE_SUFFIXES
        suffixes = IMAGE_SUFFIXES if is_image else CONTAINER_FORMATS
        if not is_image and output_path.suffix.lower() in IMAGE_SUFFIXES:
            raise FinwakeError(f"{source} is not an image ({', '.join(IMAGE_SUFFIXES)})")
        if output_path.suffix.lower() not in suffixes:
            raise FinwakeError(f"{output_path} must end in one of {', '.join(suffixes)}")
        check_overwrite(output_path, self._overwrite)
        if not is_image:
            return self._save_video(source, output_path)
        self._save_image(source, output_path)
        return f"Image: {output_path}"

    def _save_image(self, source: Path, output_path: Path) -> None:
        enhancer = VideoEnhancer(self._restore_color)
        image = (enhancer.render_panels if self._panels else enhancer.enhance_frame)(
            read_image(source)
        )
        with write_atomically(output_path) as temporary_path:
            write_image(temporary_path, image)

    def _save_directory(self, source: Path, output_path: Path) -> str:
        """A corrupt image is reported after the others are saved."""
        if output_path.exists() and not output_path.is_dir():
            raise FinwakeError(
                f"{output_path} is a file, and --out must be a directory for a directory of images"
            )
        # Inside the source, copies and originals would be indistinguishable on a second run.
        if output_path.resolve().is_relative_to(source.resolve()):
            raise FinwakeError(f"{output_path} is inside {source}: choose a directory outside it")
        output_paths = {
            path: output_path / path.relative_to(source) for path in find_images(source)
        }
        originals = {path.resolve() for path in output_paths}
        for image_output_path in output_paths.values():
            if image_output_path.resolve() in originals:
                raise FinwakeError(f"{image_output_path} is an original: choose another --out")
            check_overwrite(image_output_path, self._overwrite)
        errors = []
        for path, image_output_path in create_progress_bar(
            "Enhancing", output_paths.items(), unit="images"
        ):
            try:
                self._save_image(path, image_output_path)
            except FinwakeError as error:
                errors.append(error)
        if errors:
            summary = f"saved {len(output_paths) - len(errors)} of {len(output_paths)}"
            raise FinwakeError("; ".join([*map(str, errors), summary]))
        return f"Images: {len(output_paths)} in {output_path}"

    def _save_video(self, source: Path, output_path: Path) -> str:
        enhancer = VideoEnhancer(self._restore_color)
        with VideoReader(source) as reader, write_atomically(output_path) as temporary_path:
            decoded_frames = create_progress_bar("Enhancing", reader, reader.estimated_frame_count)
            frames = ((frame.time_s, reader.convert_frame(frame)) for frame in decoded_frames)
            panels = ((time_s, enhancer.render_panels(image, time_s)) for time_s, image in frames)
            output_frames = panels if self._panels else enhancer.enhance_frames(frames)
            write_video(
                temporary_path,
                output_frames,
                reader.fps,
                audio_streams=read_audio_streams([Chapter(source)]),
            )
        warning = f"\n{source} is damaged: {reader.decode_error}" if reader.decode_error else ""
        return f"Video: {output_path}{warning}"
