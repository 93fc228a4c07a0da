"""Reads a recording's audio, such as the pilot's commentary, on the video's clock."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache
from itertools import chain, groupby, islice
from pathlib import Path

import av
import numpy as np

from finwake.stages.video.container import open_video
from finwake.stages.video.multi_file import Chapter
from finwake.stages.video.probing import scan_packets
from finwake.stages.video.reader import VideoReader
from finwake.stages.video.timestamps import enforce_increasing_times, normalize_timestamps

SAMPLE_RATE = 48_000
SILENCE_SAMPLES = 1024  # per generated frame
MIN_GAP_S = 0.03  # a shorter gap between audio frames is timestamp rounding
MAX_SILENCE_S = 60  # a longer gap gets one silent frame per this interval, which encodes quickly


def read_audio_streams(chapters: Sequence[Chapter]) -> list[Iterator[av.AudioFrame]]:
    """Return one iterator of stereo frames per audio stream, continuous across `chapters`."""
    track_count = 0
    for chapter in chapters:
        if chapter.path.is_file():
            with open_video(chapter.path) as container:
                track_count = max(track_count, len(container.streams.audio))
    return [_fill_gaps(chapters, track) for track in range(track_count)]


def _fill_gaps(chapters: Sequence[Chapter], track: int) -> Iterator[av.AudioFrame]:
    """Yield stereo frames from time 0, with silence in the gaps, which players would skip."""
    end_sample = 0
    for time_s, frame in _read_timed_frames(chapters, track):
        start_sample = round(time_s * SAMPLE_RATE)
        if start_sample - end_sample > MIN_GAP_S * SAMPLE_RATE:
            yield from _generate_silence(end_sample, start_sample)
            end_sample = start_sample
        frame.pts, frame.time_base = end_sample, Fraction(1, SAMPLE_RATE)
        end_sample += frame.samples
        yield frame


def _read_timed_frames(
    chapters: Sequence[Chapter], track: int
) -> Iterator[tuple[float, av.AudioFrame]]:
    ends_s = [*(chapter.start_s for chapter in chapters[1:]), math.inf]
    for chapter, end_s in zip(chapters, ends_s, strict=True):
        with VideoReader(chapter.path) as reader:
            origin_s = reader.first_pts_s
        frames = _resample_to_stereo(chapter.path, track)
        if not (first := next(frames, None)):
            continue
        interval_s = first.samples / SAMPLE_RATE
        timestamped = _apply_video_offsets(chapter.path, chain([first], frames), interval_s)
        for time_s, frame in enforce_increasing_times(timestamped, interval_s):
            if 0 <= time_s - origin_s < end_s - chapter.start_s:
                yield chapter.start_s + time_s - origin_s, frame


def _apply_video_offsets(
    path: Path, frames: Iterator[av.AudioFrame], interval_s: float
) -> Iterator[tuple[float, av.AudioFrame]]:
    """Close each clock reset with the video's offset, so that both streams move together."""
    video_offsets_s = groupby(timestamp.offset_s for timestamp, _ in scan_packets(path))
    later_offsets_s = (offset_s for offset_s, _ in islice(video_offsets_s, 1, None))
    audio_offset_s = offset_s = 0.0
    for timestamp, frame in normalize_timestamps(((f.time, f) for f in frames), interval_s):
        if step_s := timestamp.offset_s - audio_offset_s:
            audio_offset_s, offset_s = timestamp.offset_s, next(later_offsets_s, offset_s + step_s)
        yield timestamp.time_s - audio_offset_s + offset_s, frame


def _generate_silence(start_sample: int, end_sample: int) -> Iterator[av.AudioFrame]:
    max_step = MAX_SILENCE_S * SAMPLE_RATE
    step = max_step if end_sample - start_sample > max_step else SILENCE_SAMPLES
    for sample in range(start_sample, end_sample, step):
        zeros = np.zeros((2, min(end_sample - sample, SILENCE_SAMPLES)), np.float32)
        frame = av.AudioFrame.from_ndarray(zeros, "fltp", "stereo")
        frame.rate, frame.pts, frame.time_base = SAMPLE_RATE, sample, Fraction(1, SAMPLE_RATE)
        yield frame


def _resample_to_stereo(path: Path, track: int) -> Iterator[av.AudioFrame]:
    # A resampler accepts one input format, and a broadcast stream can change format.
    get_resampler = cache(lambda *_: av.AudioResampler("fltp", "stereo", SAMPLE_RATE))
    for frame in _decode_audio(path, track):
        yield from get_resampler(frame.format.name, frame.layout.name, frame.rate).resample(frame)


def _decode_audio(path: Path, track: int) -> Iterator[av.AudioFrame]:
    """Yield the audio frames of stream `track`, skipping corrupt packets."""
    with open_video(path) as container, suppress(av.FFmpegError):
        for stream in container.streams.audio[track : track + 1]:
            for packet in container.demux(stream) if stream.codec_context else ():
                with suppress(av.FFmpegError):
                    yield from packet.decode()
