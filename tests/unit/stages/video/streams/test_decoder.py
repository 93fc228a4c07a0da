import numpy as np
import pytest
from rtp_streams import (
    FRAME_COUNT,
    KEYFRAME_INTERVAL,
    create_rtp_bursts,
    depacketize_bursts,
    encode_noise_frames,
)

from finwake.simulators.network import NetworkEmulator
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.recorder import VIDEO_FILE, StreamRecorder
from finwake.stages.video.streams.decoder import StreamDecoder
from finwake.stages.video.streams.nal import H264, split_nal_units


def record_stream(directory, frames, skipped=range(0)):
    recorder = StreamRecorder(directory)
    decoder, decoded = StreamDecoder(recorder.add_frame), []
    for index, frame in enumerate(frames):
        if index not in skipped:
            decoded += decoder.decode_frame(frame)
        elif index == skipped[0]:
            decoded += decoder.skip_frames(frames[index : skipped.stop])
    recorder.close()
    assert not recorder.error_message
    return decoded, decoder.frame_count


def read_frames(path):
    with VideoReader(path) as reader:
        return list(reader)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("seed", range(6))
def test_frame_indices_match_saved_video_under_packet_loss(tmp_path, codec, seed):
    network = NetworkEmulator(loss_ratio=0.05, outages=((0.5, 0.2),), seed=seed)
    decoded, _ = record_stream(
        tmp_path, depacketize_bursts(network.apply_impairments(create_rtp_bursts(codec)))
    )
    saved = read_frames(tmp_path / VIDEO_FILE)
    # H.265's decoder shows nothing from a missing frame to the next keyframe.
    assert len(decoded) >= (KEYFRAME_INTERVAL if codec == "h264" else 2)
    assert [(frame.index, frame.time_s) for frame in decoded] == [
        (frame.index, frame.time_s) for frame in saved
    ]


@pytest.mark.parametrize("has_loss", [False, True])
def test_frames_that_decoding_skips_are_saved_and_counted(tmp_path, has_loss):
    bursts = create_rtp_bursts()
    if has_loss:
        del bursts[15][1][1]
    decoded, frame_count = record_stream(
        tmp_path, depacketize_bursts(bursts), range(13, 2 * KEYFRAME_INTERVAL)
    )
    saved = read_frames(tmp_path / VIDEO_FILE)
    assert frame_count == len(saved) == FRAME_COUNT - 5 * has_loss
    for frame in decoded:
        assert np.array_equal(frame.av_frame.to_ndarray(), saved[frame.index].av_frame.to_ndarray())


def test_skip_after_lost_frame_matches_saved_frame_count(tmp_path):
    bursts = create_rtp_bursts("hevc")
    del bursts[11]
    frames = depacketize_bursts(bursts)
    decoded, frame_count = record_stream(tmp_path, frames, range(13, 2 * KEYFRAME_INTERVAL - 1))
    saved = read_frames(tmp_path / VIDEO_FILE)
    assert frame_count == len(saved)
    assert [frame.time_s for frame in decoded] == [saved[frame.index].time_s for frame in decoded]


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_skip_past_lost_packet_resumes_at_keyframe(tmp_path, codec):
    bursts = create_rtp_bursts(codec)
    del bursts[5][1][1]
    _, frame_count = record_stream(
        tmp_path, depacketize_bursts(bursts), range(3, 3 * KEYFRAME_INTERVAL)
    )
    assert frame_count == len(read_frames(tmp_path / VIDEO_FILE)) == FRAME_COUNT - 5


def test_saved_video_is_not_reencoded(tmp_path):
    record_stream(tmp_path, depacketize_bursts(create_rtp_bursts()))
    saved = (tmp_path / VIDEO_FILE).read_bytes()
    slices = [
        unit
        for frame in encode_noise_frames()
        for unit in split_nal_units(frame)
        if H264.get_unit_type(unit) in H264.slice_types
    ]
    assert len(slices) >= FRAME_COUNT
    assert all(unit in saved for unit in slices)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_size_change_and_outage_stay_in_one_file(tmp_path, codec):
    decoded, _ = record_stream(
        tmp_path,
        depacketize_bursts(
            create_rtp_bursts(codec) + create_rtp_bursts(codec, (64, 48), start_s=20)
        ),
    )
    saved = read_frames(tmp_path / VIDEO_FILE)
    assert [frame.av_frame.width for frame in saved] == [128] * FRAME_COUNT + [64] * FRAME_COUNT
    assert decoded[FRAME_COUNT].time_s == saved[FRAME_COUNT].time_s == 20


def test_codec_change_starts_new_file(tmp_path):
    _, frame_count = record_stream(
        tmp_path, depacketize_bursts(create_rtp_bursts() + create_rtp_bursts("hevc", start_s=5))
    )
    assert frame_count == 2 * FRAME_COUNT
    assert [len(read_frames(tmp_path / name)) for name in (VIDEO_FILE, "video-2.mkv")] == [
        FRAME_COUNT
    ] * 2
