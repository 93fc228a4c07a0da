"""Adds what the recordings sheet and review store to the dives of `synthetic_dives`."""

import msgspec
from synthetic_dives import create_linear_path, write_dive
from telemetry_logs import NOON_UTC_S

from finwake.pipeline.storage.corrections import SetSpecies, TrackReference, write_corrections
from finwake.pipeline.storage.metadata import SurveyMetadata, write_survey_metadata
from finwake.pipeline.storage.sampling import SampleAttributes, Transect
from finwake.pipeline.telemetry.types import Alignment

METRES_PER_LATITUDE_DEG = 111_412  # at 60° north


def create_transect(name="T1", from_s=None, to_s=None, **attributes):
    return Transect(name=name, from_s=from_s, to_s=to_s, attributes=SampleAttributes(**attributes))


def write_sheet_values(directory, transects=(), start_utc_s=NOON_UTC_S, site="", **attributes):
    metadata = SurveyMetadata(
        video_fingerprint="",
        site=site,
        alignment=Alignment(method="test", start_utc_s=start_utc_s),
        attributes=msgspec.convert(attributes, SampleAttributes),
        transects=list(transects),
    )
    write_survey_metadata(directory, metadata)
    return directory


def write_baited_dive(directory, species_names, verified_count=0, discover=True, **sheet_values):
    """A stationary fish per name, of which a reviewer named the first `verified_count`."""
    paths = {i: create_linear_path(60 * i + 100j) for i in range(1, len(species_names) + 1)}
    write_dive(directory, paths, 0.4, species=dict(enumerate(species_names, 1)), discover=discover)
    corrections = [
        SetSpecies(track=TrackReference(0, (60 * i - 25, 90, 50, 20)), species=name)
        for i, name in enumerate(species_names[:verified_count], 1)
    ]
    write_corrections(directory, corrections)
    return write_sheet_values(directory, **sheet_values)


def create_crossing_path(crossing_s, x=300, speed_px_s=200):
    """A fish that moves down the frame, and passes its middle at `crossing_s`."""
    start = x + 180j - 1j * speed_px_s * crossing_s
    return create_linear_path(start, 1j * speed_px_s, (crossing_s - 0.7, crossing_s + 0.7))


def get_northward_telemetry(time_s):
    """The vehicle travels at 0.5 m/s, 2 m above the seabed."""
    latitude_deg = 60 + 0.5 * time_s / METRES_PER_LATITUDE_DEG
    return {"latitude_deg": latitude_deg, "longitude_deg": 5, "altitude_m": 2, "depth_m": 10}


def write_transect_dive(directory, transects, crossings_s=(1, 3, 7), **options):
    """Ten seconds at 5 FPS, in which the tracks cross the line at `crossings_s`."""
    paths = {i: create_crossing_path(time_s, 60 * i) for i, time_s in enumerate(crossings_s, 1)}
    options = {"fish": paths, "telemetry": get_northward_telemetry} | options
    write_dive(directory, times_s=[index / 5 for index in range(50)], **options)
    return write_sheet_values(directory, transects)
