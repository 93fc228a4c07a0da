import re

import numpy as np
from browser import TIMEOUT_MS, open_chromium_page
from live_harness import (
    create_test_scene,
    get_true_box,
    start_camera,
    start_first_track,
    start_live_run,
)
from playwright.sync_api import expect

from finwake.pipeline import load_dive
from finwake.pipeline.species.classifier_file import write_classifier
from finwake.stages.species.calibration import DEFAULT_COEFFICIENTS
from finwake.stages.species.classifier import TrainingSet
from finwake.stages.species.embedding import average_embeddings, embed_crop


def test_live_run_shows_and_stores_the_predicted_species(tmp_path):
    scene = create_test_scene()[0]
    embeddings, names = [], []
    for frame in range(0, len(scene), 10):
        image = scene.render_frame(frame)
        for fish_index, name in enumerate(("Perch", "Wrasse")):
            crop_embedding = embed_crop(image, get_true_box(frame, fish_index))
            embeddings.append(average_embeddings([crop_embedding]))
            names.append(name)
    path = tmp_path / "classifier.npz"
    write_classifier(path, TrainingSet(np.array(embeddings), names, DEFAULT_COEFFICIENTS))
    with (
        start_live_run(tmp_path, "--classifier", path) as run,
        start_camera(run),
        open_chromium_page() as page,
    ):
        page.goto(run.url)
        start_first_track(run)
        label = page.locator("#cards .species").first
        expect(label).to_have_text(re.compile(r"Perch\? \d+%"), timeout=TIMEOUT_MS)
    fish = load_dive(run.dive_directory).fish
    assert (fish.species[0], fish.predicted_species[0]) == ("", "Perch")
