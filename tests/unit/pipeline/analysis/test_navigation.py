import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from finwake.pipeline.analysis.navigation import LocalProjection, smooth_route


def create_frames(times_s, points_m, origin_deg=(60, 5)):
    latitudes, longitudes = LocalProjection(*origin_deg).unproject_points(points_m)
    return pd.DataFrame({"time_s": times_s, "latitude_deg": latitudes, "longitude_deg": longitudes})


@pytest.mark.parametrize(
    ("latitude_deg", "expected_m"), [(0, 111_320 + 110_574j), (60, 55_800 + 111_412j)]
)
def test_projection_matches_wgs84_degree_lengths(latitude_deg, expected_m):
    projection = LocalProjection(latitude_deg, 10)
    assert projection.project_coordinates(latitude_deg + 1, 11) == pytest.approx(expected_m, abs=2)


@settings(max_examples=25)
@given(
    st.floats(-80, 80),
    st.sampled_from([-180, 0, 179.9999]),
    st.complex_numbers(min_magnitude=0.05, max_magnitude=2),
    st.sampled_from([0, 7, 1e6]),
)
def test_constant_velocity_is_exact_at_ends_gaps_and_antimeridian(
    latitude_deg, longitude_deg, velocity, gap_s
):
    elapsed_s = np.arange(0, 40, 0.1)
    times_s = elapsed_s + gap_s * (elapsed_s >= 20)
    points_m = velocity * (times_s if gap_s < 100 else elapsed_s)
    frames = create_frames(times_s, points_m, (latitude_deg, longitude_deg))
    frames.loc[100:130, "latitude_deg"] = np.nan
    speeds_m_s = smooth_route(frames).speed_m_s
    assert np.array_equal(np.isnan(speeds_m_s), frames.latitude_deg.isna())
    assert speeds_m_s[np.isfinite(speeds_m_s)] == pytest.approx(abs(velocity), rel=0.002)


def test_position_noise_adds_little_distance():
    times_s = np.arange(300.0)
    noise_m = np.random.default_rng(0).normal(0, 1, (300, 2)) @ [1, 1j]
    points_m = 0.25 * times_s + noise_m
    assert np.abs(np.diff(points_m)).sum() > 400
    speeds_m_s = smooth_route(create_frames(times_s, points_m)).speed_m_s
    assert speeds_m_s.sum() == pytest.approx(75, rel=0.03)
