"""Frame rates, image sequences, outages and full disks, from the command line to stored dives."""

import os
import resource
import shutil
import sqlite3
from contextlib import closing

import av
import numpy as np
import PIL.Image
import pytest
from cli_runner import run_cli, run_cli_expecting_error
from ffmpeg_videos import create_counter_video, run_ffmpeg
from PIL.ExifTags import IFD, Base

from finwake.pipeline.batch.inputs import find_recordings
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.video_lookup import iter_dive_images, open_dive_video
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.multi_file import Chapter, MultiFileVideoReader
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.writer import write_video

BOX = "--box=9,9,30,20"


def read_stored_times(dive):
    with DiveDatabase(dive) as store:
        return [frame.time_s for frame in store.iter_frames()]


def read_video_times(path):
    with VideoReader(path) as reader:
        return [shot.time_s for shot in reader]


def assert_rows_show_their_frames(dive, videos):
    expected_images = []
    for video in videos:
        with VideoReader(video) as reader:
            expected_images += [reader.convert_frame(shot) for shot in reader]
    with DiveDatabase(dive) as store, open_dive_video(store) as footage:
        for index in (17, store.count_frames() - 1, 0, 5, 18):
            frame, _, image = next(iter_dive_images(store, footage, index))
            assert frame.frame_index == index
            assert np.array_equal(image, expected_images[index])


def test_frame_rate_from_flag_and_sheet_is_stored_and_used(tmp_path):
    (videos := tmp_path / "videos").mkdir()
    video = create_counter_video(videos / "a_part1.mp4", "-g", 5, frame_count=12)
    for name in ("a_part2.mp4", "b.mp4"):
        shutil.copy(video, videos / name)
    (tmp_path / "sheet.csv").write_text("Video;Frame rate\na_part1.mp4;2,5\nb;\n")
    options = "--frame-rate=4", "--recordings", tmp_path / "sheet.csv", "--jobs=1"
    run_cli("track", videos, BOX, *options, "--out", tmp_path / "dives")
    dive, expected_s = tmp_path / "dives/a_part1", np.arange(24) / 2.5
    assert read_stored_times(dive) == pytest.approx(expected_s)
    assert read_stored_times(tmp_path / "dives/b") == pytest.approx(np.arange(12) / 4)
    assert_rows_show_their_frames(dive, [video, video])
    run_cli("render", dive)
    assert read_video_times(dive / "annotated.mp4") == pytest.approx(expected_s)
    run_cli("track", dive, "--out", tmp_path / "again")
    assert read_stored_times(tmp_path / "again") == pytest.approx(expected_s)


@pytest.mark.parametrize("text", ["0", "nan", "1/0", "fast"])
def test_invalid_frame_rate_is_refused(tmp_path, text):
    assert repr(text) in run_cli_expecting_error(
        "track", "a.mp4", "--frame-rate", text, "--out", tmp_path / "dive"
    )


def test_dive_with_stretched_times_shows_the_right_frames(tmp_path):
    """Release 0.1.0 stored such times for a video with out-of-order timestamps."""
    video = create_counter_video(tmp_path / "a.mp4", "-g", 5, frame_count=24)
    run_cli("track", video, BOX, "--out", dive := tmp_path / "dive")
    with closing(sqlite3.connect(dive / "dive.sqlite")) as database, database:
        database.execute("UPDATE frames SET time_s = time_s + frame / 4 * 0.2")
        database.execute(
            "UPDATE about SET value = json_remove(value, '$.timestamp_rule') WHERE key = 'source'"
        )
    for outcome in ("complete", "stopped"):
        with DiveDatabase(dive, writable=True) as store:
            store.update_metadata(outcome=outcome)
        assert_rows_show_their_frames(dive, [video])


def test_directory_scan_finds_any_video_and_names_the_rest(tmp_path):
    for name, container in (
        ("a.h264", "h264"),
        ("b.m2t", "mpegts"),
        ("c", "nut"),
        ("d.LRV", "mp4"),
        ("e.mjpeg", "mjpeg"),
    ):
        create_counter_video(tmp_path / name, "-f", container, frame_count=10)
    create_counter_video(tmp_path / "still.png", frame_count=1)
    (tmp_path / "broken.m2ts.part").write_bytes(bytes(500))
    os.mkfifo(tmp_path / "pipe")
    notes = []
    assert sorted(find_recordings([tmp_path], notes.extend)) == ["a", "b", "c", "e"]
    assert sorted(note.split(": ")[1] for note in notes) == [
        "broken.m2ts.part, pipe",
        "d.LRV",
        "still.png",
    ]


