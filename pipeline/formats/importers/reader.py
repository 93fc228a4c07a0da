"""Detects the format of annotations from their content, and reads them."""

from pathlib import Path
from xml.etree.ElementTree import ParseError

import msgspec

from finwake.pipeline.formats.classes import UNNAMED_CLASS, get_mot_labels_path
from finwake.pipeline.formats.exporters.registry import VIAME_METADATA_FILE
from finwake.pipeline.formats.importers import (
    biigle,
    coco,
    cvat,
    dive_json,
    eventmeasure,
    mot,
    viame,
    yolo,
)
from finwake.pipeline.formats.importers.annotations import MAX_FILE_BYTES, AnnotationSet
from finwake.pipeline.formats.importers.table import DetectionTable
from finwake.pipeline.storage.corrections import CORRECTIONS_FILE
from finwake.pipeline.storage.metadata import SURVEY_METADATA_FILE
from finwake.pipeline.storage.species import SpeciesNameNormalizer
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE
from finwake.pipeline.utils.csv_writer import unescape_formula
from finwake.pipeline.utils.paths import is_dive
from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.filesystem import iter_files, read_limited_bytes

ANNOTATION_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".xml")
_COMPANION_FILES = {*yolo.CLASS_FILES, VIAME_METADATA_FILE}
_DIVE_FILES = (TRACKS_FILE, SURVEY_METADATA_FILE, CORRECTIONS_FILE)
FORMAT_NAMES = [
    module.FORMAT_NAME for module in (viame, dive_json, mot, cvat, biigle, coco, eventmeasure)
]


class UnknownFormatError(FinwakeError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is in no known annotation format. The formats are {', '.join(FORMAT_NAMES)}"
            " and a directory of YOLO labels; extract a zip file first"
        )


def read_annotation_file(path: Path, sample_fps: float | None = None) -> AnnotationSet:
    """Read one file.

    Args:
        path: The file.
        sample_fps: The rate of its frame numbers, which replaces any that it states.

    Raises:
        FinwakeError: The format is unknown (`UnknownFormatError`), or the content is invalid.
    """
    content = read_limited_bytes(path, MAX_FILE_BYTES)
    try:
        result = _parse_content(content, path, sample_fps)
    except UnicodeDecodeError as error:
        if path.suffix.lower() not in ANNOTATION_SUFFIXES:
            raise UnknownFormatError(path) from error
        raise FinwakeError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    except KeyError as error:
        raise FinwakeError(f"{path}: an element lacks the attribute {error}") from error
    except (FinwakeError, ValueError, ParseError, RecursionError) as error:
        raise FinwakeError(f"{path}: {error}") from error
    if result is None:
        raise UnknownFormatError(path)
    return _normalize_set(result, sample_fps)


def read_annotations(
    source: Path, sample_fps: float | None = None
) -> tuple[dict[Path, AnnotationSet], list[FinwakeError]]:
    """Read a file, or every annotation file under a directory. See `read_annotation_file`.

    Returns:
        The annotations by path, and the errors of a directory's unreadable files.
    """
    if not source.is_dir():
        if source.is_file() and yolo.is_yolo_label_file(source):
            raise FinwakeError(f"{source} has the YOLO labels of one frame: pass its directory")
        return {source: read_annotation_file(source, sample_fps)}, []
    paths = [
        path
        for path in sorted(iter_files(source))
        if path.suffix.lower() in ANNOTATION_SUFFIXES
        and path.name not in _COMPANION_FILES
        and not (path.name in _DIVE_FILES and is_dive(path.parent))
    ]
    sets, errors = {}, []
    text_paths = [path for path in paths if path.suffix.lower() == ".txt"]
    label_directories = {path.parent for path in text_paths if yolo.is_yolo_label_file(path)}
    for directory in sorted(label_directories):
        label_paths = [path for path in text_paths if path.parent == directory]
        sets[directory] = _normalize_set(yolo.read_yolo(label_paths, directory), sample_fps)
    for path in paths:
        if path.parent not in label_directories:
            try:
                sets[path] = read_annotation_file(path, sample_fps)
            except FinwakeError as error:
                errors.append(error)
    if not sets:
        raise errors[0] if errors else UnknownFormatError(source)
    return sets, errors


def _parse_content(
    content: bytearray, path: Path, sample_fps: float | None
) -> AnnotationSet | None:
    if content.lstrip(b"\xef\xbb\xbf").startswith(b"<"):
        return cvat.parse_cvat(content)
    text = content.decode("utf-8-sig").replace("\0", "")
    if text.lstrip().startswith("{"):
        keys = set(msgspec.json.decode(text, type=dict[str, msgspec.Raw]))
        if coco.is_coco(keys):
            return coco.parse_coco(text)
        return dive_json.parse_dive_json(text, keys) if dive_json.is_dive_json(keys) else None
    if path.suffix.lower() == ".json":
        return None
    lines = text.splitlines(keepends=True)
    if result := biigle.parse_biigle(lines) or eventmeasure.parse_eventmeasure(lines):
        return result
    table = DetectionTable(lines)
    if viame.is_viame(table):
        return viame.parse_viame(table, sample_fps)
    labels_path = get_mot_labels_path(path)
    class_names = yolo.read_class_list(labels_path) if labels_path.is_file() else []
    if table.records or (class_names and not text.strip()):
        return mot.parse_mot(table, class_names)
    return None


def _normalize_set(result: AnnotationSet, sample_fps: float | None) -> AnnotationSet:
    normalizer, names = SpeciesNameNormalizer(), {UNNAMED_CLASS: ""}
    for annotation in result.annotations:
        if (name := annotation.species) not in names:
            names[name] = normalizer.normalize_name(unescape_formula(name))
        annotation.species = names[name]
    result.sample_fps = sample_fps or result.sample_fps
    return result
