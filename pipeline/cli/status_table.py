"""Fetches a live run's status, and formats it for a terminal."""

import urllib.error
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from urllib.parse import urlsplit

import msgspec

from finwake.pipeline.monitoring.status import RunStatus
from finwake.stages.core.errors import FinwakeError

TIMEOUT_S = 10.0
MAX_RESPONSE_BYTES = 1 << 20


def fetch_status(link: str) -> RunStatus:
    """Return the status, or raise a `FinwakeError` that omits `link`, which may hold the token."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        parts = urlsplit(link if "://" in link else f"http://{link}")
        if parts.scheme not in ("http", "https"):
            raise FinwakeError("the link must start with http://")
        url = parts._replace(path=f"{parts.path.rstrip('/')}/api/status").geturl()
        with opener.open(url, timeout=TIMEOUT_S) as response:
            return msgspec.json.decode(response.read(MAX_RESPONSE_BYTES), type=RunStatus)
    except urllib.error.HTTPError as error:
        reason = f"the HTTP status was {error.code}: give the link that finwake live printed"
    except OSError as error:
        cause = getattr(error, "reason", error)
        reason = f"no live run answers there: {getattr(cause, 'strerror', None) or cause}"
    except ValueError, HTTPException, msgspec.DecodeError:
        reason = "that is not the link of a Finwake console"
    raise FinwakeError(reason)


def format_status(status: RunStatus) -> Iterator[str]:
    video, free_bytes = status.video, status.recording.free_bytes
    free_space = "" if free_bytes is None else f", {free_bytes / 1e9:.1f} GB free"
    yield (
        f"Dive {status.dive}:"
        f" {'recording' if status.recording.is_recording else 'NOT recording'}{free_space}"
    )
    latency = "" if video.latency_ms is None else f"; delay {video.latency_ms:g} ms"
    losses = f"{video.dropped_frame_count} dropped; {video.lost_packet_count} packets lost"
    yield f"Frames: {video.frame_count}, {losses}{latency}"
    is_video_down = "video" not in status.links or status.links["video"].error_message
    yield (
        f"Fish: {'unknown' if is_video_down else len(status.tracks)} now,"
        f" {status.total_track_count} so far"
    )
    for name, link in status.links.items():
        yield f"{name.capitalize()}: {link.error_message or 'up'}"
    format_row = "{:<12} {:<5} {:>8} {:>9} {:>8} {:>9}".format
    yield "\n" + format_row("stage", "state", "pid", "restarts", "jobs/s", "ms a job")
    for name, stage in status.stages.items():
        state, job_ms = "up" if stage.up else "DOWN", stage.delay_ms or "-"
        yield format_row(name, state, stage.pid or "-", stage.restarts, stage.rate_hz, job_ms)
