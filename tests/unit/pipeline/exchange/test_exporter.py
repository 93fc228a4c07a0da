import json

import pandas as pd
import pytest
from dwca.read import DwCAReader
from synthetic_surveys import create_transect, write_baited_dive, write_transect_dive

from finwake.pipeline import FinwakeError
from finwake.pipeline.analysis.tables import DiveTables
from finwake.pipeline.exchange.exporter import export_survey
from finwake.pipeline.exchange.registry import SURVEY_FORMATS
from finwake.pipeline.species.naming import rename_species
from finwake.pipeline.storage.corrections import SetSchoolCount, SignOffMaxN, write_corrections

COD, LING = "Gadus morhua", "Molva molva"
POSITION = {"latitude_deg": 60.5, "longitude_deg": -4.25, "depth_m": 20}


@pytest.fixture(scope="module")
def baited_dives(tmp_path_factory):
    directory = tmp_path_factory.mktemp("baited")
    covariates = {"observer": 'Kim, "K" <&>', "note": "=1+1", "soak_min": -5}
    sheet_values = POSITION | {"status": "no take", "covariates": covariates}
    write_baited_dive(directory / "named", [COD, COD, LING, LING], 3, site="Reef", **sheet_values)
    write_baited_dive(directory / "partial", ["gadus  MORHUA", ""], **POSITION)
    write_baited_dive(directory / "empty", [], **POSITION)
    write_baited_dive(directory / "unnamed", ["", ""], **POSITION)
    write_baited_dive(directory / "undetected", [COD], discover=False, **POSITION)
    return directory


@pytest.fixture(scope="module")
def transect_dive(tmp_path_factory):
    transects = [create_transect("A", 0, 4, width_m=2), create_transect("B", 4, width_m=1)]
    directory = tmp_path_factory.mktemp("transects") / "rov"
    return write_transect_dive(directory, transects, species={1: COD, 2: COD, 3: LING})


@pytest.fixture
def export(tmp_path):
    def export_format(source, format_name, **options):
        survey_format = SURVEY_FORMATS[format_name]
        output_path = tmp_path / "out" / survey_format.file_name
        return export_survey(source, survey_format, output_path, **options)

    return export_format


def read_archive(path):
    """Return each table of an archive as an independent reader sees it, and its creator."""
    with DwCAReader(str(path)) as archive:
        assert not any(archive.orphaned_extension_rows().values())
        tables = {}
        for event in archive:
            for row in (event, *event.extensions):
                values = {term.rpartition("/")[2]: value for term, value in row.data.items()}
                rows = tables.setdefault(row.rowtype.rpartition("/")[2], [])
                rows.append(values | {"eventID": event.id})
        creator = archive.metadata.findtext("dataset/creator/individualName/surName")
    return {name: pd.DataFrame(rows) for name, rows in tables.items()}, creator


def test_matrix_has_true_zeros_and_omits_unknown_samples(baited_dives, export):
    paths, warnings = export(baited_dives, "matrix")
    matrix, covariates = (pd.read_csv(path, index_col=0) for path in paths)
    assert matrix.columns.tolist() == [COD, LING]
    assert matrix.T.to_dict("list") == {"empty": [0, 0], "named": [2, 2], "partial": [1, 0]}
    assert covariates.index.equals(matrix.index)
    assert covariates.unnamed_count.tolist() == [0, 0, 1]
    assert covariates.loc["named", ["site", "note", "soak_min"]].tolist() == ["Reef", "'=1+1", -5]
    assert ",FALSE," in paths[1].read_text()
    for name in ("unnamed", "undetected", "partial"):
        assert any(warning.endswith(f": {name}") for warning in warnings)


def test_matrix_rows_of_transects_count_crossings(transect_dive, export):
    matrix, covariates = (
        pd.read_csv(path, index_col=0) for path in export(transect_dive, "matrix")[0]
    )
    assert matrix.T.to_dict("list") == {"rov-A": [2, 0], "rov-B": [0, 1]}
    assert covariates.area_m2.tolist() == pytest.approx([4, 3], rel=1e-3)


