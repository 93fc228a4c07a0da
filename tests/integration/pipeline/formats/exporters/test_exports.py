import csv
import json

import motmetrics
import pytest
from cli_runner import read_csv, run_cli, run_cli_expecting_error
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline.formats.importers.detections import read_detections
from finwake.pipeline.storage.corrections import SetSpecies, TrackReference, write_corrections
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.tracks_csv import write_tracks_csv

FORMULA = '=HYPERLINK("x"), cod'


@pytest.fixture
def dive(tmp_path):
    times = [round(frame * 1001 / 30000, 6) for frame in range(600)]
    fish = {
        1: create_linear_path(25.5 + 10j, interval_s=(0, 0.05)),
        4: create_linear_path(125 + 210.25j, interval_s=(19.98, 99)),
    }
    write_dive(tmp_path, fish, times_s=times, telemetry=lambda t: {"depth_m": 7.5})
    write_corrections(tmp_path, [SetSpecies(TrackReference(599, (100, 200, 50, 20)), FORMULA)])
    return tmp_path


EXPECTED = [(0, 1, 0.5, 0, 50, 20), (1, 1, 0.5, 0, 50, 20), (599, 4, 100, 200.25, 50, 20)]


@pytest.mark.filterwarnings("ignore:Operation with tuple:Warning:motmetrics")  # in its own code
def test_motmetrics_reads_the_same_boxes(dive):
    run_cli("export", dive, "--format", "mot")
    table = motmetrics.io.loadtxt(dive / "export/mot.txt").reset_index()
    table["FrameId"] -= 1  # it counts pixels from 0 itself, and frames from 1
    names = (dive / "export/labels.txt").read_text().splitlines()
    assert [names[class_id - 1] for class_id in table.ClassId] == ["fish", "fish", f"'{FORMULA}"]
    columns = ["FrameId", "Id", "X", "Y", "Width", "Height"]
    assert list(table[columns].itertuples(index=False, name=None)) == EXPECTED


def test_viame_keeps_the_rate_and_the_telemetry(dive):
    run_cli("export", dive, "--format", "viame")
    _, metadata, *rows = csv.reader((dive / "export/viame.csv").read_text().splitlines())
    assert metadata == ["# metadata", "fps: 29.97"]
    expected = ["4", "00:00:19.987", "599", "100.0", "200.25", "150.0", "220.25", "0.9", "-1"]
    assert rows[2] == [*expected, f"'{FORMULA}", "0.9"]
    boxes = [item.command.box for item in read_detections(dive / "export/viame.csv")]
    assert boxes == [item[2:] for item in EXPECTED]
    assert read_csv(dive / "export/frame-metadata.csv")[599]["depth_m"] == "7.5"


def test_via_has_frames_and_pixels_from_zero(dive):
    run_cli("export", dive, "--format", "via", "--out", dive / "via.csv")
    actual = []
    for row in read_csv(dive / "via.csv"):
        file, shape, fish = (json.loads(row[key]) for key in row if key.endswith("attributes"))
        actual.append((file["frame"], fish["track"], *list(shape.values())[1:]))
    assert actual == EXPECTED


def test_csv_keeps_names_as_text_and_overwrites_nothing(dive):
    run_cli("export", dive)
    assert read_csv(dive / "export/tracks.csv")[-1]["species"] == f"'{FORMULA}"
    assert "--overwrite" in run_cli_expecting_error("export", dive)
    assert "own file" in run_cli_expecting_error(
        "export", dive, "--out", dive / "dive.sqlite", "--overwrite"
    )


def test_viame_frames_are_constant_rate_samples_across_a_gap(tmp_path):
    times = [*(frame / 25 for frame in range(50)), 1.961, *(4 + frame / 25 for frame in range(50))]
    write_dive(
        tmp_path,
        {1: create_linear_path(100 + 100j, 25)},
        times_s=times,
        telemetry=lambda t: {"depth_m": t},
    )
    run_cli("export", tmp_path, "--format", "viame")
    actual = read_detections(tmp_path / "export/viame.csv")  # which takes frame / fps, as DIVE does
    assert len(actual) == 100
    assert [item.time_s for item in actual] == pytest.approx(times[:50] + times[51:], abs=0.02)
    assert [item.command.box[0] for item in actual[49:51]] == [124, 175]
    telemetry = read_csv(tmp_path / "export/frame-metadata.csv")
    assert (telemetry[50]["frame"], telemetry[50]["depth_m"]) == ("100", "4.0")


def test_viame_uses_the_higher_of_two_equally_common_rates(tmp_path):
    times = [0, 0.04, 0.08, 0.28, 0.48]
    write_dive(tmp_path, {1: create_linear_path(100 + 100j, 25)}, times_s=times)
    run_cli("export", tmp_path, "--format", "viame")
    actual = read_detections(tmp_path / "export/viame.csv")
    assert [item.time_s for item in actual] == pytest.approx(times, abs=0.02)


def test_directory_export_continues_after_a_corrupt_dive(tmp_path):
    for name in ("day 1/a", "b", "bad"):
        write_dive(tmp_path / "dives" / name, {1: create_linear_path(100 + 100j)}, 0.2)
    (tmp_path / "dives/bad/dive.sqlite").write_text("lost")
    result = run_cli("export", tmp_path / "dives", "--out", tmp_path / "out", expected_status=1)
    assert "bad was left out" in result.stderr
    assert [len(read_csv(tmp_path / f"out/{n}/tracks.csv")) for n in ("day 1/a", "b")] == [5, 5]


def test_rows_are_unchanged_across_chunk_boundaries(tmp_path, monkeypatch):
    fish = {
        key: create_linear_path(100 * key + 100j, interval_s=(0.1 * key, 0.7)) for key in (1, 2, 3)
    }
    telemetry = lambda t: {"depth_m": t} if t < 0.5 else {}  # noqa: E731
    write_dive(tmp_path, fish, 1, telemetry=telemetry, species={2: "Cod, young"})
    monkeypatch.setattr("finwake.pipeline.storage.database.CHUNK_ROWS", 4)
    with DiveDatabase(tmp_path) as database:
        write_tracks_csv(tmp_path / "tracks.csv", database)
        expected = [
            (str(row.frame), str(row.x), row.species, str(frame.telemetry.get("depth_m", "")))
            for frame, rows in database.iter_frames_with_tracks()
            for row in rows
        ]
    actual = read_csv(tmp_path / "tracks.csv")
    assert [(row["frame"], row["x"], row["species"], row["depth_m"]) for row in actual] == expected


def test_export_rewrites_a_missing_tracks_csv(dive):
    assert not (dive / "tracks.csv").exists()
    run_cli("export", dive, "--format", "mot")
    assert read_csv(dive / "tracks.csv")[-1]["species"] == f"'{FORMULA}"
