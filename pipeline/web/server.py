"""An HTTP server that authenticates remote clients, and rejects cross-origin requests."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from finwake.pipeline.utils.network import is_loopback
from finwake.pipeline.web.endpoint import HttpEndpoint
from finwake.stages.core.errors import FinwakeError

MAX_REQUEST_BYTES = 64 * 1024
_STATIC_PREFIXES = ("/shared/", "/static/")  # scripts and styles, which hold no user data
_CSP = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'"
# Without the token, only loopback pages may embed this one, which prevents clickjacking.
_LOOPBACK_ANCESTORS_CSP = "; frame-ancestors 'self' http://localhost:* http://127.0.0.1:*"


def create_app(endpoint: HttpEndpoint, static_directory: Path) -> web.Application:
    """Return an application that serves `static_directory`, with its index.html at /.

    If a handler raises `FinwakeError`, the response is 400 with {"error": its message}.
    """

    @web.middleware
    async def check_access(request: web.Request, handler: Handler) -> web.StreamResponse:
        if rejection := _get_rejection(request, endpoint):
            return rejection
        try:
            return await handler(request)
        except FinwakeError as error:
            return create_error_response(str(error), 400)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        policy = _CSP if _has_token(request, endpoint) else _CSP + _LOOPBACK_ANCESTORS_CSP
        response.headers["Content-Security-Policy"] = policy
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers.setdefault("Cache-Control", "no-cache")

    async def get_index_page(_: web.Request) -> web.StreamResponse:
        html = (static_directory / "index.html").read_bytes()
        return web.Response(body=html, content_type="text/html")

    app = web.Application(middlewares=[check_access], client_max_size=MAX_REQUEST_BYTES)
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/", get_index_page)
    app.router.add_static("/static", static_directory)
    app.router.add_static("/shared", Path(__file__).with_name("static"))
    return app


def create_error_response(message: str, status: int) -> web.Response:
    return web.json_response({"error": message}, status=status)


@asynccontextmanager
async def serve_app(app: web.Application, endpoint: HttpEndpoint) -> AsyncIterator[None]:
    """Serve `app` until the context exits."""
    # An access log would hold the token.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, endpoint.listener).start()
        yield
    finally:
        await runner.cleanup()


def _get_rejection(request: web.Request, endpoint: HttpEndpoint) -> web.Response | None:
    if _is_cross_origin(request):
        return create_error_response("cross-origin requests are not allowed", 403)
    if _has_token(request, endpoint) or request.path.startswith(_STATIC_PREFIXES):
        return None
    if not endpoint.is_loopback_only:
        message = "use the link that Finwake printed, or send its token as a bearer token"
        response = create_error_response(message, 401)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response
    if not is_loopback(_parse_hostname(request.host)):  # DNS rebinding
        return create_error_response("use the link that Finwake printed", 403)
    return None


def _is_cross_origin(request: web.Request) -> bool:
    headers = request.headers
    if origin := headers.get("Origin"):
        return origin.partition("://")[2] not in (request.host, headers.get("X-Forwarded-Host"))
    is_navigation = request.method == "GET" and request.path == "/"
    return headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_navigation


def _has_token(request: web.Request, endpoint: HttpEndpoint) -> bool:
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    token = bearer.strip() if scheme.lower() == "bearer" else request.query.get("token", "")
    return hmac.compare_digest(token.encode(errors="replace"), endpoint.token.encode())


def _parse_hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
