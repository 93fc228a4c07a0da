"""The generic metadata, count and length files of CheckEM and GlobalArchive."""

import re
from pathlib import Path
from typing import Any

from finwake.pipeline.exchange.encoding import encode_csv
from finwake.pipeline.exchange.survey import (
    Survey,
    SurveySample,
    check_required_properties,
    list_species,
)
from finwake.pipeline.exchange.taxa import UNNAMED_TAXON, Taxon
from finwake.stages.core.errors import FinwakeError

_REQUIRED_FIELDS = {"latitude_deg": "latitude_dd", "start_utc": "date_time", "depth_m": "depth_m"}
_STATUSES = {"fished": "Fished", "notake": "No-take"}
_TAXON_COLUMNS = ["family", "genus", "species"]


def build_files(survey: Survey, output_path: Path) -> dict[Path, bytes]:
    """The name of `output_path` is the campaign ID, which starts each file's name."""
    reasons_by_sample = {sample.name: sample.missing_species_reason for sample in survey.samples}
    # CheckEM fills in zeros for every successful sample, so one with unknown species is not one.
    counted = [sample for sample in survey.samples if not reasons_by_sample[sample.name]]
    if len({sample.properties["measure"] for sample in survey.samples}) > 1:
        raise FinwakeError(
            "a CheckEM campaign has one method, but only some dives have transects:"
            " export each kind from its own directory"
        )
    check_required_properties(counted, _REQUIRED_FIELDS)
    taxa = survey.taxa.resolve_taxa(list_species(counted))
    metadata_rows = [_describe_sample(sample) for sample in survey.samples]
    count_rows, length_rows = [], []
    for sample in counted:
        for name, count in sorted(sample.counts.items()):
            row = _identify_sample(sample) | _describe_taxon(taxa[name])
            count_rows.append(row | {"count": count})
            lengths_mm = sample.fish.length_mm[sample.fish.species == name].dropna().round(1)
            length_rows += [row | {"length_mm": length, "number": 1} for length in lengths_mm]
    survey.warn_of_exclusions("successful_count is No", reasons_by_sample)
    for column in ("site", "location", "status", "observer_count"):
        names = (row["sample"] for row in metadata_rows if not row[column])
        survey.add_warning(f"{column} is blank; add that column to --recordings", names)
    survey.add_warning(
        "CheckEM accepts a status of Fished or No-take only",
        {row["status"] for row in metadata_rows} - {"", *_STATUSES.values()},
    )
    survey.add_warning(
        "The family is Unknown; give it with --species-list",
        (name for name, taxon in taxa.items() if name and not taxon.family),
    )
    columns = [*_identify_sample(survey.samples[0]), *_TAXON_COLUMNS]
    contents = {
        "metadata": encode_csv(list(metadata_rows[0]), metadata_rows),
        "count": encode_csv([*columns, "count"], count_rows),
        "length": encode_csv([*columns, "length_mm", "number"], length_rows),
    }
    if output_path.is_dir():
        output_path = output_path / output_path.resolve().name
    campaign_id = re.sub(r"(?i)(_metadata)?\.csv$", "", output_path.name)
    return {
        output_path.with_name(f"{campaign_id}_{table}.csv"): content
        for table, content in contents.items()
    }


def _identify_sample(sample: SurveySample) -> dict[str, Any]:
    period = {"period": transect} if (transect := sample.properties["transect"]) else {}
    return {"sample": sample.name, "opcode": sample.dive} | period


def _describe_sample(sample: SurveySample) -> dict[str, Any]:
    properties, status = sample.properties, sample.get_text("status")
    is_counted = not sample.missing_species_reason
    has_lengths = is_counted and sample.fish.length_mm.notna().any()
    observer_length = sample.get_text("observer_length", "observer")
    return _identify_sample(sample) | {
        "latitude_dd": properties["latitude_deg"],
        "longitude_dd": properties["longitude_deg"],
        "date_time": properties["start_utc"],
        "site": properties["site"],
        "location": sample.get_text("location"),
        "status": _STATUSES.get(re.sub(r"[\W_]", "", status.lower()), status),
        "depth_m": round(properties["depth_m"], 2),
        "successful_count": "Yes" if is_counted else "No",
        "successful_length": "Yes" if has_lengths else "No",
        "observer_count": sample.get_text("observer_count", "observer"),
        "observer_length": observer_length if has_lengths else "",
    }


def _describe_taxon(taxon: Taxon) -> dict[str, str]:
    """Use CheckEM's placeholders, since it accepts no blank name."""
    is_single_word = not taxon.rank and taxon is not UNNAMED_TAXON
    genus = taxon.scientific_name if is_single_word else taxon.genus
    return {
        "family": taxon.family or "Unknown",
        "genus": genus or "Unknown",
        "species": taxon.epithet or "spp",
    }
