import subprocess
import sys

from cli_runner import read_csv, run_cli, run_cli_expecting_error
from ffmpeg_videos import write_block_video
from synthetic_dives import create_linear_path, write_dive
from telemetry_logs import NOON_UTC_S, write_qgc_subtitles

from finwake.pipeline import load_dive
from finwake.pipeline.storage.database import DiveDatabase
from finwake.stages.core.types import StartTrackCommand, StopTrackCommand
from finwake.stages.video.reader import VideoReader

BOX = "--box", "40,20,40,30"


def test_live_dive_replay_retains_commands(tmp_path):
    live = tmp_path / "live"
    live.mkdir()
    commands = {
        5: [StartTrackCommand((40, 20, 40, 30))],
        6: [StopTrackCommand()],
        70: [StartTrackCommand((1, 1, 9, 9))],
    }
    write_dive(
        live,
        {1: create_linear_path(60 + 35j)},
        video=write_block_video(live / "video.mkv"),
        size=(160, 120),
        telemetry=lambda t: {"depth_m": 25 * t},
        commands=commands,
        deterministic=False,
        discover=False,
        seed=7,
    )
    with DiveDatabase(live, writable=True) as database:
        database.add_marker(9, 0.36, "octopus")
        database.update_metadata(start_utc_s=NOON_UTC_S)
    assert "--overwrite" in run_cli_expecting_error("track", live, "--out", live)
    for source, out in ((live, tmp_path / "new"), (live / "video.mkv", live), (live, live)):
        run_cli("track", source, "--out", out, "--overwrite", "--no-discover")
        (row,) = read_csv(out / "tracks.csv")
        assert (row["frame"], row["depth_m"], row["utc"]) == (
            "5",
            "5.0",
            "2024-01-15T12:00:00.200Z",
        )
        assert load_dive(out).marks.label.tolist() == ["octopus"]
    assert load_dive(live).metadata.config.seed == 7


def test_two_file_live_dive_retains_outage_commands_and_size(tmp_path):
    video = write_block_video(tmp_path / "video.mkv")
    later = write_block_video(tmp_path / "video-2.mkv", filters="scale=320:240")
    commands = {60: [StartTrackCommand((40, 20, 40, 30))]}
    write_dive(tmp_path, {}, video=video, commands=commands, deterministic=False, discover=False)
    with DiveDatabase(tmp_path, writable=True) as database:
        source = {"path": str(later), "fingerprint": "", "width": 160, "height": 120}
        database.update_metadata(chapters=[source | {"start_s": 9}])
    run_cli("track", tmp_path, "--out", tmp_path / "new")
    dive = load_dive(tmp_path / "new")
    assert dive.tracks[["frame", "time_s", "x"]].iloc[0].tolist() == [60, 9.4, 40]
    assert (dive.tracks.x + dive.tracks.w).max() < 100


def test_log_is_joined_to_existing_dive_and_rendered(tmp_path):
    video, dive = write_block_video(tmp_path / "a.mp4"), tmp_path / "dive"
    run_cli("track", video, *BOX, "--out", dive)
    write_qgc_subtitles(tmp_path / "a.ass")
    output = run_cli("track", video, *BOX, "--out", dive).stdout
    assert "joined them again" in output and "a.ass" in output
    # The first sample is taken at the end of its event, 1 s into the video.
    depths = {float(row["time_s"]): row["depth_m"] for row in read_csv(dive / "tracks.csv")}
    assert (depths[0], depths[1], depths[1.4]) == ("", "11.0", "11.4")
    run_cli("render", dive)
    with VideoReader(dive / "annotated.mp4") as recording:
        captions = [recording.convert_frame(frame)[-14:].min(axis=2).max() for frame in recording]
    assert captions[0] < 200 < captions[-1]


def test_same_command_finishes_stopped_dive(tmp_path):
    command = "track", write_block_video(tmp_path / "a.mp4"), *BOX, "--out", tmp_path / "dive"
    run_cli(*command)
    with DiveDatabase(tmp_path / "dive", writable=True) as database:
        database.execute_query("DELETE FROM frames WHERE frame > 3")
        database.update_metadata(outcome="stopped")
    assert "through 50 frames" in run_cli(*command).stdout


def test_track_imports_no_unused_library(tmp_path):
    video = write_block_video(tmp_path / "a.mp4")
    run = "from finwake.pipeline.cli.main import main; import sys; main(); print(*sys.modules)"
    command = [sys.executable, "-c", run, "track", video, *BOX, "--out", tmp_path / "dive"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "av" in loaded
    assert not loaded & {"pandas", "pymavlink", "mcap", "pysubs2", "pynmea2", "distributed"}