def test_checkem_marks_samples_with_unknown_species_unsuccessful(baited_dives, export):
    paths, _ = export(baited_dives, "checkem")
    assert [path.name for path in paths] == [
        f"survey_{t}.csv" for t in ("metadata", "count", "length")
    ]
    metadata, counts, lengths = map(pd.read_csv, paths)
    assert metadata.opcode[metadata.successful_count == "No"].tolist() == ["undetected", "unnamed"]
    row = metadata.set_index("opcode").loc["named"]
    assert (row.date_time, row.status) == ("2024-01-15T12:00:00+00:00", "No-take")
    assert (row.latitude_dd, row.longitude_dd, row.depth_m) == (60.5, -4.25, 20)
    assert counts[["opcode", "genus", "species", "count"]].to_numpy().tolist() == [
        ["named", "Gadus", "morhua", 2],
        ["named", "Molva", "molva", 2],
        ["partial", "Unknown", "spp", 1],
        ["partial", "Gadus", "morhua", 1],
    ]
    assert lengths.empty and set(metadata.successful_length) == {"No"}


def test_measured_lengths_reach_checkem_and_the_archive(transect_dive, export, monkeypatch):
    class MeasuredTables(DiveTables):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.lengths_mm = pd.Series({2: 412.0})

    monkeypatch.setattr("finwake.pipeline.exchange.survey.DiveTables", MeasuredTables)
    metadata, _, lengths = map(pd.read_csv, export(transect_dive, "checkem")[0])
    assert metadata.successful_length.tolist() == ["Yes", "No"]
    assert lengths[["opcode", "period", "length_mm"]].to_numpy().tolist() == [["rov", "A", 412]]
    facts = read_archive(export(transect_dive, "dwca")[0][0])[0]["ExtendedMeasurementOrFact"]
    assert facts.measurementValue[facts.measurementType == "length"].tolist() == ["412"]


def test_archive_states_verification_absences_and_higher_taxon(baited_dives, export):
    tables, creator = read_archive(export(baited_dives, "dwca")[0][0])
    assert creator == 'Kim, "K" <&>'
    events, occurrences = tables["Event"].set_index("eventID"), tables["Occurrence"]
    assert events.index.tolist() == ["empty", "named", "partial", "unnamed"]
    assert events.eventDate["named"] == "2024-01-15T12:00:00Z/2024-01-15T12:00:00Z"
    assert events.loc["named", ["decimalLatitude", "decimalLongitude"]].tolist() == [
        "60.5",
        "-4.25",
    ]
    assert occurrences.occurrenceID.is_unique
    columns = ["eventID", "scientificName", "organismQuantity", "occurrenceStatus"]
    assert occurrences[columns].to_numpy().tolist() == [
        *(["empty", name, "0", "absent"] for name in ("Pisces", COD, LING)),
        *(["named", name, "2", "present"] for name in (COD, LING)),
        *(["partial", name, "1", "present"] for name in ("Pisces", COD)),
        ["unnamed", "Pisces", "2", "present"],
    ]
    verified = occurrences[occurrences.identificationVerificationStatus == "ValidatedByHuman"]
    columns = ["eventID", "scientificName", "identifiedBy"]
    assert verified[columns].to_numpy().tolist() == [["named", COD, creator]]


def test_school_counts_and_sign_offs_reach_the_archive(tmp_path, export):
    dive = write_baited_dive(tmp_path / "dive", [COD], **POSITION)
    corrections = [
        SetSchoolCount(frame=2, species=LING, count=40),
        SignOffMaxN(frame=1, species=COD, count=1),
    ]
    write_corrections(dive, corrections)
    occurrences = read_archive(export(dive, "dwca")[0][0])[0]["Occurrence"]
    assert occurrences.organismQuantity.tolist() == ["1", "40"]
    assert set(occurrences.identificationVerificationStatus) == {"ValidatedByHuman"}


def test_renaming_a_species_does_not_change_its_verification(tmp_path, export):
    dive = write_baited_dive(tmp_path / "dive", ["cod", "ling"], 1, **POSITION)
    rename_species(dive, "cod", COD)
    rename_species(dive, "ling", LING)
    occurrences = read_archive(export(dive, "dwca")[0][0])[0]["Occurrence"]
    expected = ["ValidatedByHuman", "PredictedByMachine"]
    assert occurrences.identificationVerificationStatus.tolist() == expected


