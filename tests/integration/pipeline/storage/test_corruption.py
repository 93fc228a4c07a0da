"""Each of a dive's files is damaged at random, and the dive is then given to every command."""

import asyncio
import json
import os
import random
import shutil
import signal
import sqlite3
from contextlib import closing, suppress
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pytest
from click.testing import CliRunner
from ffmpeg_videos import run_ffmpeg
from synthetic_dives import create_linear_path, write_dive
from telemetry_logs import NOON_UTC_S

from finwake.pipeline import FinwakeError, load_dive
from finwake.pipeline.batch.job import create_job
from finwake.pipeline.batch.replay import run_job
from finwake.pipeline.cli.main import cli
from finwake.pipeline.formats.exporters.registry import EXPORT_FORMATS
from finwake.pipeline.review.server import ReviewServer
from finwake.pipeline.storage.corrections import (
    AddBoxes,
    AnnotatedBox,
    FrameRangeLabel,
    MergeTracks,
    SetSpecies,
    SplitTrack,
    TrackReference,
    write_corrections,
)
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.metadata import SurveyMetadata, write_survey_metadata
from finwake.pipeline.telemetry.catalog import LogCatalog
from finwake.pipeline.telemetry.types import Alignment, LogParseOptions, TelemetrySeries
from finwake.pipeline.web.endpoint import HttpEndpoint
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.types import StartTrackCommand

SEEDS = int(os.environ.get("FUZZ_SEEDS", 2))  # for each kind of damage
FILES = ("dive.sqlite", "context.json", "readings.npz", "corrections.json")
INVALID_VALUES = [None, "", "x", "\0", -1, 0, 0.5, 2**62, 1e300, -1e300]


@pytest.fixture(scope="module")
def intact_dive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sound")
    run_ffmpeg("-f", "lavfi", "-i", "testsrc=s=160x96:r=10:d=1.2", video := directory / "a.mp4")
    dive = write_dive(
        directory / "dive",
        {1: create_linear_path(40 + 20j, 30), 2: create_linear_path(100 + 70j)},
        times_s=[frame / 10 for frame in range(12)],
        video=video,
        size=(160, 96),
        species={1: "cod"},
        telemetry=lambda t: {"water_temp_c": 9.5},
        commands={9: [StartTrackCommand((15, 10, 50, 20))]},
        discover=False,
    )
    with DiveDatabase(dive, writable=True) as database:
        database.add_marker(3, 0.3, "octopus")
        database.update_metadata(start_utc_s=NOON_UTC_S)
    alignment = Alignment(
        method="hand", start_utc_s=NOON_UTC_S, logs=["a.tlog"], is_user_specified=True
    )
    depths = TelemetrySeries.from_samples("depth_m", np.array([0.0, 2]), np.array([5.0, 7]))
    write_survey_metadata(
        dive,
        SurveyMetadata(video_fingerprint="", site="reef", to_s=1.1, alignment=alignment),
        [depths],
    )
    still, swimming = TrackReference(4, (75, 60, 50, 20)), TrackReference(0, (15, 10, 50, 20))
    drawn = [AnnotatedBox(frame, (100, 5, 30, 12), "seen", 1) for frame in (2, 3)]
    corrections = [SetSpecies(still, "ling"), SplitTrack(still), MergeTracks(still, swimming)]
    write_corrections(dive, [*corrections, AddBoxes(drawn), FrameRangeLabel("skipped", 0, 1)])
    return dive


def truncate_file(path, rng):
    path.write_bytes(path.read_bytes()[: rng.randrange(path.stat().st_size)])


def flip_bits(path, rng):
    content = bytearray(path.read_bytes())
    nonzero_indices = [
        index for index, byte in enumerate(content) if byte
    ]  # most of a page is empty
    for index in rng.sample(nonzero_indices, rng.choice([1, 1, 5])):
        content[index] ^= 1 << rng.randrange(8)
    path.write_bytes(content)


