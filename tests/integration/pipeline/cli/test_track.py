import sqlite3
from contextlib import closing

import pytest
from cli_runner import format_box_option, read_csv, run_cli, run_cli_expecting_error
from ffmpeg_videos import run_ffmpeg

from finwake.pipeline import Tracker
from finwake.simulators.scene.scenarios import create_occlusion_scene
from finwake.stages.core.boxes import compute_iou
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.writer import write_video

COLUMNS = ["frame", "time_s", "track_id", "x", "y", "w", "h", "status", "confidence"]
BOX = ["--box", "97,62,74,34"]


def parse_box(row):
    return tuple(float(row[column]) for column in "xywh")


@pytest.mark.parametrize("discover", [False, True])
def test_processes_and_tracker_give_the_same_rows(tmp_path, discover):
    scene, video = create_occlusion_scene(1, 0.8), tmp_path / "hiding.mp4"
    write_video(video, scene, scene.fps)
    box, choice = scene.get_ground_truth(0)[0].box, "--discover" if discover else "--no-discover"
    run_cli(
        "track", video, *format_box_option(box), choice, "--seed", 7, "--out", tmp_path / "dive"
    )
    tracker, expected = Tracker(seed=7, discover=discover), []
    with VideoReader(video) as reader:
        for frame in reader:
            new_boxes = [box] if frame.index == 0 else []
            expected += (
                tracker.follow(reader.convert_frame(frame), new_boxes, frame.time_s)
                + tracker.earlier
            )
    expected.sort(key=lambda row: (row.frame, row.track_id))
    rows = read_csv(tmp_path / "dive" / "tracks.csv")
    assert list(rows[0])[:9] == COLUMNS
    assert [(int(r["frame"]), int(r["track_id"]), parse_box(r), r["status"]) for r in rows] == [
        (row.frame, row.track_id, row.box, row.status) for row in expected
    ]
    assert {row.status for row in expected} == {"seen", "predicted"}


