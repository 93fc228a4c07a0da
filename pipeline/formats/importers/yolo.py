"""Reads a directory of YOLO label files, each of which is one frame."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import yaml

from finwake.pipeline.formats.importers.annotations import (
    MAX_FILE_BYTES,
    Annotation,
    AnnotationSet,
    parse_frame_names,
)
from finwake.pipeline.utils.csv_reader import iter_lines, read_text
from finwake.stages.core.errors import FinwakeError

FORMAT_NAME = "YOLO labels"
CLASS_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "labels.txt")
MAX_CLASS_FILE_BYTES = 1_000_000
MAX_FRACTION = 1.5  # a box may extend past the image, but a larger value is in pixels


def is_yolo_label_file(path: Path) -> bool:
    """Return whether the first row is a class id, followed by four fractions."""
    try:
        values = _parse_line(next(filter(str.strip, iter_lines(path, MAX_FILE_BYTES)), ""))
    except ValueError, FinwakeError:
        return False
    return len(values) >= 5 and all(abs(value) <= MAX_FRACTION for value in values[1:5])


def read_yolo(paths: Sequence[Path], directory: Path) -> AnnotationSet:
    """Read the label files `paths`. Class names are found in or just above `directory`."""
    rows = [
        (path, line_number, line)
        for path in paths
        for line_number, line in enumerate(iter_lines(path, MAX_FILE_BYTES), 1)
        if line.strip()
    ]
    class_names, positions = _find_class_names(directory), parse_frame_names(p.stem for p in paths)
    # A sixth value is a score (save_conf) or a track id, which is an integer in every row.
    has_ids = all(cells[5].isdecimal() for *_, line in rows if len(cells := line.split()) == 6)
    result = AnnotationSet(FORMAT_NAME, [], is_normalized=True)
    result.video_names = sorted({video_name for video_name, _ in positions.values()})
    for path, line_number, line in rows:
        try:
            class_id, x, y, width, height, *suffix = _parse_line(line)
            if len(suffix) > 2 or max(x, y, width, height) > MAX_FRACTION or class_id % 1:
                raise ValueError("expected class, x, y, w and h in fractions, then score and id")
            if class_names and class_id not in class_names:
                raise ValueError(f"its class is {class_id:g}, which has no name")
            track_id = int(suffix.pop()) if len(suffix) == 2 or (suffix and has_ids) else None
            video_name, frame = positions.get(path.stem, ("", 0))
            annotation = Annotation(
                frame=frame,
                image_name=path.stem,
                has_frame=path.stem in positions,
                video_name=video_name,
                box=(x - width / 2, y - height / 2, width, height),
                track_id=track_id,
                species=class_names.get(int(class_id), f"class {class_id:g}"),
                score=suffix[0] if suffix else 1.0,
            )
        except (ValueError, OverflowError) as error:
            message = f"line {line_number} of {path.name} is not a YOLO box: {error}"
            raise FinwakeError(message) from error
        result.annotations.append(annotation)
    return result


def read_class_list(path: Path) -> list[str]:
    """Return the lines of a file that has one class name in each."""
    return [line.strip() for line in iter_lines(path, MAX_CLASS_FILE_BYTES) if line.strip()]


def _parse_line(line: str) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in line.split()]


def _find_class_names(directory: Path) -> dict[int, str]:
    directory = directory.absolute()
    # Ultralytics puts data.yaml two levels above labels/train.
    paths = (
        parent / name for parent in (directory, *directory.parents[:2]) for name in CLASS_FILES
    )
    if not (path := next(filter(Path.is_file, paths), None)):
        return {}
    if path.suffix not in (".yaml", ".yml"):
        return dict(enumerate(read_class_list(path)))
    try:
        # The base loader keeps every scalar as text, including a class named "no" or "1".
        document = yaml.load(read_text(path, MAX_CLASS_FILE_BYTES), yaml.BaseLoader)
        names = msgspec.convert(document["names"], list[str] | dict[int, str], strict=False)
    except (yaml.YAMLError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise FinwakeError(f"{path} has no valid list of class names under `names`") from error
    return dict(enumerate(names)) if isinstance(names, list) else names
