import pytest
from cli_runner import run_cli_expecting_error
from live_harness import start_live_run

from benchmarks.common.harness import HOST
from finwake.pipeline.live.directory import (
    check_dive_directory,
    create_dive_directory,
    prepare_dive_directory,
    remove_dive_if_empty,
)
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.errors import FinwakeError


def test_reviewed_dive_cannot_be_overwritten(tmp_path):
    (tmp_path / "corrections.json").write_text("[]")
    with pytest.raises(FinwakeError, match="has been reviewed"):
        check_dive_directory(tmp_path, overwrite=True)


@pytest.mark.parametrize("name", ["live.sqlite", "context.json", "readings.npz", "video-2.mkv"])
def test_previous_dive_files_are_deleted_only_with_overwrite(tmp_path, name):
    for file_name in (name, "notes.txt"):
        (tmp_path / file_name).touch()
    with pytest.raises(FinwakeError, match="--overwrite"):
        check_dive_directory(tmp_path, overwrite=False)
    check_dive_directory(tmp_path, overwrite=True)
    prepare_dive_directory(tmp_path, TrackerConfig(deterministic=False))
    assert {path.name for path in tmp_path.iterdir()} == {"dive.sqlite", "notes.txt"}


def test_running_dive_cannot_be_overwritten(tmp_path):
    ports = f"rtp://{HOST}:0", "--mavlink", "none", "--http", f"{HOST}:0", "--duration", 0.1
    with start_live_run(tmp_path) as run:
        assert "another run" in run_cli_expecting_error(
            "live", *ports, "--out", run.dive_directory, "--overwrite"
        )
        run.stop()


def test_only_dive_without_video_is_removed(tmp_path):
    recorded, empty = create_dive_directory(tmp_path), create_dive_directory(tmp_path)
    for dive in (recorded, empty):
        prepare_dive_directory(dive, TrackerConfig(deterministic=False))
    (recorded / "video.mkv").touch()
    assert [remove_dive_if_empty(path) for path in (recorded, empty)] == [False, True]
    assert {path.name for path in tmp_path.glob("*/*")} == {"dive.sqlite", "video.mkv"}
