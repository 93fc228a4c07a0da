import cv2
import numpy as np
import pytest

from finwake.simulators.scene.renderer import Scene, SimulatedFish
from finwake.simulators.scene.scenarios import (
    create_occlusion_scene,
    create_out_of_view_scene,
    create_reef_scene,
)
from finwake.simulators.scene.water import WaterModel


def test_a_frame_depends_only_on_seed_and_index(reef):
    assert np.array_equal(reef.render_frame(17), create_reef_scene(duration_s=1).render_frame(17))
    assert not np.array_equal(
        reef.render_frame(17), create_reef_scene(1, duration_s=1).render_frame(17)
    )


@pytest.mark.parametrize("appearance_seed", range(3))
def test_ground_truth_box_bounds_fish_pixels(appearance_seed):
    scene = Scene([SimulatedFish(lambda t: (200 + 60 * t, 150 + 30 * t), 80, appearance_seed)])
    changed = cv2.absdiff(scene.render_frame(20), Scene([]).render_frame(20)).max(axis=2) > 8
    expected = cv2.boundingRect(changed.astype(np.uint8))
    assert scene.get_ground_truth(20)[0].box == pytest.approx(expected, abs=5)


@pytest.mark.parametrize(
    "scene",
    [create_occlusion_scene(0, 1), create_out_of_view_scene(0, 1)],
    ids=["occlusion", "out_of_view"],
)
def test_visible_ratio_drops_to_zero_and_recovers(scene):
    visible = [scene.get_ground_truth(index)[0].visible_ratio for index in (0, 60, len(scene) - 1)]
    assert visible == pytest.approx([1, 0, 1], abs=0.1)


def test_attenuation_blends_towards_backscatter_color():
    water, white = WaterModel(), np.full((9, 9, 4), 255, np.uint8)
    transmission = np.exp(-3 * np.array(water.attenuation))
    expected = 255 * transmission + np.array(water.backscatter_color) * (1 - transmission)
    assert water.attenuate_image(white, 3.0)[4, 4, :3] == pytest.approx(expected, abs=0.5)
