import cv2
import numpy as np
import pytest

from finwake.pipeline import Tracker
from finwake.stages.core.errors import FinwakeError
from finwake.stages.tracking.single_object.color_elm.gallery import (
    Gallery,
    UserGallery,
    compute_descriptors,
    compute_sample_boxes,
    create_gallery_entry,
)
from finwake.stages.tracking.single_object.color_elm.patch import Patch
from finwake.stages.tracking.single_object.color_elm.recognition import fit_dipole_classifier


def create_gallery(image, box, directory=None, track_id=1):
    patch = Patch(image, None, compute_sample_boxes(box))
    return Gallery(
        UserGallery(directory).get_descriptors(track_id), create_gallery_entry(patch, box)
    )


def compute_memberships(classifier, image, box):
    boxes = np.array([box], np.float32)
    return classifier.compute_memberships(compute_descriptors(Patch(image, None, boxes), boxes))[0]


def test_classifier_separates_tracks_and_background(reef):
    target_gallery, *others = (
        create_gallery(reef.render_frame(0), fish.box) for fish in reef.get_ground_truth(0)
    )
    classifier, later_image = fit_dipole_classifier(target_gallery, others), reef.render_frame(3)
    table = np.array(
        [
            compute_memberships(classifier, later_image, fish.box)
            for fish in reef.get_ground_truth(3)
        ]
    )
    assert table[~np.eye(4, dtype=bool)].max() < 0.3 < 0.45 < table.diagonal().min()
    assert compute_memberships(classifier, later_image, (520, 280, 60, 30)).max() < 0.3


def test_classifier_matches_mirrored_target(reef):
    image, (x, y, width, height) = reef.render_frame(0), reef.get_ground_truth(0)[0].box
    classifier = fit_dipole_classifier(create_gallery(image, (x, y, width, height)), [])
    mirror = (image.shape[1] - x - width, y, width, height)
    assert compute_memberships(classifier, cv2.flip(image, 1), mirror)[0] > 0.8


def test_user_image_applies_to_track_of_its_subdirectory(reef, tmp_path):
    image, first, other = (
        reef.render_frame(0),
        reef.get_ground_truth(0)[0].box,
        reef.get_ground_truth(0)[2].box,
    )
    x, y, width, height = map(round, other)
    (tmp_path / "2").mkdir()
    cv2.imwrite(str(tmp_path / "2" / "side.PNG"), image[y : y + height, x : x + width])
    (tmp_path / "2" / "._side.PNG").write_text("macOS resource fork")
    without_image, with_image = (
        compute_memberships(
            fit_dipole_classifier(create_gallery(image, first, str(tmp_path), track_id), []),
            image,
            other,
        )
        for track_id in (1, 2)
    )
    assert without_image[0] < 0.4 < 0.8 < with_image[0]


def test_invalid_gallery_raises_error(tmp_path):
    with pytest.raises(FinwakeError, match="is not a directory"):
        Tracker("colour-elm", gallery=tmp_path / "missing")
    with pytest.raises(FinwakeError, match="holds no image"):
        Tracker("colour-elm", gallery=tmp_path)
    (tmp_path / "fish.jpg").write_text("not an image")
    with pytest.raises(FinwakeError, match=r"fish\.jpg is not an image"):
        Tracker("colour-elm", gallery=tmp_path)
    with pytest.raises(FinwakeError, match="hog-elm takes no gallery"):
        Tracker("hog-elm", gallery=tmp_path)
