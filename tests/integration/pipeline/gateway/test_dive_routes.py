import asyncio
import io
import os
from zipfile import ZipFile

import pytest
from aiohttp import ClientPayloadError, web
from aiohttp.test_utils import TestClient, TestServer

from finwake.pipeline.gateway import dive_routes
from finwake.pipeline.utils.paths import DATABASE_FILE

DIVE_NAME = "récif #1"
DIVE_URL = "/api/dives/r%C3%A9cif%20%231.zip"
FILES = {DATABASE_FILE: b"rows", "tracks.csv": b"", "video.mkv": os.urandom(600_000)}


@pytest.fixture
def dives_directory(tmp_path):
    for dive in (tmp_path / "outside", tmp_path / "dives/current", tmp_path / "dives" / DIVE_NAME):
        dive.mkdir(parents=True)
        for name, data in FILES.items():
            (dive / name).write_bytes(data)
    (dive / "link.csv").symlink_to(tmp_path / "outside" / DATABASE_FILE)
    os.mkfifo(dive / "pipe")
    (tmp_path / "dives/link").symlink_to(tmp_path / "outside")
    (tmp_path / "dives/photos").mkdir()
    return tmp_path / "dives"


def run_client(dives_directory, send_requests, is_remote=False):
    async def serve_requests():
        app = web.Application()
        dive_routes.add_dive_routes(app, dives_directory / "current", dives_directory, is_remote)
        async with TestClient(TestServer(app)) as client:
            return await send_requests(client)

    return asyncio.run(serve_requests())


def test_listed_dive_downloads_whole_and_without_special_files(dives_directory):
    async def download_dive(client):
        listing = await (await client.get("/api/dives")).json()
        return listing["dives"], await (await client.get(DIVE_URL)).read()

    dives, data = run_client(dives_directory, download_dive)
    assert dives == [
        {"name": DIVE_NAME, "size_bytes": 600_004, "is_recording": False},
        {"name": "current", "size_bytes": 600_004, "is_recording": True},
    ]
    with ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert members == {f"{DIVE_NAME}/{name}": content for name, content in FILES.items()}


@pytest.mark.parametrize(
    ("name", "expected_status"),
    [("current", 409), ("photos", 404), ("link", 404), ("..%2Foutside", 404)],
)
def test_only_finished_dives_of_the_directory_download(dives_directory, name, expected_status):
    async def get_status(client):
        return (await client.get(f"/api/dives/{name}.zip")).status

    assert run_client(dives_directory, get_status) == expected_status


def test_remote_download_is_exclusive_and_fails_if_a_file_disappears(dives_directory, monkeypatch):
    monkeypatch.setattr(dive_routes, "MAX_REMOTE_BYTES_PER_SECOND", 300_000)
    (last_file := dives_directory / DIVE_NAME / "zoom.mkv").touch()

    async def interrupt_download(client):
        response = await client.get(DIVE_URL)
        await response.content.readany()
        last_file.unlink()
        assert (await client.get(DIVE_URL)).status == 503
        with pytest.raises(ClientPayloadError):
            await response.read()
        return (await client.get(DIVE_URL)).status

    assert run_client(dives_directory, interrupt_download, is_remote=True) == 200
