import csv
import json
import shutil
from pathlib import Path

import msgspec
import pytest
from cli_runner import read_csv, run_cli, run_cli_expecting_error
from synthetic_dives import create_linear_path, write_dive

from finwake.pipeline.storage.corrections import SetSpecies, TrackReference, write_corrections
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.metadata import VideoFileInfo

FIXTURES = Path(__file__).parents[4] / "fixtures" / "format-1"


def create_dive(directory, second_path="/videos/b.mp4", second_size=(640, 360)):
    """Two files of 25 frames each. The fish's left edge is at 100 + the dive's frame number."""
    write_dive(
        directory, {1: create_linear_path(125 + 110j, 25)}, 2, telemetry=lambda t: {"depth_m": t}
    )
    width, height = second_size
    first = VideoFileInfo(path="/videos/a.mp4", fingerprint="none", width=640, height=360)
    second = VideoFileInfo(
        path=second_path, fingerprint="2", width=width, height=height, start_s=1.0
    )
    with DiveDatabase(directory, writable=True) as store:
        store.update_metadata(
            **msgspec.to_builtins({"source": first, "chapters": [second]}), start_utc_s=0
        )
    write_corrections(directory, [SetSpecies(TrackReference(0, (100, 100, 50, 20)), "cod")])
    return directory


def read_rows(path):
    return [row for row in csv.reader(path.read_text().splitlines()) if row[0][0] != "#"]


def test_each_file_is_exported_in_its_own_frames_and_times(tmp_path):
    export_directory = create_dive(tmp_path) / "export"
    for export_format in ("csv", "mot", "viame", "via"):
        run_cli("export", tmp_path, "--format", export_format)
    assert {path.name for path in export_directory.iterdir()} == {"a", "b", "tracks.csv"}
    for name, start_frame in (("a", 0), ("b", 25)):
        directory = export_directory / name
        expected = [(frame, 100 + start_frame + frame) for frame in range(25)]
        mot, viame = read_rows(directory / "mot.txt"), read_rows(directory / "viame.csv")
        assert [(int(row[0]) - 1, float(row[2]) - 1) for row in mot] == expected
        assert [(int(row[2]), float(row[3])) for row in viame] == expected
        assert (viame[1][1], viame[1][9]) == ("00:00:00.040", "cod")
        via = read_csv(directory / "via.csv")
        assert [json.loads(row["file_attributes"])["frame"] for row in via] == [*range(25)]
        metadata = read_csv(directory / "frame-metadata.csv")[0]
        assert (metadata["frame"], float(metadata["depth_m"])) == ("0", start_frame / 25)
    row = read_csv(export_directory / "b/tracks.csv")[1]
    assert [row[key] for key in ("frame", "time_s", "depth_m")] == ["1", "0.04", "1.04"]
    assert row["utc"] == "1970-01-01T00:00:01.040Z"


def test_boxes_are_scaled_to_the_size_of_their_file(tmp_path):
    run_cli("export", create_dive(tmp_path, second_size=(1280, 720)), "--format", "viame")
    corners = read_rows(tmp_path / "export/b/viame.csv")[0][3:7]
    assert [*map(float, corners)] == [250, 200, 350, 240]


def test_dropped_frames_at_a_file_boundary_do_not_shift_the_numbering(tmp_path):
    with DiveDatabase(create_dive(tmp_path), writable=True) as store:
        for table in ("boxes", "frames"):
            store.execute_query(f"DELETE FROM {table} WHERE frame BETWEEN 23 AND 26")
    run_cli("export", tmp_path, "--format", "mot")
    assert read_rows(tmp_path / "export/b/mot.txt")[0][:3] == ["3", "1", "128.0"]


@pytest.mark.parametrize(("path", "name"), [("/other/A.mov", "2-A"), ("/videos/..", "2-")])
def test_directory_names_are_unique_and_inside_the_output_directory(tmp_path, path, name):
    dive = create_dive(tmp_path / "dive", path)
    run_cli("export", dive, "--format", "mot", "--out", tmp_path / "out/gt.txt")
    actual = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("gt.txt")}
    assert actual == {"out/1-a/gt.txt", f"out/{name}/gt.txt"}


def test_existing_export_of_a_later_file_is_refused_before_any_write(tmp_path):
    run_cli("export", create_dive(tmp_path), "--format", "mot")
    (tmp_path / "export/a/mot.txt").unlink()
    assert "--overwrite" in run_cli_expecting_error("export", tmp_path, "--format", "mot")
    assert not (tmp_path / "export/a/mot.txt").exists()


def test_released_dive_is_split_where_its_first_file_ends(tmp_path):
    dive = shutil.copytree(FIXTURES / "batch/GH010042", tmp_path / "dive")
    run_cli("export", dive, "--format", "mot")
    first, second = (read_rows(dive / f"export/GH0{n}0042/mot.txt") for n in (1, 2))
    joined = first + [[str(int(frame) + 15), *rest] for frame, *rest in second]
    expected = read_rows(FIXTURES / "expected/batch/GH010042/export/mot.txt")
    assert [row[:7] for row in joined] == [row[:7] for row in expected]  # the class follows
    assert (first[-1][0], second[0][0]) == ("15", "1")
