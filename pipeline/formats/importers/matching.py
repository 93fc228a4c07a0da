"""Matches annotation files, and the video names inside them, to video files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from finwake.pipeline.formats.importers.annotations import Annotation, AnnotationSet
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.images import list_images

MAX_LISTED_NAMES = 10
_SUFFIX = re.compile(r"(?:[ _.-]+(?:tracks?|annotations?|detections?|gt|viame|mot|coco|cvat|mp4))+")


def match_videos(
    sets: Mapping[Path, AnnotationSet], videos: Sequence[Path]
) -> tuple[dict[Path, AnnotationSet], list[str]]:
    """Return each annotated video's annotations, and the names that match no video.

    The annotations of a single video go to a single video whatever its name.

    Raises:
        FinwakeError: No video matches, or a match is ambiguous.
    """
    if len(sets) == len(videos) == 1 and videos[0].is_dir():
        (source,), stems = sets.values(), {path.stem for path in list_images(videos[0])}
        if all(annotation.image_name in stems for annotation in source.annotations):
            return {videos[0]: source}, []
    parts = {
        (path, name): part for path, source in sets.items() for name, part in _split_set(source)
    }
    if len(parts) == len(videos) == 1:
        return dict(zip(videos, parts.values(), strict=True)), []
    matches: dict[Path, AnnotationSet] = {}
    origins: dict[Path, str] = {}
    unmatched_names = []
    for (path, name), part in parts.items():
        label = f"{name} in {path}" if name else str(path)
        if not (video := _find_video(path, name, videos, label)):
            unmatched_names.append(label)
        elif video in matches:
            raise FinwakeError(f"{origins[video]} and {label} both match {video}: pass only one")
        else:
            matches[video], origins[video] = part, label
    if not matches:
        raise FinwakeError(f"no video has the name of {format_names(unmatched_names)}")
    return matches, unmatched_names


def format_names(names: Sequence[object]) -> str:
    extra_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {extra_count} more" if extra_count > 0 else ""
    return ", ".join(map(str, names[:MAX_LISTED_NAMES])) + suffix


def _split_set(source: AnnotationSet) -> list[tuple[str, AnnotationSet]]:
    by_name: defaultdict[str, list[Annotation]] = defaultdict(list)
    for annotation in source.annotations:
        by_name[annotation.video_name].append(annotation)
    names = dict.fromkeys([*source.video_names, *by_name]) or [""]
    return [(name, replace(source, annotations=by_name[name])) for name in names]


def _find_video(path: Path, name: str, videos: Sequence[Path], label: str) -> Path | None:
    """Match the stated name, the file's stem, or else the nearest directory's name."""
    context = [part.casefold() for part in (*path.absolute().parent.parts, *name.split("/")[:-1])]
    keys = [name.rpartition("/")[2]] if name else [path.stem, *reversed(context)]
    stems = {video: (video.name if video.is_dir() else video.stem).casefold() for video in videos}
    for key in map(str.casefold, keys):
        # Of videos with one name, the one that shares the most directory names wins.
        scores = {
            video: (len(stem), sum(part.casefold() in context for part in video.parent.parts))
            for video, stem in stems.items()
            if key.startswith(stem) and (key == stem or _SUFFIX.fullmatch(key, len(stem)))
        }
        best_score = max(scores.values(), default=None)
        if len(best := [video for video, score in scores.items() if score == best_score]) > 1:
            raise FinwakeError(
                f"{label} matches {format_names(best)}: import each with its own --video"
            )
        if best:
            return best[0]
    return None
