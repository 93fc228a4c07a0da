import asyncio
import stat
from pathlib import Path

import pytest
from aiohttp import web
from live_harness import send_request

from benchmarks.common.harness import HOST
from finwake.pipeline.web.endpoint import HttpEndpoint
from finwake.pipeline.web.server import create_app, serve_app
from finwake.stages.core.errors import FinwakeError


class RemoteEndpoint(HttpEndpoint):
    """Listens on loopback, and behaves as if it were on another address."""

    is_loopback_only = False


@pytest.fixture(autouse=True)
def config_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def get_response_status(endpoint_type, query="", **headers):
    endpoint = endpoint_type.open(f"{HOST}:0")
    authority = f"{HOST}:{endpoint.listener.getsockname()[1]}"
    request_headers = {
        name: text.format(token=endpoint.token, authority=authority)
        for name, text in headers.items()
    }

    async def send_one_request():
        app = create_app(endpoint, Path(__file__).parent)
        app.router.add_get("/api", get_empty_json)
        async with serve_app(app, endpoint):
            url = f"http://{authority}/api{query.format(token=endpoint.token)}"
            return await asyncio.to_thread(send_request, url, **request_headers)

    async def get_empty_json(_):
        return web.json_response({})

    return asyncio.run(send_one_request())[0]


@pytest.mark.parametrize(
    ("endpoint_type", "query", "headers", "expected"),
    [
        (HttpEndpoint, "", {}, 200),
        (HttpEndpoint, "", {"Origin": "http://{authority}"}, 200),
        (HttpEndpoint, "", {"Origin": "http://reef.example"}, 403),
        (HttpEndpoint, "", {"Origin": "null"}, 403),
        (HttpEndpoint, "", {"Sec-Fetch-Site": "cross-site"}, 403),
        (HttpEndpoint, "", {"Host": "reef.example", "Origin": "http://reef.example"}, 403),
        (RemoteEndpoint, "", {}, 401),
        (RemoteEndpoint, "?token=%C3%A9", {}, 401),
        (RemoteEndpoint, "", {"Authorization": "Bearer {token}x"}, 401),
        (RemoteEndpoint, "", {"Authorization": "Bearer {token}", "Host": "blueos.local"}, 200),
        (RemoteEndpoint, "?token={token}", {}, 200),
        (RemoteEndpoint, "?token={token}", {"Origin": "http://reef.example"}, 403),
    ],
)
def test_access_depends_on_token_origin_and_host(endpoint_type, query, headers, expected):
    assert get_response_status(endpoint_type, query, **headers) == expected


def test_token_is_created_once_in_a_private_file_and_is_in_the_url(tmp_path):
    first, second = RemoteEndpoint.open("0"), RemoteEndpoint.open("0")
    with first.listener, second.listener:
        assert first.token == second.token
        assert first.url.endswith(f"/?token={first.token}")
    assert stat.S_IMODE((tmp_path / "finwake" / "token").stat().st_mode) == 0o600


@pytest.mark.parametrize("address", ["localhost", f"{HOST}:99999", "[::1", f"{HOST}:80/x"])
def test_invalid_address_is_rejected(address):
    with pytest.raises(FinwakeError, match="HOST:PORT"):
        HttpEndpoint.open(address)
