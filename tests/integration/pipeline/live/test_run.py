"""`finwake live` as a user runs it, with third-party programs as its cameras."""

import os
import signal
import socket
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import msgspec
import psutil
import pytest
import zmq
from cli_runner import FINWAKE_EXECUTABLE, read_csv, run_cli, run_cli_expecting_error
from live_harness import (
    FPS,
    FRAME_SIZE,
    TIMEOUT_S,
    assert_frames_match_video,
    get_true_box,
    read_frame_times,
    start_camera,
    start_console_command,
    start_first_track,
    start_live_run,
    start_process,
    start_sender,
    wait_until,
)

from benchmarks.common.harness import HOST, find_free_port, is_port_open
from finwake.pipeline.storage.database import DiveDatabase
from finwake.simulators.vehicle import generate_telemetry
from finwake.stages.core.boxes import compute_iou
from finwake.stages.video.reader import VideoReader

FFMPEG = "ffmpeg -v error -re -f lavfi -i testsrc2=size={size}:rate={rate} -g 10 -threads 1"
GSTREAMER = "gst-launch-1.0 -q videotestsrc is-live=true ! video/x-raw,width=160,height=120,"
GSTREAMER += "framerate=15/1,format=I420 !"
TO_RTP = "-rtpflags skip_rtcp -f rtp rtp://{host}:{port}"
TO_SINK = "pt=96 ! udpsink host={host} port={port}"
SENDERS = {
    "ffmpeg-mjpeg": f"{FFMPEG} -c:v mjpeg -huffman default -pix_fmt yuvj420p {TO_RTP}",
    "gstreamer-mjpeg": f"{GSTREAMER} jpegenc ! rtpjpegpay {TO_SINK}",
    "ffmpeg-h264-b-frames": f"{FFMPEG} -c:v libx264 -preset veryfast -bf 2 {TO_RTP}",
    "ffmpeg-h265": f"{FFMPEG} -c:v libx265 -preset ultrafast -tune zerolatency {TO_RTP}",
    "gstreamer-h264": f"{GSTREAMER} x264enc tune=zerolatency key-int-max=10"
    f" ! rtph264pay config-interval=1 {TO_SINK}",
    "gstreamer-h265": f"{GSTREAMER} x265enc tune=zerolatency speed-preset=ultrafast key-int-max=10"
    f" ! rtph265pay config-interval=1 {TO_SINK}",
}


def start_stream_sender(name, port, size="160x120", rate=15):
    return start_process(*SENDERS[name].format(size=size, rate=rate, host=HOST, port=port).split())


@pytest.mark.parametrize("name", SENDERS)
def test_live_joins_third_party_stream_midway(tmp_path, name):
    port = find_free_port(socket.SOCK_DGRAM)
    with start_stream_sender(name, port):
        with socket.socket(type=socket.SOCK_DGRAM) as first_listener:
            first_listener.bind((HOST, port))
            first_listener.settimeout(TIMEOUT_S)
            first_listener.recv(1)
        with start_live_run(tmp_path, url=f"rtp://{HOST}:{port}") as run:
            run.wait_for_frames(20)
            run.stop()
    assert_frames_match_video(run.dive_directory, 5)


def test_live_survives_camera_restart_with_new_format(tmp_path):
    with start_live_run(tmp_path) as run:
        wait_until(lambda: f"udp://127.0.0.1:{run.camera_port}" in run.read_output(), "advice")
        h264, h265 = "ffmpeg-h264-b-frames", "ffmpeg-h265"
        for name, size, rate in ((h264, "160x120", 15), (h264, "320x200", 25), (h265, "96x64", 20)):
            with start_stream_sender(name, run.camera_port, size, rate):
                run.wait_for_frames(15)
            wait_until(lambda: not run.get_status()["links"]["video"]["up"], "silence")
            assert "it has stopped" in run.get_status()["links"]["video"]["advice"]
        run.stop(signal.SIGTERM)
    assert_frames_match_video(run.dive_directory, 10)
    assert (run.dive_directory / "video-2.mkv").exists()
    steps = [
        after - before for before, after in pairwise(read_frame_times(run.dive_directory).values())
    ]
    assert min(steps) > 0
    assert max(steps) > 1


