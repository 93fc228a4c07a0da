"""The console's HTTP routes: status, commands and the preview WebSocket."""

import asyncio
from pathlib import Path

import msgspec
from aiohttp import WSCloseCode, web

from finwake.pipeline.gateway.commands import COMMAND_NAMES, execute_command
from finwake.pipeline.gateway.health import HealthMonitor
from finwake.pipeline.gateway.preview import PreviewEncoder
from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.web.endpoint import HttpEndpoint
from finwake.pipeline.web.server import create_app, create_error_response
from finwake.stages.workers.base import FrameBuffer

MAX_VIEWERS = 16
VIEWER_TIMEOUT_S = 30.0  # after which an idle viewer is disconnected


def create_console_app(
    endpoint: HttpEndpoint, state: LiveState, monitor: HealthMonitor, frame_buffer: FrameBuffer
) -> web.Application:
    encoder = PreviewEncoder(state, frame_buffer)
    viewers: set[web.WebSocketResponse] = set()

    async def get_status(_: web.Request) -> web.Response:
        status = msgspec.to_builtins(monitor.get_status())
        return web.json_response(status | {"viewers": len(viewers)})

    async def post_command(request: web.Request) -> web.Response:
        name, body = request.match_info["name"], await request.read()
        return web.json_response(await execute_command(state, name, body))

    async def serve_viewer(request: web.Request) -> web.StreamResponse:
        if len(viewers) >= MAX_VIEWERS:
            return create_error_response(f"the limit is {MAX_VIEWERS} viewers", 503)
        viewer = web.WebSocketResponse(
            compress=False, max_msg_size=64, receive_timeout=VIEWER_TIMEOUT_S
        )
        viewers.add(viewer)
        try:
            await viewer.prepare(request)
            await _send_previews(viewer, encoder)
        except ConnectionError, TimeoutError:
            await viewer.close(code=WSCloseCode.GOING_AWAY, drain=False)
        finally:
            viewers.discard(viewer)
        return viewer

    app = create_app(endpoint, Path(__file__).with_name("static"))
    app.router.add_get("/api/status", get_status)
    app.router.add_get("/api/view", serve_viewer)
    app.router.add_post(f"/api/{{name:{'|'.join(COMMAND_NAMES)}}}", post_command)
    return app


async def _send_previews(viewer: web.WebSocketResponse, encoder: PreviewEncoder) -> None:
    """Send the latest frame for each request, so that a slow viewer builds no queue."""
    sequence_number = -1
    async for request in viewer:
        if request.type != web.WSMsgType.TEXT:
            break
        is_enhanced = request.data == "enhanced"
        sequence_number, preview = await encoder.get_next_preview(sequence_number, is_enhanced)
        async with asyncio.timeout(VIEWER_TIMEOUT_S):
            await viewer.send_bytes(preview)
