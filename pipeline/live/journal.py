"""Keeps a live dive's video aligned with its frame indices across a kill or a full disk.

A killed muxer loses its last frames, which have been tracked already. The journal is a write-ahead
copy of recent frames, from which the restarted stage completes the file. Frames that arrive while
the disk is full become a file of black frames when recording resumes.
"""

import shutil
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av

from finwake.pipeline.runtime.checkpoint import CheckpointFile
from finwake.stages.video.recorder import (
    Placeholders,
    StreamRecorder,
    encode_cluster,
    find_last_complete_cluster,
    get_video_path,
)
from finwake.stages.video.streams.base import EncodedFrame
from finwake.stages.video.streams.decoder import DecoderState

JOURNAL_FRAME_COUNT = 128  # the most unwritten frames that can be recovered; more costs memory
MAX_REORDERED_FRAMES = 16  # the H.264 limit
RESUME_INTERVAL_S = 2.0  # between attempts to resume recording
RESUME_MARGIN_BYTES = 64_000_000  # above the reserve, so that a new file does not end at once


class _VideoFile(NamedTuple):
    start_ms: int
    placeholders: Placeholders | None = None


class _Entry(NamedTuple):
    number: int
    encoded_frame: EncodedFrame
    time_ms: int
    size: tuple[int, int]
    files: tuple[_VideoFile, ...]  # so far; this frame is in the last
    decoder_state: DecoderState  # counting this frame, even if the decoder still holds it


class _Gap(NamedTuple):
    """The state while recording is suspended."""

    next_entry_number: int
    error_message: str
    decoder_state: DecoderState


