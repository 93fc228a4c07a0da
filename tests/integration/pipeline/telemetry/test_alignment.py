import shutil
from datetime import UTC, datetime

import av
import numpy as np
import pytest
from ffmpeg_videos import write_block_video
from telemetry_logs import (
    NOON_UTC_S,
    write_cockpit_subtitles,
    write_dataflash,
    write_mcap,
    write_qgc_subtitles,
    write_sample_tlog,
)

from finwake.pipeline.telemetry.alignment import align_logs
from finwake.pipeline.telemetry.catalog import AlignmentOptions, LogCatalog
from finwake.pipeline.telemetry.types import LogParseOptions, sample_telemetry
from finwake.stages.core.errors import FinwakeError
from finwake.stages.video.multi_file import Chapter


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_block_video(tmp_path_factory.mktemp("clip") / "clip.mp4")


@pytest.fixture
def align_video(clip, tmp_path):
    def run(name, logs=(), zone=None, log_zone=None, **options):
        if not (tmp_path / name).exists():
            shutil.copy(clip, tmp_path / name)
        return align_logs(
            [Chapter(tmp_path / name)],
            LogCatalog(logs, LogParseOptions(timezone=zone, log_timezone=log_zone)),
            AlignmentOptions(**options),
        )

    return run


def get_depth_at(result, time_s):
    return sample_telemetry(result.telemetry, np.array([time_s]))["depth_m"][0]


@pytest.mark.parametrize(
    ("name", "zone"),
    [
        ("2024-01-15_04.00.05.mp4", "America/Los_Angeles"),
        ("2024-01-15_17.30.05.mp4", "+05:30"),
        ("Reef (Jan 15, 2024 - 09\ua78900\ua78905 GMT-3) #a1.mp4", None),
        ("EX2107_VID_20240115T120005Z_ROVHD_Low.mp4", "Asia/Tokyo"),
    ],
)
def test_filename_time_aligns_adjacent_log(align_video, tmp_path, name, zone):
    write_sample_tlog(tmp_path / "right.tlog")
    write_sample_tlog(tmp_path / "earlier.tlog", start=NOON_UTC_S - 3600)
    result = align_video(name, zone=zone)
    assert (result.alignment.logs, result.alignment.start_utc_s) == (["right.tlog"], NOON_UTC_S + 5)
    assert get_depth_at(result, 1) == 16


def test_creation_time_is_utc_except_for_gopro(align_video, tmp_path):
    log = write_sample_tlog(tmp_path / "a.tlog")
    write_block_video(tmp_path / "tagged.mp4", "-metadata", "creation_time=2024-01-15T12:00:07Z")
    assert get_depth_at(align_video("tagged.mp4", [log]), 0) == 17
    shutil.copy(tmp_path / "tagged.mp4", tmp_path / "GH010001.MP4")
    with pytest.raises(FinwakeError, match="--timezone"):
        align_video("GH010001.MP4", [log])


def test_gopro_timecode_identifies_utc_tag(align_video, tmp_path):
    logs, tag = [write_sample_tlog(tmp_path / "a.tlog")], "creation_time=2024-01-15T{}:00:07Z"
    write_block_video(
        tmp_path / "GX010001.MP4", "-metadata", tag.format(12), "-timecode", "12:59:21:00"
    )
    write_block_video(
        tmp_path / "GH010002.MP4", "-metadata", tag.format(13), "-timecode", "12:59:21:00"
    )
    for name in ("GX010001.MP4", "GH010002.MP4"):
        assert get_depth_at(align_video(name, logs, "Europe/Oslo"), 0) == 17
    shutil.copy(tmp_path / "GX010001.MP4", tmp_path / "GX020001.MP4")
    with pytest.raises(FinwakeError, match="--start-time"):  # its tag is the first chapter's
        align_video("GX020001.MP4", logs, "Europe/Oslo")


def test_log_timezone_can_differ_from_video_timezone(align_video, tmp_path):
    (tmp_path / "a.csv").write_text("time,depth_m\n2024-01-15 12:00:00,1\n2024-01-15 12:00:10,11\n")
    video = "2024-01-15_13.00.05.mp4", [tmp_path / "a.csv"], "Europe/Oslo"
    with pytest.raises(FinwakeError, match="--log-timezone"):
        align_video(*video)
    result = align_video(*video, log_zone="UTC")
    assert (get_depth_at(result, 1), result.alignment.start_utc_s) == (7, NOON_UTC_S + 5)