def test_a_run_repeats_exactly_and_only_overwrites_when_asked(tmp_path, reef_video):
    command = ["track", reef_video, *BOX, "--out", tmp_path]
    assert "1 fish through 60 frames" in run_cli(*command).stdout
    first = (tmp_path / "tracks.csv").read_bytes()
    assert "--overwrite" in run_cli_expecting_error(*command)
    assert "outside" in run_cli_expecting_error(*command, "--overwrite", "--box", "900,0,9,9")
    assert (tmp_path / "tracks.csv").read_bytes() == first
    run_cli(*command, "--overwrite")
    assert (tmp_path / "tracks.csv").read_bytes() == first
    with closing(sqlite3.connect(tmp_path / "dive.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
        metadata = dict(db.execute("SELECT * FROM about"))
    assert '"seed": 0' in metadata["settings"]
    assert reef_video.name in metadata["source"]
    assert metadata["finwake_version"].strip('"') in run_cli("--version").stdout


def test_box_schedule_is_relative_to_first_frame(tmp_path, reef, reef_video):
    video, dive = tmp_path / "dive #1 50% été.mkv", tmp_path / "out #1 50% été?"
    run_ffmpeg("-i", reef_video, "-c", "copy", "-output_ts_offset", "68.7", f"file:{video}")
    boxes = format_box_option(reef.get_ground_truth(10)[0].box, 10) + format_box_option(
        reef.get_ground_truth(31)[1].box, "00:01.05"
    )
    run_cli("track", video, *boxes, "--box", "-10,300,50,40@59", "--out", dive)
    rows = read_csv(dive / "tracks.csv")
    first_rows = {
        row["track_id"]: (int(row["frame"]), float(row["time_s"])) for row in reversed(rows)
    }
    assert first_rows == {"1": (10, 0.333), "2": (31, 1.033), "3": (59, 1.967)}
    assert parse_box(rows[-1]) == (0, 300, 40, 40)
    assert compute_iou(parse_box(rows[-2]), reef.get_ground_truth(59)[1].box) > 0.6


def test_point_prompt_starts_one_track(tmp_path, reef, reef_video):
    x, y, width, height = reef.get_ground_truth(5)[1].box
    run_cli(
        "track", reef_video, "--point", f"{x + width / 3},{y + height / 2}@5", "--out", tmp_path
    )
    rows = read_csv(tmp_path / "tracks.csv")
    assert {row["track_id"] for row in rows} == {"1"}
    assert compute_iou(parse_box(rows[0]), (x, y, width, height)) > 0.5


def test_sparse_detections_give_one_track_per_fish_with_species(tmp_path, reef, reef_video):
    lines = ["# metadata,fps: 1"]
    for number, (second, fish, name) in enumerate(
        [(0, 0, "wrasse"), (1, 0, "wrasse"), (1, 1, "bream")]
    ):
        x, y, width, height = reef.get_ground_truth(30 * second)[fish].box
        lines.append(f"{number},a.jpg,{second},{x},{y},{x + width},{y + height},1,-1,{name},0.9")
    (tmp_path / "boxes.csv").write_text("\n".join(lines))
    run_cli("track", reef_video, "--detections", tmp_path / "boxes.csv", "--out", tmp_path / "dive")
    rows = read_csv(tmp_path / "dive" / "tracks.csv")
    assert {(row["track_id"], row["species"]) for row in rows} == {("1", "wrasse"), ("2", "bream")}
    assert len(rows) == 60 + 30


def test_truncated_video_is_tracked_with_warning(tmp_path, reef_video):
    video = tmp_path / "cut.mkv"
    run_ffmpeg("-i", reef_video, "-g", "5", video)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "cut short" in run_cli("track", video, *BOX, "--out", tmp_path / "dive").stderr
    assert 15 < len(read_csv(tmp_path / "dive" / "tracks.csv")) < 45


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--box", "700,10,30,30"], "outside the 640×360 frame"),
        (["--point", "700,10"], "outside the 640×360 frame"),
        (["--box", "1,1,30,30@60"], "frame 60 is past the end"),
        (["--box", "1,1,30,30@0:02.5"], "2.5 s is past the end"),
        (["--box", "1,1,30"], "X,Y,W,H"),
        (["--box", "1,1,nan,30"], "X,Y,W,H"),
        (["--box", "1,1,-5,30"], "at least 2 pixels"),
        (["--box", "1,1,30,30@1.5"], "frame number or MM:SS.s"),
        ([*BOX, "--method", "kalman"], "kalman"),
        (["--sensitivity", "nan"], "sensitivity"),
        (["--detections", "missing.csv"], "missing.csv"),
    ],
)
def test_invalid_input_prints_one_line_and_creates_no_output(tmp_path, reef_video, flags, cause):
    assert cause in run_cli_expecting_error("track", reef_video, *flags, "--out", tmp_path / "dive")
    assert not (tmp_path / "dive").exists()


def test_non_video_file_prints_one_error_line(tmp_path):
    (tmp_path / "dive.mp4").write_text("not a video")
    assert "is not a video" in run_cli_expecting_error(
        "track", tmp_path / "dive.mp4", *BOX, "--out", tmp_path / "d"
    )
    assert "not exist" in run_cli_expecting_error(
        "track", tmp_path / "gone.mp4", *BOX, "--out", tmp_path / "d"
    )


def test_flags_override_config_file(tmp_path, reef_video):
    config = tmp_path / "finwake.toml"
    config.write_text('box = ["97,62,74,34@50"]\nout = "from-file"\nseed = 3\n', "utf-8-sig")
    run_cli("track", reef_video, "--config", config, "--out", "from-flag", cwd=tmp_path)
    assert len(read_csv(tmp_path / "from-flag" / "tracks.csv")) == 10
    assert not (tmp_path / "from-file").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("sed = 3", "unknown key, sed; did you mean seed"), ("seed = 1.5", "seed"), ("seed", "TOML")],
)
def test_invalid_config_file_error_names_cause(tmp_path, reef_video, text, cause):
    (tmp_path / "c.toml").write_text(text)
    flags = [*BOX, "--out", tmp_path / "dive", "--config", tmp_path / "c.toml"]
    assert cause in run_cli_expecting_error("track", reef_video, *flags)
