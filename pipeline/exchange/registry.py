"""The survey formats by name. A module's `build_files` is imported when its format is chosen."""

from typing import NamedTuple


class SurveyFormat(NamedTuple):
    """`build_files(survey, output_path)` returns the content of each file by its path."""

    module: str
    file_name: str  # in the `export` directory, unless --out is given
    description: str


SURVEY_FORMATS = {
    "geojson": SurveyFormat("geojson", "survey.geojson", "routes and sightings, for GIS"),
    "matrix": SurveyFormat("matrix", "matrix.csv", "samples by species, for R's vegan"),
    "checkem": SurveyFormat("checkem", "survey", "CheckEM's metadata, count and length files"),
    "dwca": SurveyFormat("darwin_core", "dwca.zip", "a Darwin Core Archive, for OBIS"),
}