def test_rtsp_reconnects_without_leaking_password(tmp_path):
    port, secret = find_free_port(), "hunter2"
    url = f"rtsp://pilot:{secret}@{HOST}:{port}/video"
    (config := tmp_path / "mediamtx.yml").write_text(
        f"{{rtspAddress: '{HOST}:{port}', rtspTransports: [tcp], paths: {{video: }},"
        f" authInternalUsers: [{{user: pilot, pass: {secret},"
        " permissions: [{action: publish}, {action: read}]}]}"
    )
    only_rtsp = {f"MTX_{name}": "no" for name in ("RTMP", "HLS", "WEBRTC", "SRT", "MOQ")}
    publish = FFMPEG.format(size="160x120", rate=15) + " -c:v libx264 -tune zerolatency"
    with start_live_run(tmp_path, url=url) as run:
        wait_until(lambda: "refused" in run.read_output(), "advice")
        displayed = str(run.get_status())
        for silent_s in (0, 7):
            with start_process(
                "mediamtx", config, env=os.environ | only_rtsp, cwd=tmp_path
            ) as server:
                wait_until(lambda: is_port_open(port), "mediamtx")
                with start_process(*publish.split(), "-rtsp_transport", "tcp", "-f", "rtsp", url):
                    run.wait_for_frames(15)
                    server.send_signal(signal.SIGSTOP)  # like a cut tether, it closes no socket
                    wait_until(
                        lambda: (run.get_status()["video"]["silent_s"] or 0) > silent_s,  # noqa: B023
                        "silence",
                    )
        assert not run.get_status()["stages"]["capture"]["restarts"]
        run.stop()
    assert_frames_match_video(run.dive_directory, 10)
    assert secret not in displayed + run.read_output()
    assert not any(secret.encode() in path.read_bytes() for path in run.dive_directory.iterdir())


def test_dive_stores_and_replays_commands_markers_and_telemetry(tmp_path):
    feed = f"tcp://{HOST}:{find_free_port()}"
    hours = [datetime.now(UTC) + timedelta(hours=step - 0.5) for step in range(3)]
    table = ["utc,current_m_s", *(f"{item.isoformat()},0.35" for item in hours)]
    (current := tmp_path / "current.csv").write_text("\n".join(table))
    with (
        start_live_run(tmp_path, "--feed", feed, "--current", current) as run,
        zmq.Context() as context,
        context.socket(zmq.SUB) as subscriber,
        start_sender(generate_telemetry(), run.mavlink_port),
    ):
        subscriber.subscribe(b"")
        subscriber.connect(feed)
        subscriber.rcvtimeo = 1000 * TIMEOUT_S
        wait_until(lambda: run.get_status()["telemetry"]["depth_m"], "telemetry")
        with start_camera(run):
            assert start_first_track(run) == 1
            mark = run.post_command("mark", label="=feeding")[1]
            while not (published := msgspec.msgpack.decode(subscriber.recv()))["tracks"]:
                pass
            run.wait_for_frames(FPS)
            stages = run.get_status()["stages"]
            assert {child.pid for child in psutil.Process(run.process.pid).children()} == {
                item["pid"] for item in stages.values() if item["restarts"] == 0
            }
            rows = run.stop()
    first, last = rows[0], rows[-1]
    assert (published["frame"], published["width"]) == (int(first["frame"]), FRAME_SIZE[0])
    assert published["tracks"][0]["x"] == float(first["x"])
    assert (
        compute_iou([float(last[side]) for side in "xywh"], get_true_box(int(last["frame"]))) > 0.3
    )
    assert 10 < float(first["water_temp_c"]) < 12
    assert first["current_m_s"] == "0.35"
    assert abs(datetime.fromisoformat(last["utc"]).timestamp() - time.time()) < TIMEOUT_S
    with DiveDatabase(run.dive_directory) as database:
        assert database.get_markers() == [(mark["frame"], mark["time_s"], "=feeding")]

    run_cli("track", run.dive_directory, "--out", tmp_path / "again")
    replay_directory = read_csv(tmp_path / "again" / "tracks.csv")
    assert replay_directory[0] == first
    assert int(replay_directory[-1]["frame"]) >= int(last["frame"])


