import struct
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rtp_streams import (
    FRAME_COUNT,
    KEYFRAME_INTERVAL,
    create_rtp_bursts,
    depacketize_bursts,
    encode_noise_frames,
)

from finwake.simulators.network import NetworkEmulator
from finwake.stages.video.streams.base import StreamStats
from finwake.stages.video.streams.jitter_buffer import REORDER_TIMEOUT_S
from finwake.stages.video.streams.nal import H264, H265, split_nal_units
from finwake.stages.video.streams.rtp import RtpDepacketizer

CODECS = st.sampled_from(["h264", "hevc"])


def split_frames(frames):
    return [split_nal_units(getattr(frame, "data", frame)) for frame in frames]


def map_datagrams(bursts, transform):
    return [(time_s, list(map(transform, datagrams))) for time_s, datagrams in bursts]


@given(CODECS, st.integers(0, 2**16 - 1) | st.just(65500), st.integers(), st.booleans())
def test_frames_survive_reordering_duplicates_and_wraparound(codec, first, seed, is_duplicated):
    bursts = create_rtp_bursts(codec)
    number, ticks = (int.from_bytes(bursts[0][1][0][part]) for part in (slice(2, 4), slice(4, 8)))

    def shift_header(datagram):
        sequence_number = (int.from_bytes(datagram[2:4]) - number + first) % 2**16
        timestamp = (int.from_bytes(datagram[4:8]) - ticks - 30_000) % 2**32
        return datagram[:2] + sequence_number.to_bytes(2) + timestamp.to_bytes(4) + datagram[8:]

    bursts = [
        (time_s, datagrams * (1 + is_duplicated))
        for time_s, datagrams in map_datagrams(bursts, shift_header)
    ]
    stats = StreamStats()
    frames = depacketize_bursts(
        NetworkEmulator(jitter_s=0.9 * REORDER_TIMEOUT_S, seed=seed).apply_impairments(bursts),
        stats,
    )
    assert split_frames(frames) == split_frames(encode_noise_frames(codec))
    assert {frame.codec for frame in frames} == {codec}
    assert [round(frame.pts_s * 30) for frame in frames] == list(range(FRAME_COUNT))
    assert stats.lost_packet_count == 0


def test_frame_is_emitted_at_marker_packet():
    depacketizer, counts = RtpDepacketizer(StreamStats()), []
    for time_s, datagrams in create_rtp_bursts():
        for datagram in datagrams:
            depacketizer.add_datagram(datagram, time_s)
        counts.append(len(list(depacketizer.pop_frames(time_s))))
    assert counts[3:] == [1] * (FRAME_COUNT - 3)


def test_extensions_csrcs_and_padding_are_stripped():
    def add_header_extras(datagram):
        extras = bytes(4) + b"\xbe\xde\0\1" + bytes(4)
        return b"\xb1" + datagram[1:12] + extras + datagram[12:] + b"\7\7\3"

    assert split_frames(
        depacketize_bursts(map_datagrams(create_rtp_bursts(), add_header_extras))
    ) == split_frames(encode_noise_frames())


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_joining_in_mid_stream_starts_at_the_next_keyframe(codec):
    stats = StreamStats()
    assert not depacketize_bursts(create_rtp_bursts(codec)[3:KEYFRAME_INTERVAL], stats)
    assert "parameter sets" in stats.error_message
    assert split_frames(depacketize_bursts(create_rtp_bursts(codec)[3:])) == split_frames(
        encode_noise_frames(codec)[KEYFRAME_INTERVAL:]
    )


def test_cached_parameter_sets_are_added_to_keyframes():
    bursts = create_rtp_bursts()
    parameters = bursts[0][1][0]
    assert H264.get_unit_type(parameters[12:]) == H264.aggregation_type
    stripped_bursts = [
        (
            time_s,
            [
                datagram
                for datagram in datagrams
                if H264.get_unit_type(datagram[12:]) != H264.aggregation_type
            ],
        )
        for time_s, datagrams in bursts[1:]
    ]
    keyframes = [
        frame
        for frame in depacketize_bursts([(0, [parameters]), *stripped_bursts])
        if frame.is_keyframe
    ]
    assert [[H264.get_unit_type(unit) for unit in frame] for frame in split_frames(keyframes)] == [
        [7, 8, 5]
    ] * 3


