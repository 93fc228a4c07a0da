import numpy as np
import pytest
from ffmpeg_videos import find_white_box, run_ffmpeg, write_block_video

from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.probing import probe_video
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.writer import write_video

EVEN_TIMES = [index / 25 for index in range(50)]
BLOCK = (40, 20, 40, 30)


def read_video(path):
    with VideoReader(path) as reader:
        frames = [(frame.time_s, reader.convert_frame(frame)) for frame in reader]
    return (
        [time_s for time_s, _ in frames],
        [image for _, image in frames],
        reader.decode_error,
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("late.mkv", ["-output_ts_offset", "68.7"]),
        ("late.ts", ["-c:v", "libx264", "-output_ts_offset", "68.7"]),
        ("b-frames.mp4", ["-bf", "3", "-x264-params", "b-adapt=0"]),
        ("fragments.mp4", ["-movflags", "frag_keyframe+empty_moov", "-g", "10"]),
        ("grey.mkv", ["-c:v", "ffv1", "-pix_fmt", "gray"]),
        ("ten-bit.mkv", ["-pix_fmt", "yuv420p10le"]),
        ("h265.mp4", ["-c:v", "libx265", "-x265-params", "log-level=none"]),
        ("vp9.webm", ["-c:v", "libvpx-vp9", "-deadline", "realtime"]),
        ("bare.h264", []),
        ("b-frames.avi", ["-c:v", "libx264", "-bf", "3"]),
        ("b-frames.wmv", ["-c:v", "mpeg2video", "-bf", "2", "-q:v", "2"]),
        ("b-frames.mxf", ["-c:v", "libx264", "-bf", "3"]),
        ("motion-jpeg.avi", ["-c:v", "mjpeg", "-q:v", "2"]),
        ("dive #3 100% %d été 魚.mp4", []),
        ("rtsp: take 2.mp4", []),
    ],
)
def test_container_and_codec_variants_give_same_frames(tmp_path, name, options):
    times, images, decode_error = read_video(write_block_video(tmp_path / name, *options))
    assert times == pytest.approx(EVEN_TIMES, abs=1e-3)
    assert {find_white_box(image) for image in images} == {BLOCK}
    assert (images[0].shape, images[0].dtype, decode_error) == ((120, 160, 3), np.uint8, "")


def test_b_frames_are_in_display_order(tmp_path):
    path = write_block_video(tmp_path / "b.mp4", "-bf", "3", filters="geq=lum=20+4*N:cb=128:cr=128")
    levels = [image.mean() for image in read_video(path)[1]]
    assert all(np.diff(levels) > 2)


def test_variable_frame_rate_gap_keeps_duration(tmp_path):
    filters = "setpts='PTS+gte(N,20)*2/TB'"
    times, _, decode_error = read_video(
        write_block_video(tmp_path / "hole.mkv", "-vsync", "vfr", filters=filters)
    )
    assert times == pytest.approx([t + 2 * (n >= 20) for n, t in enumerate(EVEN_TIMES)], abs=1e-3)
    assert not decode_error


@pytest.mark.parametrize("first_starts_s", [0, 100, 2**33 / 90_000 - 1.5])  # the last wraps too
def test_times_are_continuous_across_clock_reset(tmp_path, first_starts_s):
    with (tmp_path / "joined.ts").open("wb") as joined:
        for index, start_s in enumerate((first_starts_s, 0)):
            encoder_options = "-c:v", "libx264", "-bf", "0", "-output_ts_offset", start_s
            joined.write(write_block_video(tmp_path / f"{index}.ts", *encoder_options).read_bytes())
    times = read_video(tmp_path / "joined.ts")[0]
    assert times == pytest.approx([index / 25 for index in range(100)], abs=1e-3)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_tag_matches_ffmpeg(tmp_path, degrees):
    tagged, transcoded = tmp_path / "tagged.mp4", tmp_path / "shown.mp4"
    plain = write_block_video(tmp_path / "plain.mp4")
    run_ffmpeg("-i", plain, "-c", "copy", "-metadata:s:v", f"rotate={degrees}", tagged)
    run_ffmpeg("-i", tagged, transcoded)
    actual, expected = read_video(tagged)[1][0], read_video(transcoded)[1][0]
    assert actual.shape == expected.shape
    assert find_white_box(actual) == find_white_box(expected) != BLOCK


