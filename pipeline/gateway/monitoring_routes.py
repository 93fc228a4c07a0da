"""The HTTP routes for Prometheus, service managers and BlueOS."""

from importlib.metadata import version

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from finwake.pipeline.gateway.health import HealthMonitor
from finwake.pipeline.gateway.metrics import LiveMetricsCollector

# These reveal nothing about a dive, and their clients, such as Docker and BlueOS, have no token.
_PUBLIC_PATHS = ("/healthz", "/register_service")


def add_monitoring_routes(
    app: web.Application, monitor: HealthMonitor, collector: LiveMetricsCollector
) -> None:
    registry = CollectorRegistry()
    registry.register(collector)

    async def get_liveness(_: web.Request) -> web.Response:
        return _create_health_response(monitor.get_liveness_errors())

    async def get_readiness(_: web.Request) -> web.Response:
        return _create_health_response(monitor.get_readiness_errors())

    app.middlewares.insert(0, _serve_public_paths)
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    app.router.add_get("/healthz", get_liveness)
    app.router.add_get("/readyz", get_readiness)
    app.router.add_get("/register_service", _get_service_description)


@web.middleware
async def _serve_public_paths(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Skip authentication for `_PUBLIC_PATHS`, unless a browser sent the request."""
    is_from_browser = "Origin" in request.headers or "Sec-Fetch-Site" in request.headers
    is_public = request.path in _PUBLIC_PATHS and not is_from_browser
    return await (request.match_info.handler if is_public else handler)(request)


def _create_health_response(errors: list[str]) -> web.Response:
    return web.json_response({"problems": errors}, status=503 if errors else 200)


async def _get_service_description(_: web.Request) -> web.Response:
    return web.json_response(
        {
            "name": "Finwake",
            "description": "Tracks fish in the vehicle's video.",
            "icon": "mdi-fish",
            "company": "Finwake",
            "version": version("finwake"),
            "webpage": "",
            "api": "",
            "works_in_relative_paths": True,
        }
    )