def create_marked_bursts(frames, ticks_per_frame=3000):
    """Yield bursts with one NAL unit per packet, and the marker bit set on every packet."""
    numbers = count()
    for index, frame in enumerate(frames):
        headers = (
            struct.pack("!BBHII", 0x80, 0xE0, next(numbers), index * ticks_per_frame, 7)
            for _ in frame
        )
        yield index / 30, [header + unit for header, unit in zip(headers, frame, strict=True)]


KEYFRAME_UNITS = [b"\x67s", b"\x68p", b"\x65\x88a"]
SLICES = [b"\x41\x9aa", b"\x41\x05b", b"\x41\x02c"]


def test_marker_on_every_slice_switches_to_timestamp_framing():
    frames = depacketize_bursts(create_marked_bursts([KEYFRAME_UNITS, *[SLICES] * 5]))
    assert split_frames(frames) == [KEYFRAME_UNITS, SLICES[:1], *[SLICES] * 3]


def test_constant_timestamp_uses_marker_framing():
    bursts = [KEYFRAME_UNITS, *[SLICES[:1]] * 5]
    assert (
        split_frames(depacketize_bursts(create_marked_bursts(bursts, ticks_per_frame=0))) == bursts
    )


def test_payloads_of_undefined_types_do_not_reach_the_decoder():
    assert H264.extract_units([b"\x00a", b"\x1ea", b"\x1fa", *SLICES]) == SLICES
    assert H265.extract_units([b"\x64\x01a", b"\x02\x01a"]) == [b"\x02\x01a"]


def test_each_lost_packet_is_counted_and_its_frame_is_marked():
    bursts, stats = create_rtp_bursts(), StreamStats()
    del bursts[5][1][1], bursts[25][1][1:3]
    frames = depacketize_bursts(bursts, stats)
    assert stats.lost_packet_count == 3
    assert [index for index, frame in enumerate(frames) if frame.is_corrupt] == [5, 25]


def test_loss_at_frame_boundary_marks_both_frames():
    bursts = create_rtp_bursts()
    del bursts[9][1][-1], bursts[10][1][0]
    assert [
        index for index, frame in enumerate(depacketize_bursts(bursts)) if frame.is_corrupt
    ] == [9, 10]


def test_sender_restart_with_other_codec_loses_no_frame():
    frames = depacketize_bursts(
        create_rtp_bursts() + create_rtp_bursts("hevc", start_s=FRAME_COUNT / 30)
    )
    assert split_frames(frames) == split_frames(encode_noise_frames() + encode_noise_frames("hevc"))
    assert [index for index, frame in enumerate(frames) if frame.is_discontinuity] == [
        0,
        FRAME_COUNT,
    ]


def test_second_sender_is_ignored():
    interleaved_bursts = [
        burst
        for pair in zip(create_rtp_bursts(), create_rtp_bursts("hevc"), strict=True)
        for burst in pair
    ]
    assert split_frames(depacketize_bursts(interleaved_bursts)) == split_frames(
        encode_noise_frames()
    )


@given(CODECS, st.data())
def test_corrupt_stream_does_not_affect_next_stream(codec, data):
    bursts = create_rtp_bursts(codec)[:4]
    for _, datagrams in bursts:
        index, length = data.draw(st.integers(0, len(datagrams) - 1)), data.draw(st.integers(0, 16))
        datagrams[index] = datagrams[index][:length] + data.draw(st.binary(max_size=24))
    frames = depacketize_bursts(bursts + create_rtp_bursts(start_s=1))
    assert split_frames(frames[-FRAME_COUNT:]) == split_frames(encode_noise_frames())
