import math

import numpy as np
import pandas as pd
import pytest
from synthetic_dives import create_linear_path, write_dive
from synthetic_surveys import (
    create_crossing_path,
    create_transect,
    get_northward_telemetry,
    write_baited_dive,
    write_sheet_values,
    write_transect_dive,
)

from finwake.pipeline import load_dive
from finwake.pipeline.analysis import reasons
from finwake.pipeline.analysis.density import estimate_density, find_line_crossings
from finwake.pipeline.analysis.swept_area import SweptArea
from finwake.pipeline.storage.corrections import FrameRangeLabel, write_corrections
from finwake.simulators.scene.transect import FIELD_OF_VIEW_DEG, TransectScene

DOWNWARD_CAMERA = {"field_of_view_deg": 90, "camera_pitch_deg": 90}


def load_first_row(directory, attributes, **options):
    write_transect_dive(directory, [create_transect(**attributes)], **options)
    return load_dive(directory).density.iloc[0]


def test_density_by_transect_and_species_includes_absences(tmp_path):
    transects = [create_transect("A", 0, 4, width_m=2), create_transect("B", 4, width_m=1)]
    write_transect_dive(tmp_path, transects, species={1: "cod", 2: "ling", 3: "cod"})
    density = load_dive(tmp_path).density
    assert density.species.tolist() == ["(all)", "cod", "ling"] * 2
    assert density["count"].tolist() == [2, 1, 1, 1, 1, 0]
    assert density.area_m2.tolist() == pytest.approx([4] * 3 + [3] * 3, rel=1e-3)
    expected = [2 / 4, 1 / 4, 1 / 4, 1 / 3, 1 / 3, 0]
    assert density.density_per_m2.tolist() == pytest.approx(expected, rel=1e-3)


def test_track_counts_once_and_only_when_it_crosses_from_ahead(tmp_path):
    paths = {
        1: lambda t: 100 + 180j - 60j * math.cos(3 * t),  # crosses many times
        2: create_linear_path(200 + 300j, -25j),  # overtakes the vehicle
        3: create_linear_path(300 + 100j),
        4: lambda t: None if 4.7 < t < 5.3 else create_crossing_path(5)(t),  # hidden at the line
    }
    assert load_first_row(tmp_path, {"width_m": 1}, fish=paths)["count"] == 2


def test_fish_at_a_side_counts_only_if_half_of_it_is_visible():
    sides = [(300, 60), (400, 20), (500, 60), (0, 40), (1, 20), (625, 15)]  # x and width
    boxes = pd.DataFrame(
        {"track_id": track_id, "species": "", "frame_row": row, "x": x, "y": y, "w": w, "h": 20}
        for row, y in enumerate((100, 200))
        for track_id, (x, w) in enumerate(sides)
    )
    swept_area = SweptArea(np.ones(2, bool), np.ones(2), np.ones(2), "", "", 180, 1, [])
    assert find_line_crossings(boxes, swept_area, 0, 640).track_id.tolist() == [0, 1, 2, 3]


def test_counting_direction_follows_the_seabed(tmp_path):
    paths = {1: create_linear_path(100 + 400j), 2: create_linear_path(100 + 600j)}
    row = load_first_row(tmp_path, {"width_m": 1}, fish=paths, camera=lambda t: (1, -60j * t))
    assert row["count"] == 2


@pytest.mark.parametrize(
    ("attributes", "expected_m"),
    [
        (DOWNWARD_CAMERA, 4),
        (DOWNWARD_CAMERA | {"count_line": 0.8, "width_m": 9}, 4),
        ({"field_of_view_deg": 90, "camera_pitch_deg": 30}, 8),
        # The ray to the line is 18.65° below the axis, so it meets the seabed at 2.664 m.
        ({"field_of_view_deg": 90, "camera_pitch_deg": 30, "count_line": 0.8}, 5.049),
    ],
)
def test_width_follows_from_altitude_and_camera_geometry(tmp_path, attributes, expected_m):
    assert load_first_row(tmp_path, attributes).width_m == pytest.approx(expected_m, abs=0.001)


