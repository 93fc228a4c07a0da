"""`--detections` through the tracker."""

import pytest

from finwake.pipeline import load_dive
from finwake.pipeline.batch.job import create_job
from finwake.pipeline.batch.replay import run_job
from finwake.pipeline.formats.importers.detections import read_detections
from finwake.pipeline.telemetry.catalog import LogCatalog
from finwake.pipeline.telemetry.types import LogParseOptions
from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.stages.core.config import TrackerConfig
from finwake.stages.video.writer import write_video

FRAME_COUNT = 12
PATHS = [lambda t: (55 + 40 * t, 35), lambda t: (200 - 50 * t, 105)]


@pytest.fixture
def track_rows(tmp_path):
    """Track a scene from rows of the file's id, frame, true fish index, score and species."""
    fish = [SimulatedFish(path, 50, seed) for seed, path in enumerate(PATHS, 1)]
    scene = Scene(fish, size=(256, 144), duration_s=FRAME_COUNT / 30)
    write_video(video := tmp_path / "a.mp4", scene, scene.fps)

    def track_rows(rows):
        lines = []
        for track_id, frame, fish_index, score, species in rows:
            x, y, w, h = scene.get_ground_truth(frame)[fish_index].box
            lines.append(
                f"{track_id},,{frame},{x},{y},{x + w},{y + h},{score},-1,{species},{score}"
            )
        (path := tmp_path / "boxes.csv").write_text("\n".join(lines))
        logs, dive = LogCatalog([], LogParseOptions()), tmp_path / "dive"
        job = create_job([video], read_detections(path), TrackerConfig(), dive, False, logs)
        assert run_job(job).action == "tracked"
        return load_dive(dive)

    return track_rows


def test_species_is_a_weighted_vote_and_a_low_score_starts_no_track(track_rows):
    rows = [(1, 0, 0, 0.26, "barracuda"), (2, 0, 1, 0.02, "cod"), (3, 2, 0, 0.26, "barracuda")]
    dive = track_rows([*rows, (4, 5, 0, 0.95, "shark")])
    assert dive.fish[["species", "last_frame"]].values.tolist() == [["shark", FRAME_COUNT - 1]]


def test_continuous_tracks_keep_the_count_of_their_file(track_rows):
    """The file has one fish at a time: track 1 jumps to the other fish, and then ends."""
    ids_and_fish = [(1, 0)] * 4 + [(1, 1)] * 4 + [(2, 0)] * 4
    rows = [(key, n, index, 0.9, "cod") for n, (key, index) in enumerate(ids_and_fish) if n != 10]
    dive = track_rows(rows)
    assert dive.tracks.frame.tolist() == [row[1] for row in rows]
    assert dive.fish[["first_frame", "last_frame"]].values.tolist() == [[0, 7], [8, 11]]