def test_archive_nests_transects_under_their_dive_with_densities(transect_dive, export):
    tables, _ = read_archive(export(transect_dive, "dwca")[0][0])
    events, facts = tables["Event"], tables["ExtendedMeasurementOrFact"]
    assert events.parentEventID.tolist() == ["", events.eventID[0], events.eventID[0]]
    assert events.sampleSizeValue.tolist() == ["", "4", "3"]
    densities = facts[facts.measurementTypeID.str.contains("SDBIOL02")]
    assert densities.occurrenceID.tolist() == tables["Occurrence"].occurrenceID.tolist()
    expected = [0.5, 0, 0, 1 / 3]
    assert densities.measurementValue.astype(float).tolist() == pytest.approx(expected, rel=1e-3)


def test_geojson_has_longitude_first(transect_dive, export):
    features = json.loads(export(transect_dive, "geojson")[0][0].read_text())["features"]
    types = [feature["properties"]["feature_type"] for feature in features]
    assert types == ["route"] + ["sample"] * 2 + ["sighting"] * 3
    (line,) = features[0]["geometry"]["coordinates"]
    assert [*line[0], *line[-1]] == pytest.approx([5, 60, 5, 60 + 4.9 / 111_412], abs=2e-7)
    assert features[-1]["properties"]["species"] == LING
    assert features[-1]["geometry"]["coordinates"] == pytest.approx(
        [5, 60 + 3.2 / 111_412], abs=2e-7
    )


@pytest.mark.parametrize(
    ("format_name", "names", "sheet_values", "pattern"),
    [
        ("dwca", [COD], {}, "decimalLatitude.*dive.*--recordings"),
        ("dwca", [COD], POSITION | {"start_utc_s": None}, "eventDate.*start_time"),
        ("dwca", ["cod"], POSITION, "cod.*--species-list"),
        ("checkem", [COD], POSITION | {"depth_m": None}, "depth_m.*--recordings"),
        ("geojson", [COD], {}, "latitude"),
        ("matrix", [""], {}, "review"),
    ],
)
def test_missing_field_is_named_and_nothing_is_written(
    tmp_path, export, format_name, names, sheet_values, pattern
):
    with pytest.raises(FinwakeError, match=pattern):
        export(write_baited_dive(tmp_path / "dive", names, **sheet_values), format_name)
    assert not (tmp_path / "out").exists()


def test_species_list_merges_synonyms_and_gives_identifiers(tmp_path, export):
    dive = write_baited_dive(
        tmp_path / "dive", ["cod", COD, "Sebastes sp1", "Labridae"], **POSITION
    )
    species_list_path = tmp_path / "taxa.csv"
    species_list_path.write_text(
        "Taxa\nCommon name;Scientific Name;Family;AphiaID\nCOD;gadus morhua;Gadidae;126436\n"
        ";Sebastes mentella;Sebastidae;"
    )
    counts = pd.read_csv(export(dive, "checkem", species_list_path=species_list_path)[0][1])
    assert counts.iloc[:, 2:].to_numpy().tolist() == [
        ["Gadidae", "Gadus", "morhua", 2],
        ["Labridae", "Unknown", "spp", 1],
        ["Sebastidae", "Sebastes", "sp1", 1],
    ]
    occurrences = read_archive(export(dive, "dwca", species_list_path=species_list_path)[0][0])[0][
        "Occurrence"
    ]
    assert occurrences.scientificName.tolist() == [COD, "Labridae", "Sebastes"]
    assert occurrences.scientificNameID[0] == "urn:lsid:marinespecies.org:taxname:126436"


def test_existing_file_and_dive_files_are_not_replaced(tmp_path, export):
    dive = write_baited_dive(tmp_path / "dive", [COD], **POSITION)
    matrix_path, _ = export(dive, "matrix")[0]
    matrix_path.unlink()
    with pytest.raises(FinwakeError, match="--overwrite"):
        export(dive, "matrix")
    assert not matrix_path.exists()
    with pytest.raises(FinwakeError, match="--out"):
        export_survey(dive, SURVEY_FORMATS["geojson"], dive / "context.json", overwrite=True)
