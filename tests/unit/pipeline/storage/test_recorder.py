"""The recorder with scripted frame results: summaries, retractions and the second pass."""

import numpy as np
import pandas as pd
import pytest

from finwake.pipeline import load_dive
from finwake.pipeline.storage.corrections import (
    AddBoxes,
    AnnotatedBox,
    DeleteTrack,
    MergeTracks,
    SetSpecies,
    SplitTrack,
    TrackReference,
    write_corrections,
)
from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.metadata import DiveMetadata, VideoFileInfo
from finwake.pipeline.storage.recorder import RecorderStage
from finwake.pipeline.storage.tracks_csv import write_tracks_csv
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import EndOfStream, FrameResult
from finwake.stages.core.types import (
    FrameAnalysis,
    FrameInfo,
    TrackEndpoint,
    TrackRecord,
    TrackSummary,
)
from finwake.stages.detection.descriptors import compute_descriptors

FPS, FRAME_COUNT = 10, 12
FISH_BOX, FALSE_BOX, SEABED_BOX = (20, 20, 40, 20), (200, 20, 40, 20), (400, 200, 40, 20)
IMAGE = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
DESCRIPTOR = compute_descriptors(IMAGE, np.array([FISH_BOX], float))[0].tolist()
# Tracks 1 and 4 are one fish, 2 is a false detection, and 3 is a user's click on the seabed.
TRACKS = {
    1: (FISH_BOX, range(7), 0.8, True),
    2: (FALSE_BOX, range(4), 0.2, True),
    3: (SEABED_BOX, range(8), 0.1, False),
    4: (FISH_BOX, range(6, 12), 0.9, True),
}


def create_result(index):
    records, summaries = [], []
    for track_id, (box, frames, probability, is_detected) in TRACKS.items():
        if index in frames:
            records.append(TrackRecord(index, index / FPS, track_id, *box, "seen", track_id / 10))
            first, last = (TrackEndpoint(i / FPS, box) for i in (frames[0], index))
            if (track_id, index) not in {(1, 5), (1, 6)}:
                is_counted = probability > 0.5
                summaries.append(
                    TrackSummary(
                        track_id, probability, is_counted, is_detected, first, last, DESCRIPTOR
                    )
                )
    frame, analysis = FrameInfo(index, index, index / FPS, 640, 360), FrameAnalysis(None, False)
    retractions = {1: 5} if index == 7 else {}
    return FrameResult(
        frame, analysis, records, [], [], False, summaries=summaries, retractions=retractions
    )


def record_dive(directory, is_live=False, was_stopped=False):
    config = TrackerConfig(discover=True, deterministic=not is_live)
    source = VideoFileInfo(path="a.mp4", fingerprint="a", width=640, height=360)
    DiveDatabase.create(directory, DiveMetadata(finwake_version="0", config=config, source=source))
    recorder = RecorderStage(config, None, directory)
    end = EndOfStream(frame_count=FRAME_COUNT, was_stopped=was_stopped, decode_error="")
    for message in [*map(create_result, range(FRAME_COUNT)), end]:
        list(recorder.handle_message(message))
    return directory


def test_complete_replay_drops_false_tracks_and_joins_tracklets(tmp_path):
    tracks = load_dive(record_dive(tmp_path)).tracks
    assert dict(zip(tracks.track_id, tracks.fish_probability, strict=True)) == {1: 0.9, 3: 0.1}
    fish = tracks[tracks.track_id == 1]
    assert fish.status.tolist() == ["seen"] * 5 + ["predicted"] + ["seen"] * 6
    assert fish.confidence.tolist() == [0.1] * 6 + [0.4] * 6


@pytest.mark.parametrize("options", [{"is_live": True}, {"was_stopped": True}])
def test_live_or_stopped_run_has_no_second_pass(tmp_path, options):
    dive = load_dive(record_dive(tmp_path, **options))
    assert set(dive.tracks.track_id) == {1, 2, 3, 4}
    assert dive.fish.track_id.tolist() == [1, 4]
    assert dive.summary.maxn[0] == 1


def test_tracks_csv_has_the_fish_probability(tmp_path):
    with CorrectedDive(record_dive(tmp_path)) as dive:
        write_tracks_csv(tmp_path / "tracks.csv", dive)
    column = pd.read_csv(tmp_path / "tracks.csv").fish_probability
    pd.testing.assert_series_equal(column, load_dive(tmp_path).tracks.fish_probability)


FISH, SEABED = TrackReference(3, FISH_BOX), TrackReference(3, SEABED_BOX)


@pytest.mark.parametrize(
    ("corrections", "expected_probabilities", "expected_uncounted"),
    [
        ([], {1: 0.9, 3: 0.1}, {3}),
        ([SetSpecies(SEABED, "sole")], {1: 0.9, 3: 0.1}, set()),
        ([SetSpecies(SEABED, "sole"), SetSpecies(SEABED, "")], {1: 0.9, 3: 0.1}, {3}),
        ([AddBoxes([AnnotatedBox(3, SEABED_BOX, "seen", 1)], SEABED)], {1: 0.9, 3: 0.1}, set()),
        ([AddBoxes([AnnotatedBox(3, FALSE_BOX, "seen", 1)])], {1: 0.9, 3: 0.1}, {3}),
        ([SplitTrack(SEABED)], {1: 0.9, 3: 0.1, 4: 0.1}, {3, 4}),
        ([MergeTracks(SEABED, FISH)], {1: 0.9}, set()),
        ([DeleteTrack(SEABED)], {1: 0.9}, set()),
    ],
)
def test_corrections_carry_the_detector_evidence(
    tmp_path, corrections, expected_probabilities, expected_uncounted
):
    write_corrections(record_dive(tmp_path), corrections)
    with CorrectedDive(tmp_path) as dive:
        assert dive.get_fish_probabilities() == expected_probabilities
        assert dive.get_uncounted_track_ids() == expected_uncounted


def test_rollback_across_a_retraction_gives_the_rows_of_an_unbroken_run(tmp_path):
    def read_rows(database):
        return list(database.iter_track_records()), database.get_track_summaries()

    with DiveDatabase(record_dive(tmp_path, was_stopped=True), writable=True) as database:
        expected = read_rows(database)
        database.truncate_frames(6, database.get_box_keys(6))
        assert set(database.get_fish_probabilities()) == {1, 2, 3}
        for index in range(6, FRAME_COUNT):
            database.append_frame(create_result(index))
        assert read_rows(database) == expected
