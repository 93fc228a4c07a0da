import numpy as np
import pytest
from species_dives import add_correction, write_species_dive
from synthetic_dives import FPS, create_linear_path, write_dive

from finwake.pipeline.species.embeddings import EMBEDDINGS_FILE, update_embeddings
from finwake.pipeline.species.session import SpeciesSession
from finwake.pipeline.storage.corrections import (
    DeleteTrack,
    SetSpecies,
    SplitTrack,
    write_corrections,
)
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.video_lookup import iter_dive_images, open_dive_video
from finwake.stages.species.classifier import NOT_A_FISH, UNKNOWN
from finwake.stages.species.embedding import average_embeddings, embed_crop
from finwake.stages.video.writer import write_video


@pytest.fixture
def dive(tmp_path):
    return write_species_dive(tmp_path / "dive", ["Perch", "Wrasse", "debris"] * 2)


def sync_and_suggest(session, directory):
    with CorrectedDive(directory) as dive:
        update_embeddings(dive)
        session.sync_dive(dive)
    return {track_id: name for track_id, (name, _) in session.get_suggestions().items()}


def test_session_learns_names_and_rejections_and_unlearns_them(dive):
    session, all_unknown = SpeciesSession(), dict.fromkeys(range(1, 7), UNKNOWN)
    assert sync_and_suggest(session, dive) == all_unknown
    add_correction(dive, SetSpecies, 1, "Perch")
    add_correction(dive, SetSpecies, 2, "Bass")
    assert sync_and_suggest(session, dive) == {3: UNKNOWN, 4: "Perch", 5: "Bass", 6: UNKNOWN}
    add_correction(dive, SetSpecies, 2, "Wrasse")
    add_correction(dive, DeleteTrack, 3)
    assert sync_and_suggest(session, dive) == {4: "Perch", 5: "Wrasse", 6: NOT_A_FISH}
    assert session.sort_by_similarity(5)[:2] == [5, 2]
    write_corrections(dive, [])
    assert sync_and_suggest(session, dive) == all_unknown


def test_partly_deleted_track_is_not_a_rejection(dive):
    add_correction(dive, SplitTrack, 1, frame=1)
    add_correction(dive, DeleteTrack, 1)
    with CorrectedDive(dive) as corrected:
        crops, embeddings = update_embeddings(corrected)
    assert crops.rejected == []
    assert crops.tracks[7].key in embeddings


def test_damaged_embeddings_are_rebuilt_and_then_need_no_video(dive):
    (dive / EMBEDDINGS_FILE).write_bytes(b"PK")
    assert len(sync_and_suggest(SpeciesSession(), dive)) == 6
    dive.with_suffix(".mp4").unlink()
    assert len(sync_and_suggest(SpeciesSession(), dive)) == 6


def test_embedding_after_a_seek_uses_the_frame_of_its_box(tmp_path):
    rng, video_path = np.random.default_rng(0), tmp_path / "noise.mp4"
    images = ((index / FPS, rng.integers(0, 255, (32, 64, 3), np.uint8)) for index in range(300))
    write_video(video_path, images, FPS)
    frames = 0, 3, 140, 141, 299
    paths = {
        frame + 1: create_linear_path(32 + 16j, 0, ((frame - 0.5) / FPS, (frame + 0.5) / FPS))
        for frame in frames
    }
    write_dive(tmp_path / "dive", paths, 300 / FPS, video=video_path, size=(64, 32))
    with CorrectedDive(tmp_path / "dive") as dive, open_dive_video(dive) as reader:
        crops, embeddings = update_embeddings(dive)
        expected = {
            crops.tracks[record.track_id].key: average_embeddings([embed_crop(image, record.box)])
            for _, records, image in iter_dive_images(dive, reader)
            for record in records
        }
    assert len(expected) == len(frames)
    np.testing.assert_equal(embeddings, expected)
