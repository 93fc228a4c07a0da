"""Scripted results of the track manager, and a gateway state to apply them to."""

from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.runtime.checkpoint import CheckpointFile
from finwake.stages.core.messages import FrameResult
from finwake.stages.core.types import (
    FrameAnalysis,
    FrameInfo,
    TrackEndpoint,
    TrackEvent,
    TrackRecord,
    TrackSummary,
)


def get_track_box(track_id):
    return 20.0 * track_id, 0.0, 10.0, 10.0


def create_result(index, seen=(), predicted=(), events=(), counted=None, commands=(), **fields):
    """A frame at `index` seconds. `counted` gives `is_counted` by track id."""
    statuses = dict.fromkeys(seen, "seen") | dict.fromkeys(predicted, "predicted")
    records = [
        TrackRecord(index, index, track_id, *get_track_box(track_id), status, 1)
        for track_id, status in statuses.items()
    ]
    endpoint = TrackEndpoint(index, get_track_box(0))
    summaries = [
        TrackSummary(track_id, 0.5, is_counted, False, endpoint, endpoint, [])
        for track_id, is_counted in (counted or {}).items()
    ]
    return FrameResult(
        FrameInfo(index, index, index, 320, 180),
        FrameAnalysis(None, False),
        records,
        list(commands),
        [],
        False,
        events=[TrackEvent(*event) for event in events],
        summaries=summaries,
        **fields,
    )


def create_live_state(run_directory, send_message=lambda _: None):
    return LiveState(send_message, CheckpointFile(run_directory, "gateway"))