def test_laser_width_takes_precedence_where_it_is_known(tmp_path):
    dive = load_dive(write_transect_dive(tmp_path, [create_transect(**DOWNWARD_CAMERA)]))
    dive.frames["laser_width_m"] = np.where(dive.frames.time_s < 5, 1, np.nan)
    (sample,) = dive.samples.itertuples()
    assert (sample.width_m, sample.width_source) == (pytest.approx(2.5), "lasers and altitude")


def test_distance_is_stated_or_else_from_speed_without_positions(tmp_path):
    def get_telemetry(time_s):
        return {"speed_m_s": 0.3}

    row = load_first_row(tmp_path / "a", {"width_m": 1}, telemetry=get_telemetry)
    assert row.distance_m == pytest.approx(3)
    # The video ends halfway through the stated interval.
    row = load_first_row(tmp_path / "b", {"width_m": 1, "distance_m": 50, "to_s": 20})
    assert row.distance_m == pytest.approx(25)


def test_frames_without_area_contribute_neither_fish_nor_distance(tmp_path):
    def get_telemetry(time_s):
        return {} if 2 <= time_s < 4 else get_northward_telemetry(time_s)

    row = load_first_row(tmp_path, DOWNWARD_CAMERA, telemetry=get_telemetry)
    assert (row["count"], row.area_m2) == (2, pytest.approx(16, rel=1e-3))


@pytest.mark.parametrize(
    ("attributes", "options", "reason"),
    [
        ({}, {}, reasons.NO_WIDTH),
        ({"field_of_view_deg": 90}, {}, reasons.NO_WIDTH),
        ({"width_m": 1}, {"telemetry": lambda t: {}}, reasons.NO_DISTANCE),
        (DOWNWARD_CAMERA, {"telemetry": lambda t: {"speed_m_s": 1}}, reasons.NO_ALTITUDE),
        (DOWNWARD_CAMERA | {"camera_pitch_deg": 0}, {}, reasons.LINE_NEAR_HORIZON),
        ({"width_m": 1}, {"telemetry": lambda t: get_northward_telemetry(0)}, reasons.NOT_MOVING),
        ({"width_m": 1}, {"camera": lambda t: (1, 300 * t)}, reasons.LATERAL_FLOW),
        ({"width_m": 1}, {"discover": False}, reasons.DISCOVERY_OFF),
        ({"width_m": 1, "from_s": 60}, {}, reasons.NOT_OBSERVED),
        (
            DOWNWARD_CAMERA,
            {"telemetry": lambda t: {"speed_m_s" if t < 5 else "altitude_m": 1}},
            reasons.NO_SIMULTANEOUS_AREA,
        ),
    ],
)
def test_unknown_density_is_blank_with_reason(tmp_path, attributes, options, reason):
    row = load_first_row(tmp_path, attributes, **options)
    assert row.blank_because == reason
    assert row[["density_per_m2", "density_low_per_m2", "density_high_per_m2"]].isna().all()
    assert pd.isna(row["count"]) == (reason in (reasons.DISCOVERY_OFF, reasons.NOT_OBSERVED))


def test_species_density_is_blank_where_no_crossing_fish_is_named(tmp_path):
    transects = [create_transect("A", 0, 4, width_m=1), create_transect("B", 4, width_m=1)]
    density = load_dive(write_transect_dive(tmp_path, transects, species={3: "cod"})).density
    cod = density[density.species == "cod"]
    assert cod["count"].fillna(-1).tolist() == [-1, 1]
    assert cod.blank_because.tolist() == [reasons.NO_SPECIES, ""]


