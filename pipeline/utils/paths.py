"""Finds dive directories, and the input files outside them."""

from collections.abc import Iterator
from pathlib import Path

from finwake.stages.core.errors import FinwakeError
from finwake.stages.core.filesystem import iter_files

EVENT_LOG_FILE = "log.jsonl"
DATABASE_FILE = "dive.sqlite"
MAX_HINT_SEARCH_DEPTH = 3  # for the hint in an error; more is slow in a home directory


def is_dive(directory: Path) -> bool:
    return (directory / DATABASE_FILE).exists()


def iter_input_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory` at any depth, except those in dives."""
    return iter_files(directory, should_skip=is_dive)


def find_dives(source: Path) -> dict[str, Path]:
    """Return `source` or the dives under it, by name. Raise `FinwakeError` if there are none."""
    if is_dive(source):
        return {source.resolve().name: source}
    file_paths = iter_files(source) if source.is_dir() else ()
    if dives := sorted(path.parent for path in file_paths if path.name == DATABASE_FILE):
        return {str(dive.relative_to(source)): dive for dive in dives}
    raise create_not_a_dive_error(source)


def find_first_dive(directory: Path) -> Path | None:
    patterns = ("*/" * depth + DATABASE_FILE for depth in range(1, MAX_HINT_SEARCH_DEPTH + 1))
    return next((path.parent for pattern in patterns for path in directory.glob(pattern)), None)


def create_not_a_dive_error(path: Path) -> FinwakeError:
    """Return the error for a `path` that is not a dive, with a hint if one is nearby."""
    if not path.exists():
        return FinwakeError(f"{path} is not a dive: it does not exist")
    if path.is_file() and is_dive(path.parent):
        return FinwakeError(f"{path} is not a dive: give its directory, {path.parent}")
    if nested_dive := find_first_dive(path):
        return FinwakeError(
            f"{path} is not a dive, but holds dives: give one, such as {nested_dive}"
        )
    return FinwakeError(
        f"{path} is not a dive: give the directory that finwake track made at --out"
    )