def test_run_without_video_retains_only_named_dive(tmp_path):
    duration_arguments = (
        f"rtp://{HOST}:0",
        "--mavlink",
        "none",
        "--http",
        f"{HOST}:0",
        "--duration",
        0.5,
    )
    output = run_cli("live", *duration_arguments, cwd=tmp_path).stdout
    assert time.strftime("Recording to dives/%Y-", time.gmtime()) in output
    assert "Video Streams" in output
    assert not list((tmp_path / "dives").iterdir())
    run_cli("live", *duration_arguments, "--out", tmp_path / "named")
    assert read_csv(tmp_path / "named" / "tracks.csv") == []
    assert "exists" in run_cli_expecting_error(
        "live", *duration_arguments, "--out", tmp_path / "named"
    )


def test_boxes_match_video_with_non_square_pixels(tmp_path):
    wide_box = f"{FFMPEG} -vf setsar=3/2 -c:v libx264 -preset ultrafast -tune zerolatency {TO_RTP}"
    with start_live_run(tmp_path) as run:
        command = wide_box.format(size="160x120", rate=15, host=HOST, port=run.camera_port)
        with start_process(*command.split()):
            run.wait_for_frames(5)
        run.stop()
    with (
        DiveDatabase(run.dive_directory) as database,
        VideoReader(run.dive_directory / "video.mkv") as video,
    ):
        assert database.get_metadata().source.width == video.width == 240


def test_expired_current_table_is_reported(tmp_path):
    (table := tmp_path / "tide.csv").write_text("utc,current_m_s\n2020-01-01T00:00:00Z,0.3\n")
    with start_live_run(tmp_path, "--current", table) as run:
        wait_until(lambda: "has no reading for" in run.read_output(), "advice")


def test_missing_usb_camera_is_retried(tmp_path):
    with start_live_run(tmp_path, url="/dev/finwake-unplugged") as run:
        wait_until(lambda: "plug the camera in" in run.read_output(), "advice")


def test_invalid_address_is_rejected_before_dive_is_created(tmp_path):
    assert "finwake track" in run_cli_expecting_error("live", "dive.mp4", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_simulate_commands_stream_through_impaired_link(tmp_path, reef_video):
    with start_live_run(tmp_path) as run:
        to = f"{HOST}:{run.mavlink_port}"
        with start_process(FINWAKE_EXECUTABLE, "simulate", "vehicle", "--to", to):
            invalid_arguments = "--loss", 0.03, "--jitter", 20, "--blackout", 0.3, 0.2
            run_cli(
                "simulate",
                "camera",
                reef_video,
                "--to",
                f"rtp://{HOST}:{run.camera_port}",
                *invalid_arguments,
            )
            wait_until(lambda: run.get_status()["links"]["vehicle"]["up"], "the vehicle")
        assert run.get_status()["video"]["lost_packets"] > 0
        run.stop()
    assert_frames_match_video(run.dive_directory, 5)


def test_simulated_camera_defaults_to_reef_scene(tmp_path):
    with start_live_run(tmp_path) as run:
        run_cli("simulate", "camera", "--to", f"{HOST}:{run.camera_port}", "--duration", 0.5)
        wait_until(lambda: run.get_frame_count() == 15, "half a second of video")


def test_live_demo_finds_fish_and_leaves_no_process(tmp_path):
    with start_console_command(tmp_path, "demo", "--live") as run:
        children = psutil.Process(run.process.pid).children()
        wait_until(
            lambda: run.get_status()["found"] and run.get_status()["telemetry"]["depth_m"], "a fish"
        )
        assert run.stop()[-1]["depth_m"]
    assert not any(child.is_running() for child in children)


def test_demo_dive_is_separate_from_real_dives(tmp_path):
    output = run_cli(
        "demo", "--live", "--http", f"{HOST}:0", "--duration", 0.1, cwd=tmp_path
    ).stdout
    assert "Recording to demo/live/" in output
    assert [item.name for item in tmp_path.iterdir()] == ["demo"]
