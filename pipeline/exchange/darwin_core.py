"""A Darwin Core Archive for OBIS: an Event core, with occurrences and measurements."""

import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import pandas as pd

from finwake.pipeline.exchange.encoding import convert_value, encode_csv, list_columns
from finwake.pipeline.exchange.survey import (
    Survey,
    SurveySample,
    check_required_properties,
    list_species,
)
from finwake.pipeline.exchange.taxa import Taxon
from finwake.stages.core.errors import FinwakeError

type Row = dict[str, Any]

_REQUIRED_FIELDS = {"latitude_deg": "decimalLatitude", "start_utc": "eventDate"}
_DWC, _OBIS = "http://rs.tdwg.org/dwc/terms/", "http://rs.iobis.org/obis/terms/"
_OBIS_TERMS = ("measurementTypeID", "measurementUnitID")
_ROW_TYPES = {
    "event.csv": f"{_DWC}Event",
    "occurrence.csv": f"{_DWC}Occurrence",
    "extendedmeasurementorfact.csv": f"{_OBIS}ExtendedMeasurementOrFact",
}
_NERC_URL = "http://vocab.nerc.ac.uk/collection/{}/current/{}/"
# The type and unit of each measurement, then their codes in the NERC collections P01 and P06.
_MEASUREMENTS = {
    "water_temp_c": ("mean water temperature", "degrees Celsius", "TEMPPR01", "UPAA"),
    "distance_m": ("transect length", "metres", "", "ULAA"),
    "width_m": ("mean transect width", "metres", "", "ULAA"),
    "density": ("abundance per unit area of the bed", "per square metre", "SDBIOL02", "UPMS"),
    "length_mm": ("length", "millimetres", "OBSINDLX", "UXMM"),
}


def build_files(survey: Survey, output_path: Path) -> dict[Path, bytes]:
    """Raise `FinwakeError` if a sample lacks a date or position, or a fish a scientific name."""
    reasons_by_sample = {sample.name: sample.missing_count_reason for sample in survey.samples}
    samples = [sample for sample in survey.samples if not sample.missing_count_reason]
    if not samples:
        raise FinwakeError(f"no sample has a count: {survey.samples[0].missing_count_reason}")
    check_required_properties(samples, _REQUIRED_FIELDS)
    taxa = survey.taxa.resolve_taxa(list_species(samples))
    occurrences, measurements = [], []
    for sample in samples:
        for key in ("water_temp_c", "distance_m", "width_m"):
            measurements += _build_measurements(sample, "", key, [sample.properties[key]])
        for occurrence, fish in _iter_occurrences(sample, taxa):
            occurrences.append(occurrence)
            density = [occurrence["organismQuantity"] / sample.properties["area_m2"]]
            for key, values in (("density", density), ("length_mm", fish.length_mm)):
                measurements += _build_measurements(sample, occurrence["occurrenceID"], key, values)
    survey.warn_of_exclusions("Samples are not in the archive", reasons_by_sample)
    survey.add_warning(
        "Check that these are scientific names, and give their AphiaID with --species-list",
        (name for name, taxon in taxa.items() if not taxon.aphia_id),
    )
    survey.add_warning(
        "recordedBy and identifiedBy are blank; add an observer column to --recordings",
        (sample.name for sample in samples if not _get_observer(sample)),
    )
    tables = [list(_iter_events(samples)), occurrences, measurements]
    return {output_path: _pack_archive(tables, samples, output_path.stem)}


def _get_observer(sample: SurveySample) -> str:
    return sample.get_text("observer", "observer_count")


def _iter_events(samples: Sequence[SurveySample]) -> Iterator[Row]:
    """Yield an event per sample, and a parent event for each dive that has transects."""
    for dive, group in groupby(samples, lambda sample: sample.dive):
        events = [(sample, _build_event(sample)) for sample in group]
        if events[0][0].properties["transect"]:
            first_sample, first_event = min(events, key=lambda pair: pair[1]["eventDate"])
            end_utc = max(sample.properties["end_utc"] for sample, _ in events)
            yield {
                "eventID": f"{_format_id(dive)}:dive",
                "eventType": "dive",
                "eventDate": _format_interval(first_sample.properties["start_utc"], end_utc),
                **{
                    term: first_event[term]
                    for term in ("decimalLatitude", "decimalLongitude", "geodeticDatum")
                },
            }
        yield from (event for _, event in events)