def test_interlaced_pal_has_square_pixels_and_no_combing(tmp_path):
    path = tmp_path / "pal.mpg"
    filter_graph = "color=black:s=720x576:r=50:d=1[a];color=white:s=90x60:r=50:d=1[b];"
    filter_graph += "[a][b]overlay=x='150+t*400':y=100,interlace=lowpass=0,setsar=16/15"
    run_ffmpeg(
        "-filter_complex",
        filter_graph,
        "-c:v",
        "mpeg2video",
        "-flags",
        "+ilme+ildct",
        "-q",
        2,
        path,
    )
    times, images, _ = read_video(path)
    assert times == pytest.approx(EVEN_TIMES[:25], abs=1e-3)
    assert images[0].shape == (576, 768, 3)
    x, y, width, height = find_white_box(images[10])
    assert (x, y, width, height) == pytest.approx((310 * 16 / 15, 100, 96, 60), abs=2.5)


def test_odd_sizes_are_kept_in_reading_and_padded_in_writing(tmp_path):
    filters = "format=yuv444p,crop=157:113:0:0"
    times, images, _ = read_video(write_block_video(tmp_path / "odd.mkv", filters=filters))
    assert (images[0].shape, find_white_box(images[0])) == ((113, 157, 3), BLOCK)
    write_video(tmp_path / "out.mp4", zip(times, images, strict=True), 25)
    output_times, output_images, _ = read_video(tmp_path / "out.mp4")
    assert (output_times, find_white_box(output_images[0])) == (pytest.approx(times), BLOCK)


def test_audio_and_data_streams_are_ignored(tmp_path):
    plain, path = write_block_video(tmp_path / "plain.mp4"), tmp_path / "busy.mov"
    audio_input = ["-f", "lavfi", "-i", "sine=d=3"]
    run_ffmpeg(
        *audio_input, "-i", plain, "-map", "0", "-map", "1", "-timecode", "01:00:00:00", path
    )
    times, _, decode_error = read_video(path)
    assert (times, decode_error) == (pytest.approx(EVEN_TIMES, abs=1e-3), "")


def test_edit_list_is_no_decode_error(tmp_path):
    run_ffmpeg(
        "-ss", "0.8", "-i", write_block_video(tmp_path / "a.mp4"), "-c", "copy", tmp_path / "b.mp4"
    )
    times, _, decode_error = read_video(tmp_path / "b.mp4")
    assert (times, decode_error) == (pytest.approx(EVEN_TIMES[:30], abs=1e-3), "")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cut.mkv", []),
        ("cut.webm", ["-c:v", "libvpx", "-deadline", "realtime"]),
        ("cut.mp4", ["-movflags", "faststart"]),
        ("cut.avi", ["-c:v", "mjpeg"]),
    ],
)
def test_truncated_file_gives_frames_and_decode_error(tmp_path, name, options):
    path = write_block_video(tmp_path / name, "-g", "5", *options, filters="noise=alls=9:allf=t")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    times, images, decode_error = read_video(path)
    assert 15 < len(times) < 40
    assert find_white_box(images[10]) == BLOCK
    assert decode_error


@pytest.mark.parametrize("name", ["empty.mp4", "notes.txt", "still.png", "sound.wav", "cut.mp4"])
def test_non_video_file_raises_error_with_path(tmp_path, name):
    path = tmp_path / name
    match name:
        case "empty.mp4":
            path.touch()
        case "notes.txt":
            path.write_text("Saw a wrasse at 12 m.\n" * 400)
        case "still.png":
            write_block_video(path, "-frames:v", "1")
        case "sound.wav":
            run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", path)
        case "cut.mp4":
            path.write_bytes(write_block_video(path).read_bytes()[:1200])
    with pytest.raises(FinwakeError, match=f"{name} is not a video"):
        VideoReader(path)


def test_probe_video_counts_packets_up_to_limits(tmp_path):
    path = write_block_video(tmp_path / "b.mkv", "-bf", "3")
    assert probe_video(path, 1000, 0) == (50, pytest.approx(2.0, abs=0.01))
    assert probe_video(path, 5, 0)[0] == 6
    assert all(probe_video(path, 0, time_s)[1] > time_s + 1e-4 for time_s in EVEN_TIMES)
