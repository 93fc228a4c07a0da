"""Writes dives from scripted boxes, with no tracker."""

import cmath

from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.metadata import DiveMetadata, VideoFileInfo, compute_fingerprint
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import FrameResult
from finwake.stages.core.types import FrameAnalysis, FrameInfo, TrackRecord

FPS, FRAME_SIZE, BOX_SIZE = 25, (640, 360), (50, 20)


def fixed_camera(time_s):
    return 1, 0


def moving_camera(time_s):
    """Return (rotation and scale, translation) as complex numbers, for pan, zoom and roll."""
    rotation, center = (1 + 0.03 * time_s) * cmath.exp(0.02j * time_s), complex(*FRAME_SIZE) / 2
    return rotation, center - rotation * center + 20 * time_s


def create_linear_path(start, velocity=0, interval_s=(0, 1e9)):
    return lambda t: start + velocity * t if interval_s[0] <= t < interval_s[1] else None


def write_dive(
    dive,
    fish,
    duration_s=4,
    *,
    camera=fixed_camera,
    times_s=None,
    telemetry=lambda t: {},
    is_camera_motion_missing=lambda t: False,
    is_saturated=lambda t: False,
    species=None,
    video=None,
    size=FRAME_SIZE,
    commands=None,
    **settings,
):
    """`fish` maps track IDs to functions of time that return a complex world point, or None."""
    source = VideoFileInfo(
        path=str(video or dive / "gone.mp4"),
        fingerprint=compute_fingerprint(video) if video else "none",
        width=size[0],
        height=size[1],
    )
    config = TrackerConfig(**{"discover": True} | settings)
    DiveDatabase.create(
        dive, DiveMetadata(finwake_version="0", config=config, source=source, outcome="complete")
    )
    times_s = (
        [index / FPS for index in range(round(duration_s * FPS))] if times_s is None else times_s
    )
    with DiveDatabase(dive, writable=True) as database:
        for index, time_s in enumerate(times_s):
            (rotation, shift), (previous_rotation, previous_shift) = (
                camera(time_s),
                camera(times_s[max(index - 1, 0)]),
            )
            step = complex(rotation / previous_rotation)
            translation = shift - step * previous_shift
            motion = step.real, step.imag, translation.real, translation.imag
            records = []
            for track_id, path in fish.items():
                if (position := path(time_s)) is not None:
                    w, h = (abs(rotation) * value for value in BOX_SIZE)
                    corner = rotation * position + shift - complex(w, h) / 2
                    box = (round(value, 2) for value in (corner.real, corner.imag, w, h))
                    records.append(
                        TrackRecord(
                            index,
                            time_s,
                            track_id,
                            *box,
                            "seen",
                            0.9,
                            (species or {}).get(track_id, ""),
                        )
                    )
            frame = FrameInfo(index, index, time_s, *size, telemetry(time_s))
            analysis = FrameAnalysis(
                None if is_camera_motion_missing(time_s) or not index else motion, False
            )
            frame_commands = (commands or {}).get(index, [])
            database.append_frame(
                FrameResult(frame, analysis, records, frame_commands, [], is_saturated(time_s))
            )
    return dive
