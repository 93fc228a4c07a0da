import pytest
from ffmpeg_videos import run_ffmpeg

from finwake.stages.video.multi_file import (
    Chapter,
    MultiFileVideoReader,
    compute_duration_s,
    concatenate_chapters,
)
from finwake.stages.video.seeking import SeekableVideoReader


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_seek_matches_sequential_read(tmp_path, suffix):
    video = tmp_path / f"a.{suffix}"
    source = "testsrc=s=64x48:r=30000/1001", "-frames:v", 40
    run_ffmpeg("-f", "lavfi", "-i", *source, "-c:v", "libx264", "-g", 12, "-bf", 2, video)
    with MultiFileVideoReader(
        [Chapter(video), Chapter(video, compute_duration_s([Chapter(video)]))]
    ) as reader:
        sequential_frames = [
            (decoded_frame.time_s, reader.convert_frame(decoded_frame).tobytes())
            for decoded_frame in reader.iter_frames()
        ]
        expected = [frame * 1001 / 30000 for frame in range(80)]
        assert [time_s for time_s, _ in sequential_frames] == pytest.approx(expected, abs=0.002)
        for frame in (79, 25, 39, 40, 1, 12, 0, 53, 11):
            decoded_frame = next(reader.iter_frames(sequential_frames[frame][0]))
            assert (
                decoded_frame.time_s,
                reader.convert_frame(decoded_frame).tobytes(),
            ) == sequential_frames[frame]


@pytest.mark.parametrize(
    ("name", "options", "copies"),
    [
        ("a.mp4", ["-x264-params", "open-gop=1"], 1),
        ("interlaced.mkv", ["-flags", "+ilme+ildct"], 1),
        ("bare.h264", [], 1),
        ("clock-starts-again.ts", [], 2),
    ],
)
def test_resume_matches_uninterrupted_read(tmp_path, name, options, copies):
    video = tmp_path / name
    source = "testsrc=s=64x48:r=10000/1001", "-frames:v", 60 // copies
    run_ffmpeg("-f", "lavfi", "-i", *source, "-c:v", "libx264", "-g", 12, "-bf", 2, *options, video)
    video.write_bytes(copies * video.read_bytes())
    chapters = concatenate_chapters([video, video])

    def read_frames(position=None):
        with MultiFileVideoReader(chapters) as reader:
            if position:
                reader.seek_to_position(position)
            frames = [
                (decoded_frame.time_s, reader.get_position())
                for decoded_frame in reader.iter_frames()
            ]
            return frames, reader.decode_error

    all_frames, decode_error = read_frames()
    assert len(all_frames) == 120
    for frame in (0, 28, 47, 58, 59, 60, 100, 119):
        assert read_frames(all_frames[frame][1]) == (all_frames[frame + 1 :], decode_error)


def test_resume_seeks_without_decoding_from_start(tmp_path, monkeypatch):
    run_ffmpeg(
        "-f", "lavfi", "-i", "testsrc=s=64x48:r=10:d=6", "-g", 10, video := tmp_path / "a.mp4"
    )
    with MultiFileVideoReader([Chapter(video)]) as reader:
        positions = [reader.get_position() for _ in reader.iter_frames()]
        monkeypatch.delattr(SeekableVideoReader, "resume_by_decoding")
        reader.seek_to_position(positions[50])
        assert next(reader.iter_frames()).index == 51


@pytest.mark.parametrize("first_starts_s", [0, 50, 500])
def test_seek_in_concatenated_transport_streams(tmp_path, first_starts_s):
    video, part = tmp_path / "joined.mts", tmp_path / "part.ts"
    for source, start_s in (("testsrc", first_starts_s), ("testsrc2", 0), ("rgbtestsrc", 0)):
        encoder_options = "-c:v", "libx264", "-pix_fmt", "yuv420p", "-g", 12, "-bf", 2
        run_ffmpeg(
            "-f",
            "lavfi",
            "-i",
            f"{source}=s=64x48:r=10:d=4",
            *encoder_options,
            "-output_ts_offset",
            start_s,
            part,
        )
        with video.open("ab") as file:
            file.write(part.read_bytes())
        part.unlink()
    with MultiFileVideoReader([Chapter(video)], duration_s=11.9) as reader:
        sequential_frames = [
            (decoded_frame.time_s, reader.convert_frame(decoded_frame).tobytes())
            for decoded_frame in reader.iter_frames()
        ]
        for frame in (119, 3, 40, 39, 41, 66, 25, 80, 0, 97):
            decoded_frame = next(reader.iter_frames(sequential_frames[frame][0]))
            assert (
                decoded_frame.time_s,
                reader.convert_frame(decoded_frame).tobytes(),
            ) == sequential_frames[frame]
