"""GeoJSON (RFC 7946) with a feature for each route, sample and sighting."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from finwake.pipeline.exchange.encoding import convert_value
from finwake.pipeline.exchange.survey import Survey, check_required_properties

type Feature = dict[str, Any]
_COORDINATES = ["longitude_deg", "latitude_deg"]  # in GeoJSON's order


def build_files(survey: Survey, output_path: Path) -> dict[Path, bytes]:
    """Raise `FinwakeError` if no sample has a position."""
    unlocated = [sample for sample in survey.samples if pd.isna(sample.properties["latitude_deg"])]
    if len(unlocated) == len(survey.samples):
        check_required_properties(unlocated, {"latitude_deg": "the position"})
    survey.add_warning("Samples have no position", (sample.name for sample in unlocated))
    collection = {"type": "FeatureCollection", "features": list(_iter_features(survey))}
    return {output_path: json.dumps(collection, allow_nan=False).encode()}


def _iter_features(survey: Survey) -> Iterator[Feature]:
    for dive, route in survey.routes.items():
        coordinates = route[_COORDINATES].to_numpy()
        # A line must not cross the antimeridian.
        is_break = (np.diff(route.part) != 0) | (np.abs(np.diff(coordinates[:, 0])) > 180)
        parts = np.split(coordinates, np.flatnonzero(is_break) + 1)
        if lines := [part.tolist() for part in parts if len(part) > 1]:
            geometry = {"type": "MultiLineString", "coordinates": lines}
            yield _create_feature("route", geometry, {"dive": dive})
    for sample in survey.samples:
        if pd.notna(sample.properties["latitude_deg"]):
            properties = {"dive": sample.dive, "sample": sample.name}
            yield _create_point("sample", properties | sample.properties)
    for dive, sightings in survey.sightings.items():
        for row in sightings.to_dict("records"):
            yield _create_point("sighting", {"dive": dive} | row)


def _create_point(feature_type: str, row: Mapping[str, Any]) -> Feature:
    geometry = {"type": "Point", "coordinates": [convert_value(row[key]) for key in _COORDINATES]}
    return _create_feature(feature_type, geometry, row)


def _create_feature(feature_type: str, geometry: Feature, row: Mapping[str, Any]) -> Feature:
    properties = {key: convert_value(value) for key, value in row.items()}
    return {
        "type": "Feature",
        "geometry": geometry,
        "properties": properties | {"feature_type": feature_type},
    }