def replace_value(path, rng):
    if path.suffix == ".json":
        path.write_text(json.dumps(replace_nested_value(json.loads(path.read_text()), rng)))
    elif path.suffix == ".npz":
        name = rng.choice(["0 depth_m 3.0", "0 depth_m nan", "0 salt 3.0", "depth_m"])
        np.savez(
            path,
            **{name: np.full(rng.choice([(2,), (2, 0), (2, 3), ()]), rng.choice(INVALID_VALUES))},
        )
    else:
        with closing(sqlite3.connect(path)) as connection, connection:
            table = rng.choice(["about", "about", "frames", "boxes", "species", "orders", "marks"])
            cursor = connection.execute(f"SELECT * FROM {table}")
            names, row = [item[0] for item in cursor.description], rng.choice(cursor.fetchall())
            name, value = rng.choice(names), rng.choice([*INVALID_VALUES, b"\xff"])
            if name in ("value", "body"):
                value = json.dumps(replace_nested_value(json.loads(row[-1]), rng))
            with suppress(sqlite3.IntegrityError):
                connection.execute(
                    f"UPDATE {table} SET {name} = ? WHERE {names[0]} = ?", (value, row[0])
                )


def replace_nested_value(value, rng):
    if not (value and isinstance(value, dict | list) and rng.random() < 0.9):
        return rng.choice([*INVALID_VALUES, [], {}, True])
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = replace_nested_value(value[key], rng)
    return value


def run_command(*arguments):
    CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def load_tables(dive):
    tables = load_dive(dive)
    return tables.tracks, tables.paths


def review(dive):
    review, site, browsing = ReviewServer(dive, None), HttpEndpoint.open("0"), []

    def browse():
        try:
            for path in ("dive", "frames/5", "frames/5/image", "overview", "tracks", "integrity"):
                urlopen(f"{site.url}api/{path}").close()
        except HTTPError as error:
            with error:
                assert error.code == 400
                raise FinwakeError(json.load(error)["error"]) from None
        finally:
            os.kill(os.getpid(), signal.SIGINT)

    def ready():
        browsing.append(asyncio.get_running_loop().run_in_executor(None, browse))

    async def visit():
        await review.serve(site, ready)
        await browsing[0]

    with closing(review):
        asyncio.run(visit())


def track_dive(source, out):
    action, reason, *_ = run_job(
        create_job([source], [], TrackerConfig(), out, True, LogCatalog([], LogParseOptions()))
    )
    if not action:
        assert "Error: " not in reason  # which is how a batch reports an unexpected exception
        raise FinwakeError(reason)


def collect_command_errors(dive, out):
    operations = [
        lambda: load_tables(dive),
        lambda: run_command("report", dive, "--out", out),
        lambda: run_command("render", dive, "--out", out / "a.mp4"),
        *(
            lambda format_name=format_name: run_command(
                "export", dive, "--format", format_name, "--out", out / format_name
            )
            for format_name in EXPORT_FORMATS
        ),
        lambda: review(dive),
        lambda: track_dive(dive, out / "again"),
    ]
    errors = []
    for operation in operations:
        try:
            operation()
        except FinwakeError as error:
            errors.append(str(error))
    return errors


def test_every_command_accepts_an_intact_dive(intact_dive, tmp_path):
    assert collect_command_errors(intact_dive, tmp_path) == []


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("corrupt_file", [truncate_file, flip_bits, replace_value])
@pytest.mark.parametrize("name", FILES)
def test_corruption_gives_one_line_errors_and_changes_no_file(
    intact_dive, tmp_path, name, corrupt_file, seed
):
    dive = shutil.copytree(intact_dive, tmp_path / "dive")
    corrupt_file(dive / name, random.Random(f"{name} {seed}"))
    expected_contents = [(dive / item).read_bytes() for item in FILES]
    errors = collect_command_errors(dive, tmp_path / "out")
    assert all(len(error.splitlines()) == 1 for error in errors)
    if corrupt_file is truncate_file:
        assert errors and all(name in error for error in errors)
    assert [(dive / item).read_bytes() for item in FILES] == expected_contents


def test_tracking_again_quarantines_the_database_and_refuses_corrupt_corrections(
    intact_dive, tmp_path
):
    dive, video = shutil.copytree(intact_dive, tmp_path / "dive"), intact_dive.with_name("a.mp4")
    truncate_file(dive / "dive.sqlite", random.Random(0))
    damaged = (dive / "dive.sqlite").read_bytes()
    track_dive(video, dive)
    assert (dive / "damaged-1.sqlite").read_bytes() == damaged
    assert load_dive(dive).site == "reef"
    (dive / "corrections.json").write_text("[{")
    with pytest.raises(FinwakeError, match=r"corrections\.json"):
        track_dive(video, dive)
    assert (dive / "tracks.csv").exists()
