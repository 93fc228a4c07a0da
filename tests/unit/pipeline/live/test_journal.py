"""The video's frames keep their indices across a killed capture stage and a full disk."""

import errno
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from live_harness import wait_until
from rtp_streams import FRAME_COUNT, KEYFRAME_INTERVAL, encode_noise_frames

from finwake.pipeline.live import journal
from finwake.pipeline.live.journal import PacketJournal
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.streams.base import EncodedFrame
from finwake.stages.video.streams.decoder import StreamDecoder

RESERVE_BYTES = 10**9


class Capture:
    """A journal and a decoder, as in a capture stage that has just started."""

    def __init__(self, directory):
        self.journal = PacketJournal(directory, directory, RESERVE_BYTES)
        self.decoder = StreamDecoder(
            lambda *frame: self.journal.add_frame(*frame, self.decoder.state)
        )
        if state := self.journal.recover_video():
            self.decoder.restore_state(state)

    def add_frames(self, indices, codec="h264"):
        for index in indices:
            data, is_keyframe = encode_noise_frames(codec)[index], index % KEYFRAME_INTERVAL == 0
            frame = EncodedFrame(codec, data, index / 30, 100 + index / 30, is_keyframe)
            self.decoder.decode_frame(frame)
        return self

    def close(self):
        self.journal.recorder.close()
        return self.journal.recorder


@pytest.fixture(autouse=True)
def disk(monkeypatch):
    usage = SimpleNamespace(free=2 * RESERVE_BYTES)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(journal, "RESUME_INTERVAL_S", 0)
    return usage


def read_frames(recorder):
    frames = []
    for path, start_s in recorder.file_start_times_s.items():
        with VideoReader(Path(path)) as video:
            frames += [(start_s + frame.time_s, video.convert_frame(frame)) for frame in video]
    return frames


def truncate_unclosed(path, fraction):
    content = path.read_bytes()
    offset = content.index(b"\x18\x53\x80\x67") + 4  # an unclosed file has no segment size
    content = content[:offset] + b"\x01" + b"\xff" * 7 + content[offset + 8 :]
    path.write_bytes(content[: round(fraction * len(content))])


def assert_video_has_gap(recorder, gap):
    frames = read_frames(recorder)
    assert not recorder.error_message
    expected_times_s = [index / 30 for index in range(FRAME_COUNT)]
    assert [time_s for time_s, _ in frames] == pytest.approx(expected_times_s, abs=0.003)
    assert [index for index, (_, image) in enumerate(frames) if not image.any()] == list(gap)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("fraction", [0, 0.05, 0.5, 0.93, 1])
def test_recovered_video_has_every_frame(tmp_path, codec, fraction):
    expected = read_frames(Capture(tmp_path).add_frames(range(FRAME_COUNT), codec).close())
    truncate_unclosed(tmp_path / "video.mkv", fraction)
    restarted = Capture(tmp_path)
    assert restarted.decoder.frame_count == FRAME_COUNT
    recorder = restarted.close()
    assert not recorder.error_message
    for (time_s, image), original in zip(read_frames(recorder), expected, strict=True):
        assert (time_s, image.tobytes()) == (original[0], original[1].tobytes())


def test_loss_beyond_journal_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "JOURNAL_FRAME_COUNT", 4)
    Capture(tmp_path).add_frames(range(FRAME_COUNT)).close()
    truncate_unclosed(tmp_path / "video.mkv", 0.5)
    restarted = Capture(tmp_path)
    assert restarted.decoder.frame_count == FRAME_COUNT
    assert "too far behind" in restarted.close().error_message


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize("fraction", [0, 0.6])
def test_recording_resumes_after_write_error(tmp_path, disk, fraction, is_restarted):
    capture = Capture(tmp_path).add_frames(range(14))
    capture.close().error_message, disk.free = os.strerror(errno.ENOSPC), 0
    truncate_unclosed(tmp_path / "video.mkv", fraction)
    capture.add_frames(range(14, 20))
    if is_restarted:
        capture = Capture(tmp_path)
    capture.add_frames(range(20, 25))
    disk.free = 2 * RESERVE_BYTES
    capture.close()  # only waits for the stopped thread
    assert_video_has_gap(capture.add_frames(range(25, FRAME_COUNT)).close(), range(14, 30))


def test_recording_starts_once_free_space_exceeds_reserve(tmp_path, disk):
    disk.free = RESERVE_BYTES - 1
    capture = Capture(tmp_path).add_frames(range(15))
    assert "reserve of 1 GB" in capture.close().error_message
    assert not list(tmp_path.glob("*.mkv"))
    disk.free = 2 * RESERVE_BYTES
    assert_video_has_gap(capture.add_frames(range(15, FRAME_COUNT)).close(), range(20))


def test_recording_pauses_when_free_space_falls_below_reserve(tmp_path, disk):
    capture = Capture(tmp_path)
    disk.free = RESERVE_BYTES - 1
    capture.add_frames([0])
    wait_until(lambda: capture.journal.recorder.error_message)
    capture.add_frames(range(1, 15)).close()
    disk.free = 2 * RESERVE_BYTES
    assert_video_has_gap(capture.add_frames(range(15, FRAME_COUNT)).close(), range(1, 20))
