import cmath
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from synthetic_dives import create_linear_path, fixed_camera, moving_camera, write_dive

from finwake.pipeline import FinwakeError, load_dive
from finwake.pipeline.analysis import reasons
from finwake.pipeline.storage.database import DiveDatabase

OPPOSITE_TRACKS = {
    1: create_linear_path(200 + 100j, 50),
    2: create_linear_path(400 + 200j, -25),
    3: create_linear_path(300 + 280j),
}


@pytest.mark.parametrize("camera", [fixed_camera, moving_camera])
def test_kinematics_are_invariant_to_camera_motion(tmp_path, camera):
    dive = load_dive(write_dive(tmp_path, OPPOSITE_TRACKS, camera=camera))
    assert dive.fish.speed_bl_s.tolist() == pytest.approx([1, 0.5, 0], rel=0.03, abs=0.005)
    assert dive.summary.polarisation[0] == pytest.approx(0, abs=0.01)
    path = dive.paths[dive.paths.track_id == 1]
    assert path.x_px.tolist() == pytest.approx((200 + 50 * path.time_s).tolist(), abs=0.1)
    assert path.y_px.tolist() == pytest.approx([100] * 8, abs=0.1)
    stationary = dive.fish.iloc[2]
    assert math.isnan(stationary.turn_deg_s) and math.isnan(stationary.straightness)
    assert (stationary.blank_because, stationary.rests, stationary.rest_s) == (
        reasons.AT_REST,
        1,
        pytest.approx(4),
    )


def test_turn_rate_and_straightness_match_half_circle(tmp_path):
    trajectories = {1: lambda t: 300 + 150j + 100 * cmath.exp(1j * math.pi / 4 * t)}
    (fish,) = load_dive(write_dive(tmp_path, trajectories, camera=moving_camera)).fish.itertuples()
    assert (fish.turn_deg_s, fish.straightness) == pytest.approx((45, 2 / math.pi), rel=0.02)


@pytest.mark.parametrize("degrees", [0, 20, 45, 90, 150])
@pytest.mark.parametrize("aspect_ratio", [0.3, 0.65])
def test_body_length_is_invariant_to_shape_and_heading(
    tmp_path, monkeypatch, degrees, aspect_ratio
):
    heading = cmath.exp(1j * math.radians(degrees))
    ellipse = np.hypot(
        [heading.real, heading.imag], [aspect_ratio * heading.imag, aspect_ratio * heading.real]
    )
    monkeypatch.setattr("synthetic_dives.BOX_SIZE", (50 * ellipse).tolist())
    fish = load_dive(
        write_dive(tmp_path, {1: create_linear_path(300 + 100j, 50 * heading)}, 2)
    ).fish
    assert fish.speed_bl_s[0] == pytest.approx(1, rel=0.1 if degrees % 90 else 0.001)


def test_bursts_and_rests_are_counted_as_bouts(tmp_path):
    trajectories = {
        1: lambda t: 100j + np.interp(t, [0, 1, 2, 3, 4, 5], [50, 50, 250, 250, 300, 500])
    }
    (fish,) = load_dive(write_dive(tmp_path, trajectories, 5)).fish.itertuples()
    assert (fish.bursts, fish.rests) == (2, 2)
    assert (fish.burst_s, fish.rest_s, fish.max_speed_bl_s) == pytest.approx((2, 2, 4))


def test_speed_is_not_measured_across_gap_or_outage(tmp_path):
    trajectories = {
        1: lambda t: None if 1.2 < t < 1.3 else 100 + 100j + 90 * (t > 1.25) + 90 * (t > 5)
    }
    times = [index / 25 for index in [*range(50), *range(250, 300)]]
    dive = load_dive(write_dive(tmp_path, trajectories, times_s=times), time_bin_s=4)
    assert dive.fish.max_speed_bl_s[0] == 0
    assert dive.paths.stretch.max() == 3
    assert dive.over_time.seconds_observed.tolist() == pytest.approx([2, 0, 2])
    gap = dive.over_time.iloc[1]
    assert gap.isna()[["maxn", "mean_count"]].all() and gap.blank_because == reasons.NOT_OBSERVED


def test_counts_by_species_depth_and_interval(tmp_path):
    fish = {
        1: create_linear_path(100 + 100j, interval_s=(1, 4)),
        2: create_linear_path(100 + 200j, interval_s=(2, 3)),
        3: create_linear_path(400 + 200j, interval_s=(2.4, 2.8)),
    }
    write_dive(
        tmp_path,
        fish,
        telemetry=lambda t: {"depth_m": 10.5 if t < 2 else 12.5, "water_temp_c": 9.2},
        species={1: "cod", 2: "cod"},
        is_saturated=lambda t: t > 3.5,
    )
    dive = load_dive(tmp_path)
    counts = dive.summary.set_index("species")
    assert counts.maxn.to_dict() == {"(all)": 3, "(unnamed)": 1, "cod": 2}
    assert counts.maxn_frame.tolist() == [60, 60, 50]
    assert counts.mean_count.tolist() == pytest.approx([4.4 / 4, 0.1, 1])
    assert counts.first_arrival_s.tolist() == [1, 2.4, 1]
    assert (counts.nearest_bl["cod"], counts.maxn_depth_m["cod"]) == (2, 12.5)
    depths = dive.by_depth[dive.by_depth.species == "(all)"]
    assert depths.depth_from_m.tolist() == [10, 11, 12]
    assert depths.maxn.fillna(-1).tolist() == [1, -1, 3]
    assert depths.saturated.dropna().tolist() == [False, True]
    assert dive.by_temperature.water_temp_from_c.unique().tolist() == [9]
    cropped = load_dive(tmp_path, from_s=0.4, to_s=2).summary.iloc[0]
    assert (cropped.maxn, cropped.seconds_observed, cropped.first_arrival_s) == pytest.approx(
        (1, 1.6, 0.6)
    )


