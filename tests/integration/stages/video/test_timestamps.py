import av
import numpy as np
import pytest
from ffmpeg_videos import create_counter_video, rewrite_timestamps, run_ffmpeg
from hypothesis import given
from hypothesis import strategies as st

from finwake.stages.video.audio import read_audio_streams
from finwake.stages.video.multi_file import Chapter, MultiFileVideoReader, compute_duration_s
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.timestamps import enforce_increasing_times, normalize_timestamps

B_FRAMES = "-c:v", "libx264", "-g", 20, "-x264-params", "bframes=3:b-adapt=0"
NO_B_FRAMES = "-c:v", "libx264", "-g", 20, "-bf", 0
FRAME_COUNT = 100
EVEN_TIMES_S = np.arange(FRAME_COUNT) / 25


def assert_times(path, expected_s, duration_tolerance_s=0.002):
    """Check reading, seeking, resuming and probing against `expected_s`."""
    with MultiFileVideoReader([Chapter(path)], expected_s[-1]) as reader:
        frames = [
            (frame.time_s, reader.convert_frame(frame).tobytes(), reader.get_position())
            for frame in reader.iter_frames()
        ]
        assert [time_s for time_s, *_ in frames] == pytest.approx(list(expected_s), abs=0.002)
        for index in (len(frames) - 1, 60, 3, 59, 61, 30, 40, 80, 81):
            frame = next(reader.iter_frames(frames[index][0]))
            assert (frame.time_s, reader.convert_frame(frame).tobytes()) == frames[index][:2]
        reader.seek_to_position(frames[90][2])
        assert [frame.time_s for frame in reader.iter_frames()] == [
            time_s for time_s, *_ in frames[91:]
        ]
    assert compute_duration_s([Chapter(path)]) == pytest.approx(
        expected_s[-1] + 0.04, abs=duration_tolerance_s
    )


@pytest.mark.parametrize(
    ("source_name", "encoder_options", "name"),
    [
        ("a.avi", B_FRAMES, "a.mp4"),
        ("a.avi", B_FRAMES, "a.mkv"),
        ("a.avi", ("-c:v", "mpeg4", "-bf", 2), "a.mov"),
        ("a.m2v", ("-bf", 2), "a.mp4"),
    ],
)
def test_remuxed_b_frames_keep_their_times(tmp_path, source_name, encoder_options, name):
    source = create_counter_video(tmp_path / source_name, *encoder_options)
    run_ffmpeg(
        *["-fflags", "+genpts"] * name.endswith("mkv"), "-i", source, "-c", "copy", tmp_path / name
    )
    assert_times(tmp_path / name, EVEN_TIMES_S)


def test_remuxed_elementary_stream_keeps_its_duration(tmp_path):
    run_ffmpeg(
        "-i", create_counter_video(tmp_path / "a.h264", *B_FRAMES), "-c", "copy", tmp_path / "a.mp4"
    )
    with VideoReader(tmp_path / "a.mp4") as reader:
        times_s = [frame.time_s for frame in reader]
    assert times_s[-1] == pytest.approx(3.96, abs=0.081)  # the edit list hides two frames
    assert np.diff(times_s)[4:] == pytest.approx(0.04)


@pytest.mark.parametrize("encoder_options", [NO_B_FRAMES, B_FRAMES], ids=["P", "B"])
@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
@pytest.mark.parametrize(
    ("packet_indices", "error_s"),
    [([30], 100), ([40], 0.5), ([60], 3), ([31], -1), ([50, 51, 52], 50), ([99], 100)],
)
def test_outlier_moves_no_other_frame(tmp_path, encoder_options, suffix, packet_indices, error_s):
    source = create_counter_video(tmp_path / "source.mp4", *encoder_options)
    path = rewrite_timestamps(
        source, tmp_path / f"a.{suffix}", dict.fromkeys(packet_indices, error_s)
    )
    assert_times(path, EVEN_TIMES_S, duration_tolerance_s=0.09)


@pytest.mark.parametrize("encoder_options", [NO_B_FRAMES, B_FRAMES], ids=["P", "B"])
@pytest.mark.parametrize("error_s", [100, 0.4])
def test_outlier_at_the_first_frame_moves_no_other(tmp_path, encoder_options, error_s):
    source = create_counter_video(tmp_path / "source.mp4", *encoder_options)
    path = rewrite_timestamps(source, tmp_path / "a.mkv", {0: error_s})
    assert_times(path, EVEN_TIMES_S, duration_tolerance_s=0.41)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
@pytest.mark.parametrize("error_s", [1, 100])
def test_timestamps_clamped_to_an_outlier_are_restored(tmp_path, name, error_s):
    filters = f"setpts='PTS+eq(N,20)*{error_s}/TB'"
    path = create_counter_video(
        tmp_path / name, *NO_B_FRAMES, "-vf", filters, "-vsync", "passthrough"
    )
    assert_times(path, EVEN_TIMES_S)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
