"""The HTTP routes that list stored dives and stream them as ZIP archives."""

import asyncio
import io
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from zipfile import ZipFile, ZipInfo

from aiohttp import web
from msgspec import Struct, to_builtins

from finwake.pipeline.utils.paths import is_dive
from finwake.pipeline.web.server import create_error_response

CHUNK_BYTES = 256 * 1024
# A remote download may share the tether with the pilot's video, which it must not starve.
MAX_REMOTE_BYTES_PER_SECOND = 4_000_000
WRITE_TIMEOUT_S = 60.0  # after which a stalled download is closed, so that another can start


class DiveListing(Struct):
    name: str
    size_bytes: int
    is_recording: bool


def add_dive_routes(
    app: web.Application, current_dive: Path, dives_directory: Path | None, is_remote: bool
) -> None:
    """Add `/api/dives` and `/api/dives/NAME.zip`.

    Args:
        app: The console's application, which authenticates the requests.
        current_dive: The dive that is being recorded. It is listed, and cannot be downloaded.
        dives_directory: Holds the earlier dives. None offers none.
        is_remote: Whether clients can be on another computer.
    """
    download_lock = asyncio.Lock()

    def find_dives() -> dict[str, Path]:
        paths = dives_directory.glob("*/") if dives_directory else ()
        dives = {}
        for path in paths:
            with suppress(OSError):
                if path.name.isprintable() and not path.is_symlink() and is_dive(path):
                    dives[path.name] = path
        return dives | {current_dive.name: current_dive}

    def list_dives() -> list[DiveListing]:
        listings = []
        for name, path in sorted(find_dives().items(), reverse=True):
            with suppress(OSError):  # the dive is being moved or deleted
                size_bytes = sum(file.stat().st_size for file in _list_files(path))
                listings.append(DiveListing(name, size_bytes, path == current_dive))
        return listings

    async def get_dives(_: web.Request) -> web.Response:
        return web.json_response({"dives": to_builtins(await asyncio.to_thread(list_dives))})

    async def get_archive(request: web.Request) -> web.StreamResponse:
        dive = (await asyncio.to_thread(find_dives)).get(request.match_info["name"])
        if dive is None:
            return create_error_response("there is no dive with that name", 404)
        if dive == current_dive:
            return create_error_response("this dive is still being recorded", 409)
        if download_lock.locked():
            return create_error_response("another download is in progress", 503)
        async with download_lock:
            return await _send_archive(request, dive, is_remote)

    app.router.add_get("/api/dives", get_dives)
    app.router.add_get("/api/dives/{name}.zip", get_archive, allow_head=False)


async def _send_archive(request: web.Request, dive: Path, is_remote: bool) -> web.StreamResponse:
    disposition = f"attachment; filename*=UTF-8''{quote(dive.name)}.zip"
    response = web.StreamResponse(
        headers={"Content-Type": "application/zip", "Content-Disposition": disposition}
    )
    await response.prepare(request)
    chunks = _iter_archive_chunks(dive)
    try:
        while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
            await asyncio.wait_for(response.write(chunk), WRITE_TIMEOUT_S)
            await asyncio.sleep(is_remote * len(chunk) / MAX_REMOTE_BYTES_PER_SECOND)
    except OSError:  # without the final HTTP chunk, the client reports a failed download
        if request.transport:
            request.transport.abort()
    return response


def _list_files(dive: Path) -> list[Path]:
    """Symbolic links are omitted, because they can point outside the dive."""
    paths = (path for path in dive.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.is_file(follow_symlinks=False))


class _ChunkBuffer(io.BytesIO):
    """Is not seekable, so that `ZipFile` never returns to bytes that have been taken."""

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def take_bytes(self) -> bytes:
        data = self.getvalue()
        self.truncate(self.seek(0))
        return data


def _iter_archive_chunks(dive: Path) -> Generator[bytes]:
    """The archive is uncompressed, because video does not compress."""
    buffer = _ChunkBuffer()
    with ZipFile(buffer, "w") as archive:
        for path in _list_files(dive):
            info = ZipInfo.from_file(path, f"{dive.name}/{path.name}", strict_timestamps=False)
            with path.open("rb") as file, archive.open(info, "w") as member:
                while data := file.read(CHUNK_BYTES):
                    member.write(data)
                    yield buffer.take_bytes()
    yield buffer.take_bytes()
