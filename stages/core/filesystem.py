"""Directory traversal, and file reads with a size limit."""

from collections.abc import Callable, Iterator
from pathlib import Path

from finwake.stages.core.errors import FinwakeError

# Trash, thumbnail and snapshot directories of Windows, macOS, Linux and file servers.
SYSTEM_DIRECTORIES = {
    *("$recycle.bin", "recycler", "system volume information", "__macosx", "lost+found"),
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"),
}


def iter_files(
    directory: Path, should_skip: Callable[[Path], bool] = lambda _: False
) -> Iterator[Path]:
    """Yield the files under `directory` recursively, sorted by name.

    Hidden files, system directories and directories for which `should_skip` is true are omitted. A
    directory is read once, however many symbolic links point to it.
    """
    visited = {directory.resolve()}

    def walk_directory(parent: Path) -> Iterator[Path]:
        for path in sorted(parent.iterdir()):
            if path.name.startswith(".") or path.name.lower() in SYSTEM_DIRECTORIES:
                continue
            if not path.is_dir():
                yield path
            elif (resolved_path := path.resolve()) not in visited and not should_skip(path):
                visited.add(resolved_path)
                if not directory.resolve().is_relative_to(
                    resolved_path
                ):  # not a link to an ancestor
                    yield from walk_directory(path)

    return walk_directory(directory)


CHUNK_BYTES = 1 << 20


def read_limited_bytes(path: Path, max_bytes: int) -> bytearray:
    """Return the content of `path`. The limit also holds for a pipe, which reports no size.

    Raises:
        FinwakeError: The content exceeds `max_bytes`.
    """
    content = bytearray()
    if path.stat().st_size <= max_bytes:
        with path.open("rb") as file:
            while len(content) <= max_bytes:
                if not (chunk := file.read(CHUNK_BYTES)):
                    return content
                content += chunk
    raise FinwakeError(f"{path} is over the limit of {max_bytes / 1e6:g} MB")
