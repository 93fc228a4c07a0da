import io
import re

import numpy as np
import pytest
from cli_runner import format_box_option, read_csv, run_cli, run_cli_expecting_error
from species_dives import (
    FRAME_COUNT,
    SIZE,
    add_correction,
    draw_scene,
    get_center,
    write_species_dive,
)
from synthetic_dives import BOX_SIZE

from finwake.pipeline import (
    FinwakeError,
    Tracker,
    load_dive,
    load_dives,
    name_track,
    show_frame,
    track_video,
)
from finwake.pipeline.formats.exporters.coco import write_coco
from finwake.pipeline.formats.exporters.cvat import write_cvat
from finwake.pipeline.formats.exporters.via import write_via
from finwake.pipeline.formats.exporters.viame import write_viame
from finwake.pipeline.species.classifier_file import read_classifier
from finwake.pipeline.species.embeddings import read_embeddings
from finwake.pipeline.storage.corrections import DeleteTrack, SplitTrack
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.predictions import StoredPrediction, write_predictions

KINDS = ["Wrasse", "Perch", "debris"]
EXPECTED_PREDICTIONS = ["Wrasse", "Perch", "not a fish"]
BOXES = [(c.real - 25, c.imag - 10, *BOX_SIZE) for c in map(get_center, range(2))]


@pytest.fixture(scope="module")
def training_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reviewed")
    for seed, kinds in enumerate((["debris", "Perch", "Wrasse"], [*KINDS[::-1], "Goby"]), 1):
        dive = write_species_dive(directory / f"dive{seed}", kinds, is_named=True, seed=seed)
        add_correction(dive, DeleteTrack, 1)
    path = directory / "reef.npz"
    return path, run_cli("train", directory, "--out", path).stdout


@pytest.fixture
def classifier(training_run):
    return training_run[0]


@pytest.fixture
def dive(tmp_path):
    return write_species_dive(tmp_path / "dives" / "first", KINDS)


def test_train_prints_held_out_accuracy_by_species(training_run):
    for row in ("Perch +2 +2 +100%", "not a fish +2 +2 +100%", "Goby +1 +1 +-"):
        assert re.search(row, training_run[1])


def test_train_rejects_dives_without_names(dive):
    assert "named" in run_cli_expecting_error("train", dive, "--out", dive.parent / "c.npz")


def test_classify_keeps_names_and_rename_changes_every_dive(dive, classifier):
    other = write_species_dive(dive.with_name("second"), ["Perch"], is_named=True)
    name_track(dive, np.int64(1), "PERCH")
    run_cli("classify", dive.parent, "--classifier", classifier)
    rows = read_csv(dive / "tracks.csv")[:3]
    assert [row["species"] for row in rows] == ["PERCH", "", ""]
    assert [row["predicted_species"] for row in rows] == EXPECTED_PREDICTIONS
    assert all(0.5 < float(row["species_probability"]) <= 1 for row in rows)

    run_cli("rename", dive.parent, "perch", "Perca fluviatilis")
    tables = load_dives(dive.parent)
    assert tables["first"].fish.species.tolist() == ["Perca fluviatilis", "", ""]
    assert tables["first"].fish.predicted_species[1] == "Perca fluviatilis"
    assert read_csv(other / "tracks.csv")[0]["species"] == "Perca fluviatilis"
    assert "perch" in run_cli_expecting_error("rename", dive.parent, "perch", "Bass")

    add_correction(dive, SplitTrack, 1, frame=1)
    fish = load_dive(dive).fish.set_index("track_id")
    assert fish.predicted_species[[1, 4]].tolist() == ["Wrasse", ""]


@pytest.mark.parametrize("write_export", [write_coco, write_cvat, write_via, write_viame])
def test_export_has_the_prediction_beside_the_name(write_export, dive, tmp_path):
    name_track(dive, 1, "Bass")
    write_predictions(dive, [StoredPrediction(0, BOXES[0], "Wrasse", 0.75)])
    with CorrectedDive(dive) as corrected:
        write_export(path := tmp_path / "export", corrected)
    assert "Bass" in path.read_text()
    assert len(re.findall(r"predicted_species\W+Wrasse", path.read_text())) == FRAME_COUNT
    assert re.search(r"species_probability\W+0\.75", path.read_text())


def test_track_stores_embeddings_and_predictions(dive, classifier, tmp_path):
    options = [option for box in BOXES for option in format_box_option(box)]
    out = tmp_path / "out"
    run_cli("track", dive.with_suffix(".mp4"), *options, "--classifier", classifier, "--out", out)
    assert load_dive(out).fish.predicted_species.tolist() == EXPECTED_PREDICTIONS[:2]
    tables = track_video(dive.with_suffix(".mp4"), out, boxes=BOXES[:1], overwrite=True)
    assert tables.fish.predicted_species.tolist() == [""]


def test_tracker_predicts_species(classifier):
    tracker, image = Tracker(classifier=classifier), draw_scene(KINDS)
    tracker.follow(image, BOXES)
    tracker.follow(image)
    assert [tracker.predictions[i].species for i in (1, 2)] == EXPECTED_PREDICTIONS[:2]


def test_notebook_functions_track_name_and_show(dive, tmp_path):
    out = tmp_path / "out"
    assert len(track_video(dive.with_suffix(".mp4"), out, boxes=BOXES).fish) == 2
    assert len(read_embeddings(out)) == 2
    unnamed_image = np.array(show_frame(out, np.int64(1)))
    name_track(out, 2, "Perch")
    assert load_dive(out).fish.species.tolist() == ["", "Perch"]
    assert unnamed_image.shape == (*SIZE, 3)
    assert unnamed_image[-1, -1, 2] > unnamed_image[-1, -1, 0]  # the water is blue in RGB
    assert (np.array(show_frame(out, 1)) != unnamed_image).any()
    with pytest.raises(FinwakeError, match="track 9"):
        name_track(out, 9, "Perch")
    with pytest.raises(FinwakeError, match="frame 9"):
        show_frame(out, 9)


def test_invalid_classifier_file_is_rejected(classifier, tmp_path):
    arrays, contents = dict(np.load(classifier)), [b"", classifier.read_bytes()[:-500]]
    for changes in (
        {"names": arrays["names"].astype(object)},  # which NumPy pickles
        {"names": arrays["names"][0]},
        {"embeddings": arrays["embeddings"] * np.float16("nan")},
        {"embedding_version": 99},
    ):
        np.savez(buffer := io.BytesIO(), **arrays | changes)
        contents.append(buffer.getvalue())
    for content in contents:
        (path := tmp_path / "invalid.npz").write_bytes(content)
        with pytest.raises(FinwakeError, match=r"invalid\.npz"):
            read_classifier(path)