def test_missing_measures_are_blank_with_reason(tmp_path):
    uncompensated = load_dive(
        write_dive(tmp_path / "a", OPPOSITE_TRACKS, is_camera_motion_missing=lambda t: True)
    )
    assert (
        uncompensated.fish.speed_bl_s.isna().all()
        and uncompensated.summary.polarisation.isna().all()
    )
    assert {*uncompensated.fish.blank_because, *uncompensated.summary.blank_because} == {
        reasons.NO_BACKGROUND
    }
    assert uncompensated.summary.maxn[0] == 3
    user_supplied = load_dive(write_dive(tmp_path / "b", OPPOSITE_TRACKS, discover=False))
    for table in (user_supplied.summary, user_supplied.over_time):
        assert table[["maxn", "maxn_frame", "mean_count"]].isna().all(axis=None)
        assert table.blank_because[0] == reasons.DISCOVERY_OFF
    truncated = load_dive(write_dive(tmp_path / "c", {1: create_linear_path(25 + 100j, 20j)}))
    assert truncated.fish.blank_because[0] == reasons.AT_EDGE
    brief = load_dive(
        write_dive(tmp_path / "d", {1: create_linear_path(100 + 100j, 50, interval_s=(0, 0.5))})
    )
    assert brief.fish.blank_because[0] == reasons.TOO_BRIEF


def test_box_in_dropped_frame_is_not_counted(tmp_path):
    with DiveDatabase(write_dive(tmp_path, OPPOSITE_TRACKS), writable=True) as database:
        database.execute_query("DELETE FROM frames WHERE frame IN (10, 99)")
    assert load_dive(tmp_path).summary.maxn[0] == 3


def test_species_named_as_reserved_label_is_quoted(tmp_path):
    summary = load_dive(write_dive(tmp_path, OPPOSITE_TRACKS, species={1: "(all)"})).summary
    assert summary.set_index("species").maxn.to_dict() == {"(all)": 3, "(unnamed)": 2, '"(all)"': 1}


def test_metric_columns_require_scale(tmp_path):
    write_dive(tmp_path, OPPOSITE_TRACKS)
    assert "length_m" not in load_dive(tmp_path).fish
    fish = load_dive(tmp_path, scale=0.004).fish.iloc[0]
    assert (fish.length_m, fish.swim_speed_m_s) == pytest.approx((0.2, 0.2))
    with pytest.raises(FinwakeError, match="scale"):
        load_dive(tmp_path, scale=math.nan)


def test_speed_is_measured_in_time_lapse(tmp_path):
    write_dive(tmp_path, {1: create_linear_path(100 + 100j, 10)}, times_s=list(range(0, 40, 2)))
    (fish,) = load_dive(tmp_path).fish.itertuples()
    assert (fish.speed_bl_s, fish.in_view_s) == pytest.approx((0.2, 40))


@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(0, 29), st.integers(1, 30)), max_size=5))
def test_counts_match_brute_force_count(tmp_path_factory, visits):
    fish = {
        track_id: create_linear_path(
            80 * track_id + 100j, interval_s=((first - 0.5) / 25, (first + length - 0.5) / 25)
        )
        for track_id, (first, length) in enumerate(visits, 1)
    }
    dive = load_dive(write_dive(tmp_path_factory.mktemp("dive"), fish, 1.2), time_bin_s=0.4)
    counts = [
        sum(first <= frame < first + length for first, length in visits) for frame in range(30)
    ]
    assert dive.summary.maxn[0] == max(counts)
    assert dive.summary.mean_count[0] == pytest.approx(np.mean(counts))
    assert dive.over_time.maxn.tolist() == np.reshape(counts, (3, 10)).max(axis=1).tolist()


def test_paths_are_independent_of_chunk_size(tmp_path, monkeypatch):
    fish = {
        track_id: create_linear_path(
            100 * track_id + 100j, 10j * track_id, interval_s=(track_id / 4, 3)
        )
        for track_id in range(1, 5)
    }
    expected = load_dive(write_dive(tmp_path, fish, camera=moving_camera)).paths
    monkeypatch.setattr("finwake.pipeline.analysis.kinematics.BOX_CHUNK_SIZE", 50)
    assert_frame_equal(load_dive(tmp_path).paths, expected)