def test_image_sequence_is_tracked_in_numeric_order(tmp_path):
    (directory := tmp_path / "images").mkdir()
    create_counter_video(directory / "%d.png", frame_count=12)
    dive = tmp_path / "dive"
    assert "--frame-rate" in run_cli_expecting_error("track", directory, BOX, "--out", dive)
    run_cli("track", directory, BOX, "--frame-rate=4", "--out", dive)
    assert read_stored_times(dive) == pytest.approx(np.arange(12) / 4)
    with DiveDatabase(dive) as store, open_dive_video(store) as footage:
        image = next(iter_dive_images(store, footage, 9))[2]
    assert np.array_equal(image[..., ::-1], PIL.Image.open(directory / "10.png"))
    run_cli("render", dive)
    assert len(read_video_times(dive / "annotated.mp4")) == 12


@pytest.mark.parametrize("name_format", ["{index}.jpg", "cam_20240115_1200{second}.{fraction}.jpg"])
def test_capture_times_order_and_time_a_sequence(tmp_path, name_format):
    def save_image(index, second, fraction):
        exif = PIL.Image.Exif()
        if "index" in name_format:
            exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"2024:01:15 12:00:{second}"
            exif.get_ifd(IFD.Exif)[Base.SubsecTimeOriginal] = fraction
        name = name_format.format(index=index, second=second, fraction=fraction)
        PIL.Image.new("RGB", (32, 32)).save(tmp_path / name, exif=exif)

    for index, (second, fraction) in enumerate([("09", "0"), ("01", "25"), ("01", "5")]):
        save_image(index, second, fraction)
    with MultiFileVideoReader([Chapter(tmp_path)]) as footage:
        assert [shot.time_s for shot in footage.iter_frames()] == [0, 0.25, 7.75]
    save_image(3, "01", "50")
    with pytest.raises(FinwakeError, match="same capture time"):
        MultiFileVideoReader([Chapter(tmp_path)]).iter_frames()


def test_long_outage_keeps_the_rate_and_renders_with_audio(tmp_path):
    inputs = "-f", "lavfi", "-i", "testsrc2=s=64x48:d=1", "-f", "lavfi", "-i", "sine=d=1"
    outage = "setpts='PTS+gte(T,0.48)*28800/TB'"
    run_ffmpeg(
        *inputs,
        "-vf",
        outage,
        "-af",
        f"a{outage}",
        "-vsync",
        "vfr",
        "-c:a",
        "pcm_s16le",
        video := tmp_path / "a.mkv",
    )
    run_cli("track", video, BOX, "--out", dive := tmp_path / "dive")
    with DiveDatabase(dive) as store:
        assert store.compute_fps() == 25
    run_cli("render", dive)
    run_cli("enhance", video, "--out", tmp_path / "enhanced.mov")
    expected_s = [index / 25 + 28800 * (index >= 12) for index in range(25)]
    for path in (dive / "annotated.mp4", tmp_path / "enhanced.mov"):
        assert read_video_times(path) == pytest.approx(expected_s, abs=0.002)
        with av.open(path) as container:
            assert list(container.decode(audio=0))[-1].time == pytest.approx(28801, abs=0.1)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(
    "late_times_s", [[2e5, 4e5, 6e5, 6e5 + 0.04], [20, 20.04], [2000], [20, 20.04, 20.08]]
)
def test_frames_after_a_gap_are_written(tmp_path, suffix, late_times_s):
    times_s = [0, 0.04, 0.08, 0.12, 0.16, *late_times_s]
    image = np.zeros((16, 16, 3), np.uint8)
    write_video(tmp_path / f"a.{suffix}", [(time_s, image) for time_s in times_s], 25)
    with av.open(tmp_path / f"a.{suffix}") as container:
        assert {round(frame.time, 2) for frame in container.decode()} >= set(times_s)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("frame_count", [1, 60])
def test_full_disk_raises_one_os_error(tmp_path, suffix, frame_count):
    if not os.path.exists("/dev/full"):  # noqa: PTH110
        pytest.skip("needs /dev/full")
    (path := tmp_path / f"a.{suffix}").symlink_to("/dev/full")
    images = np.random.default_rng(0).integers(0, 255, (frame_count, 128, 128, 3), np.uint8)
    with pytest.raises(OSError, match="No space left") as raised:
        write_video(path, enumerate(images), 1)
    assert raised.value.filename == str(path)


def test_failed_write_gives_one_line_and_leaves_no_file(tmp_path):
    video = create_counter_video(tmp_path / "a.mp4", frame_count=30)
    output_path = tmp_path / "output/b.mp4"

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    line = run_cli_expecting_error(
        "enhance", video, "--out", output_path, preexec_fn=limit_file_size
    )
    assert line == f"finwake: {output_path}: File too large"
    assert not list(output_path.parent.iterdir())
