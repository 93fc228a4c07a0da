"""A received dive may contain symbolic links, named pipes and oversized files."""

import os
import shutil
from pathlib import Path

import pytest
from cli_runner import read_csv, run_cli, run_cli_expecting_error

from finwake.pipeline.utils.files import write_atomically

FIXTURES = Path(__file__).parents[3] / "fixtures" / "format-1"
VIDEO = FIXTURES / "videos/reef.mp4"


@pytest.fixture
def dive(tmp_path):
    shutil.copytree(FIXTURES / "videos", tmp_path / "videos")
    return shutil.copytree(FIXTURES / "replay", tmp_path / "dive")


@pytest.fixture
def outside(tmp_path):
    (directory := tmp_path / "outside").mkdir()
    return directory


def create_sparse_file(path):
    with path.open("wb") as file:
        file.truncate(50 * 10**9)


@pytest.mark.parametrize("kind", ["link", "pipe", "directory"])
def test_lock_that_is_not_a_regular_file_is_refused(dive, outside, kind):
    create = {"link": lambda path: path.symlink_to(outside / "marker"), "pipe": os.mkfifo}
    create.get(kind, Path.mkdir)(dive / ".lock")
    assert ".lock is not a regular file" in run_cli_expecting_error(
        "track", VIDEO, "--out", dive, "--overwrite"
    )
    assert not any(outside.iterdir())


def test_track_writes_through_no_dangling_link(dive, outside, tmp_path):
    (output_directory := tmp_path / "retracked").mkdir()
    names = "dive.sqlite dive.sqlite-wal dive.sqlite-shm dive.sqlite-journal tracks.csv"
    names += " corrections.json context.json readings.npz resume.zip .resume.zip report.html"
    for name in names.split():
        (output_directory / name).symlink_to(outside / name)
    run_cli("track", dive, "--out", output_directory)
    run_cli("report", output_directory)
    assert not any(outside.iterdir())
    assert "Señorita" in {row["species"] for row in read_csv(output_directory / "tracks.csv")}


def test_linked_store_is_copied_before_it_is_written(outside, tmp_path):
    dive = shutil.copytree(FIXTURES / "live", tmp_path / "live")
    target = (dive / "dive.sqlite").rename(outside / "dive.sqlite")
    (dive / "dive.sqlite").symlink_to(target)
    expected = target.read_bytes()
    run_cli("track", dive, "--out", dive, "--overwrite")
    assert {path: path.read_bytes() for path in outside.iterdir()} == {target: expected}
    assert read_csv(dive / "tracks.csv")[-1]["depth_m"]


def test_linked_export_directory_is_refused_unless_it_is_given(dive, outside):
    (dive / "export").symlink_to(outside)
    assert "symbolic link" in run_cli_expecting_error("export", dive, "--overwrite")
    assert not any(outside.iterdir())
    run_cli("export", dive, "--out", dive / "export/tracks.csv")
    assert (outside / "tracks.csv").exists()


def test_temporary_file_is_not_written_through_a_link(dive, outside):
    with write_atomically(dive / "table.csv") as temporary_path:
        temporary_path.write_text("first")
    temporary_path.symlink_to(outside / "marker")
    with write_atomically(dive / "table.csv") as temporary_path:
        temporary_path.write_text("second")
    assert not any(outside.iterdir())


@pytest.mark.parametrize("name", ["corrections.json", "context.json", "readings.npz"])
@pytest.mark.parametrize(
    "create", [os.mkfifo, create_sparse_file, lambda path: path.symlink_to("/dev/zero")]
)
def test_unbounded_file_in_a_dive_is_refused_by_name(dive, name, create):
    (dive / name).unlink()
    create(dive / name)
    assert name in run_cli_expecting_error("export", dive)


@pytest.mark.parametrize("option", ["--config", "--detections", "--recordings"])
def test_unbounded_input_is_refused_at_its_limit(tmp_path, option):
    create_sparse_file(sparse_path := tmp_path / "large")
    for path in (sparse_path, "/dev/zero"):
        assert "over the limit" in run_cli_expecting_error(
            "track", VIDEO, option, path, "--out", tmp_path / "out"
        )


def test_deeply_nested_config_is_refused(tmp_path):
    (path := tmp_path / "a.toml").write_text("seed = " + "[" * 100_000)
    assert "is not TOML" in run_cli_expecting_error(
        "track", VIDEO, "--config", path, "--out", tmp_path / "out"
    )
