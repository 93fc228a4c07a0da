import shutil

import pytest
from ffmpeg_videos import write_block_video

from finwake.pipeline.batch.inputs import find_next_chapter, find_recordings
from finwake.pipeline.batch.manifest import RecordingOptions, read_manifest
from finwake.stages.core.errors import FinwakeError


def names(directory):
    return {
        name: [path.name for path in paths] for name, paths in find_recordings([directory]).items()
    }


def test_only_chapters_are_joined(tmp_path):
    files = "GH011234 GH021234 GH011235 GH031235 GOPR0007 GP010007 x_part2 x_part1 dive_1 dive_2"
    for name in [*(f"{stem}.MP4" for stem in files.split()), "dive_1.mkv", "._a.mp4", "notes.txt"]:
        (tmp_path / name).touch()
    assert names(tmp_path) == {
        "GH011234": ["GH011234.MP4", "GH021234.MP4"],
        "GH011235": ["GH011235.MP4"],
        "GH031235": ["GH031235.MP4"],  # its second chapter is missing
        "GOPR0007": ["GOPR0007.MP4", "GP010007.MP4"],
        "x_part1": ["x_part1.MP4", "x_part2.MP4"],
        "dive_1.MP4": ["dive_1.MP4"],
        "dive_1.mkv": ["dive_1.mkv"],
        "dive_2": ["dive_2.MP4"],
    }


def test_timestamped_files_are_joined_when_contiguous(tmp_path):
    first = write_block_video(tmp_path / "EX_20211027T124000Z.mp4")
    for stem in ("EX_20211027T124002Z", "EX_20211027T124030Z"):
        shutil.copy(first, tmp_path / f"{stem}.mp4")
    assert [len(files) for files in names(tmp_path).values()] == [2, 1]


def load_manifest(tmp_path, text):
    (tmp_path / "sheet.csv").write_text(text, encoding="utf-8")
    recordings = {name: [tmp_path / f"{name}.MP4"] for name in ("a", "x/b", "y/b")}
    return read_manifest(tmp_path / "sheet.csv", recordings, None)


def test_manifest_accepts_spreadsheet_formatting(tmp_path):
    text = "\ufeffList\n\nVideo;Offset;Site;From;To\nA.mp4;-2,5;Sør;1:30;\n;;;;\nx\\b;;;;9\nz;1\n"
    entries, warnings = load_manifest(tmp_path, text)
    assert entries == {
        "a": RecordingOptions(-2.5, site="Sør", from_s=90),
        "x/b": RecordingOptions(to_s=9),
    }
    assert [warning.split()[1] for warning in warnings] == ["z", "y/b"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("b,1", "could be x/b or y/b"),
        ("a,1\na,2", "two different rows"),
        ("a,02:10:00", "in seconds, here 130 or 7800"),
        ("a,soon", "line 2: 'soon'"),
    ],
)
def test_ambiguous_manifest_error_names_cause(tmp_path, rows, cause):
    with pytest.raises(FinwakeError, match=cause):
        load_manifest(tmp_path, f"recording,offset\n{rows}\n")


def test_scan_skips_trash_and_reads_linked_directories_once(tmp_path):
    drive = tmp_path / "drive"
    for directory in ("$RECYCLE.BIN", "@eaDir", ".Trashes", "day 1", "../day 2"):
        (drive / directory).mkdir(parents=True)
        (drive / directory / "a.MP4").touch()
    for name, target in (("day 2", "../day 2"), ("latest", "day 1"), ("up", "..")):
        (drive / name).symlink_to(target)
    assert list(names(drive)) == ["day 1/a", "day 2/a"]


def test_find_next_chapter_returns_following_file(tmp_path):
    for name in ("GH010001.MP4", "GH020001.MP4", "GH010002.MP4", "GL020002.LRV"):
        (tmp_path / name).touch()
    assert find_next_chapter(tmp_path / "GH010001.MP4") == tmp_path / "GH020001.MP4"
    assert find_next_chapter(tmp_path / "GH020001.MP4") is None
    assert find_next_chapter(tmp_path / "GH010002.MP4") is None


def test_parts_are_not_joined_across_tagged_pause(tmp_path):
    for part, time in enumerate(("12:00:00", "12:00:02", "12:20:00"), 1):
        write_block_video(
            tmp_path / f"a_part{part}.mp4", "-metadata", f"creation_time=2024-01-15T{time}Z"
        )
    assert [len(files) for files in names(tmp_path).values()] == [2, 1]


def test_manifest_accepts_windows_log_path(tmp_path):
    entries, _ = load_manifest(tmp_path, "recording,log\na,logs\\day 1\\a.tlog\n")
    assert entries["a"].log_path == tmp_path / "logs/day 1/a.tlog"
