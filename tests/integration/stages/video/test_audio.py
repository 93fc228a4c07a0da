import subprocess

import av
import numpy as np
import pytest
from cli_runner import run_cli

from finwake.stages.video.audio import read_audio_streams
from finwake.stages.video.multi_file import Chapter
from finwake.stages.video.writer import write_video

BEEP_S = 0.6


def create_beep_video(path, *options):
    """Write one second of video, with a beep that begins at `BEEP_S`."""
    beep = f"aevalsrc='gte(t,{BEEP_S})*sin(3000*t)/2':s=44100:d=1"
    inputs = ["-f", "lavfi", "-i", "testsrc2=160x120:25:d=1", "-f", "lavfi", "-i", beep]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *options, path], check=True)
    return path


def find_beep_times_s(path, track=0):
    """Return the start time of each beep, relative to the first video frame."""
    with av.open(path) as container:
        frames = list(container.decode(video=0, audio=track))
    first_s = next(frame.time for frame in frames if isinstance(frame, av.VideoFrame))
    audio_frames = [frame for frame in frames if isinstance(frame, av.AudioFrame)]
    loud = np.array([np.abs(frame.to_ndarray()).max() > 0.1 for frame in audio_frames], int)
    return [
        audio_frames[index].time - first_s for index in np.flatnonzero(np.diff(loud, prepend=0) > 0)
    ]


@pytest.mark.parametrize(
    ("name", "options", "out"),
    [
        ("in.mp4", [], "out.mp4"),
        ("in.mov", ["-c:a", "pcm_s16le", "-ac", "6"], "out.mp4"),
        ("in.ts", ["-output_ts_offset", "500"], "out.mkv"),
        ("in.avi", ["-c:a", "pcm_u8"], "out.mov"),
    ],
)
def test_enhance_keeps_audio_synchronized(tmp_path, name, options, out):
    run_cli("enhance", create_beep_video(tmp_path / name, *options), "--out", tmp_path / out)
    assert find_beep_times_s(tmp_path / out) == pytest.approx([BEEP_S], abs=0.05)


def test_render_keeps_audio(tmp_path):
    run_cli(
        "track",
        create_beep_video(tmp_path / "in.mp4"),
        "--box=9,9,30,20",
        "--out",
        tmp_path / "dive",
    )
    run_cli("render", tmp_path / "dive")
    assert find_beep_times_s(tmp_path / "dive" / "annotated.mp4") == pytest.approx(
        [BEEP_S], abs=0.05
    )


def test_chapter_without_audio_is_filled_with_silence(tmp_path):
    loud, silent = (
        create_beep_video(tmp_path / "loud.mp4"),
        create_beep_video(tmp_path / "silent.mp4", "-an"),
    )
    chapters = [Chapter(path, start_s) for start_s, path in enumerate([silent, loud] * 2)]
    images = [(index / 5, np.zeros((16, 16, 3), np.uint8)) for index in range(20)]
    write_video(tmp_path / "out.mp4", images, 5, audio_streams=read_audio_streams(chapters))
    assert find_beep_times_s(tmp_path / "out.mp4") == pytest.approx(
        [1 + BEEP_S, 3 + BEEP_S], abs=0.05
    )


@pytest.mark.parametrize("first_starts_s", [2, 100])
def test_audio_stays_synchronized_across_clock_reset(tmp_path, first_starts_s):
    options = "-vf", "tpad=stop_duration=1", "-output_ts_offset"
    parts = [create_beep_video(tmp_path / f"{s}.ts", *options, str(s)) for s in (first_starts_s, 0)]
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    run_cli("enhance", tmp_path / "in.ts", "--out", tmp_path / "out.mp4")
    assert find_beep_times_s(tmp_path / "out.mp4") == pytest.approx([BEEP_S, 2 + BEEP_S], abs=0.05)


def test_enhance_keeps_every_audio_stream(tmp_path):
    tracks = "-map", "0", "-map", "1", "-map", "1", "-filter:a:0", "volume=0"
    run_cli(
        "enhance", create_beep_video(tmp_path / "in.mkv", *tracks), "--out", tmp_path / "out.mp4"
    )
    assert find_beep_times_s(tmp_path / "out.mp4") == []
    assert find_beep_times_s(tmp_path / "out.mp4", 1) == pytest.approx([BEEP_S], abs=0.05)


def test_truncated_video_keeps_audio(tmp_path):
    content = create_beep_video(tmp_path / "in.mkv").read_bytes()
    (tmp_path / "in.mkv").write_bytes(content[: len(content) * 9 // 10])
    run_cli("enhance", tmp_path / "in.mkv", "--out", tmp_path / "out.mp4")
    assert find_beep_times_s(tmp_path / "out.mp4") == pytest.approx([BEEP_S], abs=0.05)