def test_no_overlap_error_names_only_nearest_log(align_video, tmp_path):
    logs = [
        write_sample_tlog(tmp_path / f"{day_index}.tlog", start=NOON_UTC_S + day_index * 86400)
        for day_index in range(6)
    ]
    with pytest.raises(FinwakeError, match=r"nearest of 6 logs, 5.tlog, from [^;]*$"):
        align_video("20240120T130000Z.mp4", logs)


def test_local_video_time_requires_timezone(align_video, tmp_path):
    log = write_sample_tlog(tmp_path / "a.tlog")
    with pytest.raises(FinwakeError, match="--timezone"):
        align_video("2024-01-15_12.00.05.mp4", [log])
    automatic = align_video("2024-01-15_12.00.05.mp4")
    assert automatic.alignment is None
    assert "--timezone" in automatic.warnings[0]


def test_two_local_clocks_need_no_zone_and_give_no_utc(align_video, tmp_path):
    (tmp_path / "a.csv").write_text("time,depth_m\n2024-01-15 08:00:00,1\n2024-01-15 08:00:10,11\n")
    result = align_video("2024-01-15_08.00.05.mp4")
    assert (get_depth_at(result, 1), result.alignment.start_utc_s) == (7, None)


@pytest.mark.parametrize(
    ("write", "name"),
    [(write_sample_tlog, "a.tlog"), (write_dataflash, "a.BIN"), (write_qgc_subtitles, "a.ass")],
)
def test_log_time_is_video_time_plus_the_offset(align_video, tmp_path, write, name):
    logs = [write(tmp_path / name)]
    assert get_depth_at(align_video("v.mp4", logs, offset_s=3.5), 1) == 14.5
    early = align_video("v.mp4", logs, offset_s=-1)
    assert np.isnan(get_depth_at(early, 0.5))
    assert get_depth_at(early, 2.5) == 11.5


def test_start_time_overrides_filename_time(align_video, tmp_path):
    logs, start = (
        [write_sample_tlog(tmp_path / "a.tlog")],
        datetime.fromtimestamp(NOON_UTC_S + 9, UTC),
    )
    assert get_depth_at(align_video("20200101T000000Z.mp4", logs, start_time=start), 0) == 19


def test_no_overlap_gives_both_ranges(align_video, tmp_path):
    logs = [write_sample_tlog(tmp_path / "a.tlog")]
    with pytest.raises(FinwakeError, match=r"13:00:00 UTC to .*13:00:02.*12:00:00.*12:00:19"):
        align_video("20240115T130000Z.mp4", logs)
    with pytest.raises(FinwakeError, match="--start-time or --offset"):
        align_video("plain.mp4", logs)
    with pytest.raises(FinwakeError, match=r"boot.*--offset"):
        align_video("plain.mp4", [write_dataflash(tmp_path / "a.bin")])


def test_subtitles_belong_only_to_the_chapter_of_their_name(align_video, clip, tmp_path):
    write_cockpit_subtitles(tmp_path / "second.ass")
    assert align_video("first.mp4").alignment is None
    second = shutil.copy(clip, tmp_path / "second.mp4")
    result = align_logs(
        [Chapter(tmp_path / "first.mp4"), Chapter(second, 2)],
        LogCatalog([], LogParseOptions()),
        AlignmentOptions(),
    )
    assert np.isnan(get_depth_at(result, 1))
    assert get_depth_at(result, 3) == 11


def test_hourly_table_interpolates_current_but_not_depth(align_video, tmp_path):
    rows = "".join(f"2024-01-15T{11 + hour}:30:00Z,{hour},9\n" for hour in range(3))
    (tmp_path / "tide.csv").write_text(f"utc,current_m_s,depth_m\n{rows}")
    result = sample_telemetry(align_video("20240115T120000Z.mp4").telemetry, np.array([0.0]))
    assert result["current_m_s"][0] == 0.5 and np.isnan(result["depth_m"][0])