def _build_event(sample: SurveySample) -> Row:
    properties, is_transect = sample.properties, bool(sample.properties["transect"])
    has_area = pd.notna(properties["area_m2"])
    return {
        "eventID": _format_id(sample.name),
        "parentEventID": f"{_format_id(sample.dive)}:dive" if is_transect else "",
        "eventType": "transect" if is_transect else "deployment",
        "eventDate": _format_interval(properties["start_utc"], properties["end_utc"]),
        "decimalLatitude": properties["latitude_deg"],
        "decimalLongitude": properties["longitude_deg"],
        "geodeticDatum": "EPSG:4326",
        "coordinateUncertaintyInMeters": round(properties["radius_m"], 0) or None,  # 0 is invalid
        "minimumDepthInMeters": round(max(properties["min_depth_m"], 0), 2),
        "maximumDepthInMeters": round(max(properties["max_depth_m"], 0), 2),
        "locality": properties["site"],
        "samplingProtocol": f"underwater video, {'strip transect' if is_transect else 'MaxN'}",
        "samplingEffort": f"{properties['seconds_observed']:.1f} seconds of video",
        "sampleSizeValue": round(properties["area_m2" if has_area else "seconds_observed"], 2),
        "sampleSizeUnit": "square metre" if has_area else "second",
    }


def _iter_occurrences(
    sample: SurveySample, taxa: Mapping[str, Taxon]
) -> Iterator[tuple[Row, pd.DataFrame]]:
    """Yield each occurrence with its fish. An absence is stated only if every fish is named."""
    counts, software = sample.counts, f"Finwake {version('finwake')}"
    for name, taxon in taxa.items():
        count = counts[name]
        if not count and (counts[""] or (not name and counts)):
            continue
        fish = sample.fish[sample.fish.species == name]
        is_verified = fish.is_verified.all() if count else sample.properties["reviewed"]
        lsid = f"urn:lsid:marinespecies.org:taxname:{taxon.aphia_id}" if taxon.aphia_id else ""
        is_transect = bool(sample.properties["transect"])
        occurrence = {
            "eventID": _format_id(sample.name),
            "occurrenceID": f"{_format_id(sample.name)}:{_format_id(name) or '(unnamed)'}",
            "basisOfRecord": "MachineObservation",
            "occurrenceStatus": "present" if count else "absent",
            "scientificName": taxon.scientific_name,
            "scientificNameID": lsid,
            "taxonRank": taxon.rank,
            "kingdom": "Animalia",
            "family": taxon.family,
            "verbatimIdentification": name,
            "organismQuantity": count,
            "organismQuantityType": "individuals" if is_transect else "MaxN",
            "recordedBy": _get_observer(sample),
            "identifiedBy": _get_observer(sample) if is_verified else "",
            "identificationVerificationStatus": (
                "ValidatedByHuman" if is_verified else "PredictedByMachine"
            ),
            "identificationReferences": software,
            "identificationRemarks": "" if name or not count else "fish that were not named",
        }
        yield occurrence, fish


def _build_measurements(
    sample: SurveySample, occurrence_id: str, key: str, values: Sequence[float]
) -> list[Row]:
    measurement_type, unit, type_code, unit_code = _MEASUREMENTS[key]
    return [
        {
            "eventID": _format_id(sample.name),
            "occurrenceID": occurrence_id,
            "measurementType": measurement_type,
            "measurementTypeID": type_code and _NERC_URL.format("P01", type_code),
            "measurementValue": float(f"{value:.5g}"),
            "measurementUnit": unit,
            "measurementUnitID": _NERC_URL.format("P06", unit_code),
        }
        for value in values
        if pd.notna(value)
    ]


def _format_id(name: str) -> str:
    """Percent-encode a name, so that the colon separates the parts of an ID unambiguously."""
    return quote(name, safe="", errors="replace")


def _format_term_url(term: str) -> str:
    return (_OBIS if term in _OBIS_TERMS else _DWC) + term


def _format_interval(start_utc: pd.Timestamp, end_utc: pd.Timestamp) -> str:
    return f"{convert_value(start_utc)}/{convert_value(end_utc)}".replace("+00:00", "Z")


def _pack_archive(tables: list[list[Row]], samples: Sequence[SurveySample], title: str) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True
    )
    rows_by_file = {name: rows for name, rows in zip(_ROW_TYPES, tables, strict=True) if rows}
    descriptors = [
        (name, _ROW_TYPES[name], [_format_term_url(term) for term in list_columns(rows)])
        for name, rows in rows_by_file.items()
    ]
    eml = templates.get_template("eml.xml").render(
        title=title,
        observers=sorted({_get_observer(sample) for sample in samples} - {""}),
        today=datetime.now(UTC).date(),
        samples=pd.DataFrame([sample.properties for sample in samples]),
        version=version("finwake"),
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("meta.xml", templates.get_template("meta.xml").render(files=descriptors))
        archive.writestr("eml.xml", eml.encode(errors="replace"))
        for name, rows in rows_by_file.items():
            archive.writestr(name, encode_csv(list_columns(rows), rows))
    return buffer.getvalue()