@pytest.mark.parametrize("first_late_frame", [2, 50, 97])
def test_outage_keeps_its_duration_and_the_frame_rate(tmp_path, name, first_late_frame):
    filters = f"setpts='PTS+gte(N,{first_late_frame})*20/TB'"
    path = create_counter_video(tmp_path / name, *B_FRAMES, "-vf", filters, "-vsync", "vfr")
    assert_times(path, EVEN_TIMES_S + 20 * (np.arange(FRAME_COUNT) >= first_late_frame))
    with VideoReader(path) as reader:
        assert reader.fps == pytest.approx(25)


def test_time_lapse_with_b_frames_is_no_clock_reset(tmp_path):
    path = create_counter_video(
        tmp_path / "a.mkv", *B_FRAMES, "-vf", "setpts=PTS*50", "-r", 0.5, "-vsync", "vfr"
    )
    assert_times(path, EVEN_TIMES_S * 50, duration_tolerance_s=2)
    assert compute_duration_s([Chapter(path)]) == pytest.approx(200)


@pytest.mark.parametrize("stream_type", ["audio", "video"])
def test_outlier_does_not_move_the_audio(tmp_path, stream_type):
    inputs = "-f", "lavfi", "-i", "testsrc=s=64x48:d=2", "-f", "lavfi", "-i", "sine=d=2:r=48000"
    run_ffmpeg(*inputs, "-bf", 0, "-c:a", "pcm_s16le", tmp_path / "source.mkv")
    path = rewrite_timestamps(tmp_path / "source.mkv", tmp_path / "a.mkv", {20: 100}, stream_type)
    frames: list[av.AudioFrame] = list(read_audio_streams([Chapter(path)])[0])
    assert sum(frame.samples for frame in frames) == 2 * 48000
    assert frames[-1].time < 2


@given(st.integers(0, 59), st.floats(-1e5, 1e5).filter(lambda error_s: abs(error_s) > 6))
def test_any_large_outlier_is_repaired(index, error_s):
    stored_s = [500 + frame / 25 + error_s * (frame == index) for frame in range(60)]
    normalized = normalize_timestamps(((time_s, None) for time_s in stored_s), 0.04)
    assert [timestamp.time_s for timestamp, _ in normalized] == pytest.approx(
        500 + EVEN_TIMES_S[:60]
    )


@given(st.lists(st.none() | st.integers(-1000, 1000), max_size=60))
def test_any_timestamps_give_increasing_times(stored_s):
    normalized = normalize_timestamps(((time_s, None) for time_s in stored_s), 0.04)
    frames = enforce_increasing_times(
        ((timestamp.time_s, None) for timestamp, _ in normalized), 0.04
    )
    times_s = [time_s for time_s, _ in frames]
    assert len(times_s) == len(stored_s)
    assert (np.diff(times_s) > 0).all()


def read_times_s(path):
    with VideoReader(path) as reader:
        return [frame.time_s for frame in reader]


@pytest.mark.parametrize("encoder_options", [NO_B_FRAMES, B_FRAMES], ids=["P", "B"])
@pytest.mark.parametrize("frame_count", [2, 5, 8, 12])
def test_short_concatenated_segments_keep_their_intervals(tmp_path, encoder_options, frame_count):
    path = create_counter_video(tmp_path / "a.ts", *encoder_options, frame_count=frame_count)
    path.write_bytes(3 * path.read_bytes())
    assert read_times_s(path) == pytest.approx(EVEN_TIMES_S[: 3 * frame_count], abs=0.002)
    assert compute_duration_s([Chapter(path)]) == pytest.approx(3 * frame_count / 25, abs=0.002)


@given(st.lists(st.integers(2, 40), min_size=2, max_size=5))
def test_any_segments_with_one_start_time_are_continuous(frame_counts):
    stored_s = [1.4 + index / 25 for count in frame_counts for index in range(count)]
    normalized = normalize_timestamps(((time_s, None) for time_s in stored_s), 0.04)
    expected_s = 1.4 + np.arange(len(stored_s)) / 25
    assert [timestamp.time_s for timestamp, _ in normalized] == pytest.approx(expected_s)


def test_b_frames_at_a_higher_frame_rate_are_no_clock_reset():
    stored_s = [(start + offset) / 100 for start in range(0, 96, 4) for offset in (3, 1, 0, 2)]
    normalized = normalize_timestamps(((time_s, None) for time_s in stored_s), 0.04)
    assert [timestamp.time_s for timestamp, _ in normalized] == stored_s


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
@pytest.mark.parametrize(("packet_index", "error_s"), [(20, 2), (21, 1), (22, 100), (45, 2)])
def test_pts_and_dts_outlier_with_b_frames_moves_no_other_frame(
    tmp_path, suffix, packet_index, error_s
):
    source = create_counter_video(tmp_path / f"source.{suffix}", *B_FRAMES, frame_count=50)
    error = rf"eq(N\,{packet_index})*{error_s}/TB"
    path = tmp_path / f"a.{suffix}"
    run_ffmpeg("-i", source, "-c", "copy", "-bsf:v", f"setts=pts=PTS+{error}:dts=DTS+{error}", path)
    assert read_times_s(path) == pytest.approx(EVEN_TIMES_S[:50], abs=0.002)
    assert compute_duration_s([Chapter(path)]) == pytest.approx(2, abs=0.13)
