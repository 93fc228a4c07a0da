import os
import resource
import signal
import threading
from functools import partial

import pytest
from cli_runner import read_csv, run_cli
from review_server import start_review
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline.review import tracks_writer
from finwake.pipeline.storage.corrections import DeleteTrack, TrackReference, write_corrections
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.tracks_csv import write_tracks_csv
from finwake.stages.core.errors import FinwakeError

FIRST_BOX, SECOND_BOX = (75, 90, 50, 20), (375, 90, 50, 20)
DELETE_FIRST = {"kind": "delete", "fish": {"frame": 0, "box": FIRST_BOX}}


@pytest.fixture
def dive(tmp_path, reef_video):
    paths = {
        1: create_linear_path(100 + 100j),
        2: create_linear_path(400 + 100j),
        3: create_linear_path(400 + 300j),
    }
    with CorrectedDive(write_dive(tmp_path, paths, 1, video=reef_video)) as corrected_dive:
        write_tracks_csv(tmp_path / "tracks.csv", corrected_dive)
    return tmp_path


def read_track_ids(dive):
    return {int(row["track_id"]) for row in read_csv(dive / "tracks.csv")}


def test_tracks_csv_has_a_confirmed_correction_after_sigkill(dive):
    with start_review(dive, -signal.SIGKILL) as server:
        server.call_api("corrections", DELETE_FIRST)
        server.process.kill()
    assert read_track_ids(dive) == {2, 3}


@pytest.mark.parametrize("is_missing", [True, False])
@pytest.mark.parametrize("command", ["review", "report"])
def test_missing_or_stale_tracks_csv_is_rewritten(dive, command, is_missing):
    stale_content = (dive / "tracks.csv").read_bytes()
    write_corrections(dive, [DeleteTrack(TrackReference(0, FIRST_BOX))])
    assert not (dive / "tracks.csv").exists()
    if not is_missing:
        (dive / "tracks.csv").write_bytes(stale_content)
        os.utime(dive / "tracks.csv", (1, 1))
    if command == "report":
        run_cli("report", dive, "--fish-shown", 0)
    else:
        with start_review(dive) as server:
            assert server.call_api("tracks-csv") == {"write_error": ""}
    assert read_track_ids(dive) == {2, 3}


def test_failed_write_is_reported_and_leaves_no_stale_file(dive):
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
    with start_review(dive, 1, preexec_fn=limit_file_size) as server:
        response = server.call_api("corrections", DELETE_FIRST)
    assert "tracks.csv could not be written (File too large)" in response["write_error"]
    assert sorted(path.name for path in dive.iterdir()) == ["corrections.json", "dive.sqlite"]


def test_correction_is_refused_if_tracks_csv_cannot_be_removed(dive):
    (dive / "tracks.csv").unlink()
    (dive / "tracks.csv").mkdir()
    with pytest.raises(FinwakeError, match=r"not saved.*tracks\.csv"):
        tracks_writer.TracksWriter(dive).save_corrections(
            [DeleteTrack(TrackReference(0, FIRST_BOX))]
        )
    assert not (dive / "corrections.json").exists()


def test_superseded_write_is_not_published(dive, monkeypatch):
    writer, published_states = tracks_writer.TracksWriter(dive), []
    corrections = [
        DeleteTrack(TrackReference(0, FIRST_BOX)),
        DeleteTrack(TrackReference(0, SECOND_BOX)),
    ]
    superseded = threading.Event()

    def write_and_supersede(path, corrected_dive):
        published_states.append((dive / "tracks.csv").exists())
        write_tracks_csv(path, corrected_dive)
        if not superseded.is_set():
            writer.save_corrections(corrections)
            superseded.set()

    monkeypatch.setattr(tracks_writer, "write_tracks_csv", write_and_supersede)
    writer.save_corrections(corrections[:1])
    assert superseded.wait(60)
    writer.close()
    assert published_states == [False, False]
    assert read_track_ids(dive) == {3}