class PacketJournal:
    """Journals each frame and passes it to `recorder`, which it replaces after a disk error."""

    def __init__(self, run_directory: Path, dive_directory: Path, reserve_bytes: int) -> None:
        self.recorder, self.codec = StreamRecorder(dive_directory, reserve_bytes), ""
        self._dive_directory, self._reserve_bytes = dive_directory, reserve_bytes
        self._slots = [
            CheckpointFile(run_directory, f"frame-{index}") for index in range(JOURNAL_FRAME_COUNT)
        ]
        self._gap_checkpoint = CheckpointFile(run_directory, "gap")
        # Also held in memory, because the run directory can be on the disk that is full.
        self._entries: deque[_Entry] = deque(maxlen=JOURNAL_FRAME_COUNT)
        self._entry_count, self._next_resume_s = 0, 0.0
        self._files: tuple[_VideoFile, ...] = ()
        self._recent_times_ms: deque[int] = deque(maxlen=MAX_REORDERED_FRAMES)

    def add_frame(
        self, frame: EncodedFrame, time_ms: int, size: tuple[int, int], state: DecoderState
    ) -> None:
        self._recent_times_ms.append(time_ms)
        held_times_ms = [held for held in self._recent_times_ms if held > state.max_pts_ms]
        state = state._replace(
            frame_count=state.frame_count + len(held_times_ms),
            max_pts_ms=max(held_times_ms, default=state.max_pts_ms),
        )
        if self.recorder.error_message:
            self.recorder.stop_writing()
            if not (frame.is_keyframe and self._resume_recording(time_ms, size, state)):
                gap = _Gap(self._entry_count, self.recorder.error_message, state)
                self._gap_checkpoint.save_state(gap)
                return
        if frame.codec != self.codec:
            self.codec, self._files = frame.codec, (*self._files, _VideoFile(time_ms))
        entry = _Entry(self._entry_count, frame, time_ms, size, self._files, state)
        self._slots[self._entry_count % JOURNAL_FRAME_COUNT].save_state(entry)
        self._entries.append(entry)
        self._entry_count += 1
        self.recorder.add_frame(frame, time_ms, size)

    def recover_video(self) -> DecoderState | None:
        """Complete the video that a killed stage left, and return that stage's decoder state."""
        self._entries += sorted(filter(None, (slot.load_state(_Entry) for slot in self._slots)))
        if entries := self._get_last_file_entries():
            self._entry_count, self._files = entries[-1].number + 1, entries[-1].files
            self.recorder.file_start_times_s = self._get_start_times_s(self._files)
        gap: _Gap | None = self._gap_checkpoint.load_state(_Gap)
        if gap and gap.next_entry_number == self._entry_count:
            self.recorder.error_message = gap.error_message
            return gap.decoder_state
        if not entries:
            return None
        if self._repair_file(entries) is not entries[-1]:
            self.recorder.error_message = self.recorder.error_message or "a write failed"
        return entries[-1].decoder_state

    def _resume_recording(self, time_ms: int, size: tuple[int, int], state: DecoderState) -> bool:
        """Start a new recorder for the keyframe at `time_ms`, if the disk allows it."""
        if self.recorder.is_writing or time.monotonic() < self._next_resume_s:
            return False
        self._next_resume_s, free_bytes = time.monotonic() + RESUME_INTERVAL_S, 0
        with suppress(OSError):
            free_bytes = shutil.disk_usage(self._dive_directory).free
        if free_bytes < self._reserve_bytes + RESUME_MARGIN_BYTES:
            return False
        missing_count, start_ms = state.frame_count - 1, state.first_pts_ms
        if entries := self._get_last_file_entries():
            if not (last_entry := self._repair_file(entries)):
                return False
            missing_count -= last_entry.decoder_state.frame_count
            end_ms = last_entry.decoder_state.max_pts_ms
            start_ms = end_ms + round((time_ms - end_ms) / max(missing_count + 1, 1))
        start_times_s, placeholders = self._get_start_times_s(self._files), None
        if missing_count > 0:
            placeholders = Placeholders(missing_count, start_ms, time_ms, size)
            self._files = (*self._files, _VideoFile(start_ms, placeholders))
        self.recorder = StreamRecorder(
            self._dive_directory, self._reserve_bytes, start_times_s, placeholders
        )
        self.codec = ""
        return True

    def _get_last_file_entries(self) -> list[_Entry]:
        """Return the journaled frames of the last file, in order."""
        return [entry for entry in self._entries if entry.files == self._entries[-1].files]

    def _get_start_times_s(self, files: tuple[_VideoFile, ...]) -> dict[str, float]:
        return {
            str(get_video_path(self._dive_directory, index)): file.start_ms / 1000
            for index, file in enumerate(files)
        }

    def _repair_file(self, entries: list[_Entry]) -> _Entry | None:
        """Add the entries that the last file lacks, and return the last one that it then has."""
        files = entries[-1].files
        path = get_video_path(self._dive_directory, len(files) - 1)
        try:
            end_offset, times_ms = find_last_complete_cluster(path)
            for index in reversed(range(len(entries))):
                if entries[index].time_ms in times_ms:
                    is_complete = _append_entries(path, end_offset, entries[index + 1 :])
                    return entries[-1 if is_complete else index]
            if entries[0].time_ms == files[-1].start_ms:
                error_message = self._rewrite_file(entries)
            else:
                error_message = "the disk was too far behind, so start finwake live again"
        except (OSError, av.FFmpegError) as error:
            error_message = str(error.strerror)
        self.recorder.error_message = error_message or self.recorder.error_message
        return None if error_message else entries[-1]

    def _rewrite_file(self, entries: list[_Entry]) -> str:
        """Write a file from the journal, with any placeholders before it. Return any error."""
        files = entries[-1].files
        placeholders = files[-2].placeholders if len(files) > 1 else None
        first_index = len(files) - (2 if placeholders else 1)
        for index in range(first_index, len(files)):
            get_video_path(self._dive_directory, index).unlink(missing_ok=True)
        start_times_s = self._get_start_times_s(files[:first_index])
        recorder = StreamRecorder(self._dive_directory, 0, start_times_s, placeholders)
        for entry in entries:
            recorder.add_frame(entry.encoded_frame, entry.time_ms, entry.size)
        recorder.close()
        return recorder.error_message


def _append_entries(path: Path, offset: int, entries: list[_Entry]) -> bool:
    """Write `entries` at `offset`. On failure, end the file there and return False."""
    if not entries:
        return True
    try:
        with path.open("r+b") as file:
            file.truncate(file.seek(offset))
            file.writelines(encode_cluster(entry.encoded_frame, entry.time_ms) for entry in entries)
    except OSError:  # such as FAT32's limit on the size of one file
        with path.open("r+b") as file:
            file.truncate(offset)
        return False
    return True