def test_review_transect_uses_dive_attributes_and_omits_skipped_frames(tmp_path):
    write_sheet_values(write_transect_dive(tmp_path, []), width_m=2)
    labels = [("transect", 0, 24), ("skipped", 10, 19)]
    write_corrections(
        tmp_path, [FrameRangeLabel(role=role, first_frame=a, last_frame=b) for role, a, b in labels]
    )
    row = load_dive(tmp_path).density.iloc[0]
    assert (row.transect, row["count"]) == ("review-1", 1)
    assert row.area_m2 == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize(
    ("count", "expected"), [(0, (0, 3.689)), (10, (4.795, 18.39)), (100, (81.36, 121.63))]
)
def test_interval_of_evenly_spread_fish_matches_exact_poisson(count, expected):
    density, *bounds = estimate_density(np.arange(count) * 1000 // max(count, 1), np.ones(1000))
    assert density == count / 1000
    assert np.multiply(bounds, 1000) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("school_size", [1, 12])
def test_interval_covers_true_density_of_schooling_fish(school_size):
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(300):
        rows = rng.integers(1000, size=rng.poisson(15)).repeat(school_size)
        _, lower, upper = estimate_density(rows, np.ones(1000))
        covered_count += lower <= 15 * school_size / 1000 <= upper
    assert 0.92 <= covered_count / 300 <= 0.995


def test_simulated_transect_density_is_recovered_from_exact_boxes(tmp_path):
    scene = TransectScene(seed=1, duration_s=120, fps=5)
    centers = [scene.locate_fish(index / 5) for index in range(600)]
    scene.write_log(tmp_path / "log.csv")
    log = pd.read_csv(tmp_path / "log.csv").rename(
        columns={"latitude": "latitude_deg", "longitude": "longitude_deg"}
    )
    samples = log.drop(columns="utc").to_dict("records")

    def create_path(index):
        def get_center(time_s):
            center = complex(centers[round(5 * time_s)][index])
            return center if 0 <= center.real < 640 and 0 <= center.imag < 360 else None

        return get_center

    paths = {index + 1: create_path(index) for index in range(len(centers[0]))}
    times_s = [index / 5 for index in range(600)]
    write_dive(tmp_path, paths, times_s=times_s, telemetry=lambda t: samples[int(2 * t)])
    transect = create_transect(field_of_view_deg=FIELD_OF_VIEW_DEG, camera_pitch_deg=90)
    row = load_dive(write_sheet_values(tmp_path, [transect])).density.iloc[0]
    assert row.distance_m == pytest.approx(scene.compute_distance_m(120), rel=0.03)
    assert row.density_per_m2 == pytest.approx(scene.density_per_m2, rel=0.05)


def test_sheet_values_reach_the_tables_without_a_log(tmp_path):
    covariates = {"bait": "squid", "maxn": 4, "measure": "x"}
    sheet_values = {
        "latitude_deg": -32,
        "longitude_deg": 115.5,
        "depth_m": 18.2,
        "status": "Fished",
    }
    dive = load_dive(write_baited_dive(tmp_path, ["cod"], covariates=covariates, **sheet_values))
    for table in (dive.summary, dive.samples):
        assert table.iloc[0][[*sheet_values, "bait"]].tolist() == [*sheet_values.values(), "squid"]
    assert (dive.summary.maxn[0], dive.summary.sheet_maxn[0]) == (1, 4)
    assert (dive.samples.measure[0], dive.samples.sheet_measure[0]) == ("maxn", "x")
    assert (dive.by_depth.depth_from_m[0], dive.fish.depth_m[0]) == (18, pytest.approx(18.2))
    assert dive.sightings.longitude_deg.tolist() == [115.5]
    assert dive.route.empty and dive.density.empty and dive.tracks.depth_m.isna().all()


def test_dive_without_frames_has_an_unobserved_sample(tmp_path):
    dive = load_dive(write_sheet_values(write_dive(tmp_path, {}, 0), [create_transect()]))
    assert dive.density.blank_because.tolist() == [reasons.NOT_OBSERVED]
    assert dive.route.empty and dive.sightings.empty