def test_simultaneous_log_of_another_rig_is_rejected(align_video, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    for name, depth in (("a", 30), ("b", 10), ("c", 10.5)):
        (logs / f"{name}.csv").write_text(
            f"unixtime,depth_m\n{NOON_UTC_S},{depth}\n{NOON_UTC_S + 9},{depth}\n"
        )
    video = "20240115T120005Z.mp4"
    with pytest.raises(FinwakeError, match=r"a.csv and b.csv differ by 20 m.*name the log"):
        align_video(video, [logs])
    assert get_depth_at(align_video(video, [logs / "b.csv", logs / "a.csv"]), 0) == 10
    (logs / "b.csv").rename(logs / "20240115T120005Z.CSV")
    result = align_video(video, [logs])
    assert (get_depth_at(result, 0), "a.csv" in result.alignment.logs) == (10, False)


@pytest.mark.parametrize(("own_name", "other_name"), ["ab", "ba"])
def test_rejected_log_does_not_conflict_with_third_log(align_video, tmp_path, own_name, other_name):
    (logs := tmp_path / "logs").mkdir()
    for name, depth in (("20240115T120005Z", 10), (own_name, 10.5), (other_name, 30)):
        (logs / f"{name}.csv").write_text(
            f"unixtime,depth_m\n{NOON_UTC_S},{depth}\n{NOON_UTC_S + 9},{depth}\n"
        )
    result = align_video("20240115T120005Z.mp4", [logs])
    assert result.alignment.logs == ["20240115T120005Z.csv", f"{own_name}.csv"]


def test_timezone_is_case_insensitive_and_est_is_rejected(align_video):
    result = align_video("2024-01-15_07.00.05.mp4", zone="america/new_york")
    assert result.alignment.start_utc_s == NOON_UTC_S + 5
    with pytest.raises(FinwakeError, match="summer"):
        align_video("2024-07-15_07.00.05.mp4", zone="EST")


@pytest.mark.parametrize(
    "name",
    [
        "Reef (Jan 15, 2024 - 17\ua78930\ua78905 GMT+5_30) #a1.mp4",
        "Reef (Jan 15, 2024 - 08_30_05 GMT-3_30) #a1.mp4",
        "Reef (Jan 15, 2024 - 17\ua78945\ua78905 GMT+5\ua78945) #a1.mp4",
        "Reef (Jan 15, 2024 - 12\ua78900\ua78905 GMT) #a1.mp4",
        "2024-01-15_14.00.05 UTC+2.mp4",
        "20240115T173005+0530.mp4",
        "2024-01-15T04-00-05-0800.mp4",
    ],
)
def test_utc_offset_in_video_name_is_applied(align_video, name):
    assert align_video(name).alignment.start_utc_s == NOON_UTC_S + 5


@pytest.mark.parametrize("name", ["20240115_120005-0100.mp4", "(Jan 15, 2024 - 12_00_05 GMT~).mp4"])
def test_ambiguous_suffix_in_video_name_is_not_a_zone(align_video, name):
    assert align_video(name).alignment is None


def test_user_log_excludes_adjacent_logs(align_video, tmp_path):
    write_sample_tlog(tmp_path / "other.tlog")
    (log := tmp_path / "own.csv").write_text(f"unixtime,heading\n{NOON_UTC_S + 5},10\n")
    assert align_video("20240115T120005Z.mp4", [log]).alignment.logs == ["own.csv"]
    assert align_video("20240115T120005Z.mp4", log_path=log).alignment.logs == ["own.csv"]


def test_extracted_video_is_dated_by_its_mcap_and_never_by_its_tag(align_video, tmp_path):
    name = "recorder_20240115_120000/video_front_stream.mp4"
    (video := tmp_path / name).parent.mkdir()
    write_block_video(video, "-metadata", "creation_time=2024-01-15T13:00:02Z")
    next_dive = write_mcap(tmp_path / "recorder_20240115_130000.mcap", start=NOON_UTC_S + 3600)
    with pytest.raises(FinwakeError, match=r"extracted .* from an MCAP"):
        align_video(name, [next_dive])
    assert align_video(name).alignment is None

    source = write_mcap(tmp_path / "recorder_20240115_120000.mcap")
    assert align_video(name).alignment.start_utc_s == NOON_UTC_S  # the topic's first message

    with av.open(video) as container:
        keyframe = bytes(next(container.demux(video=0)))
    write_mcap(source, frames={12: b"\0\0\0\1" + keyframe[4:]})
    shutil.copy(video, tmp_path / "renamed.mp4")
    for result in align_video(name), align_video(name, [tmp_path]), align_video("renamed.mp4"):
        assert (result.alignment.logs, get_depth_at(result, 0)) == ([source.name], 13)
