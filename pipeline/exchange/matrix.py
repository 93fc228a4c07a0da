"""A sample-by-species matrix, and a covariate table with the same rows."""

from pathlib import Path

from finwake.pipeline.exchange.encoding import encode_csv, list_columns
from finwake.pipeline.exchange.survey import Survey, list_species
from finwake.stages.core.errors import FinwakeError


def build_files(survey: Survey, output_path: Path) -> dict[Path, bytes]:
    """Omit each sample whose species are unknown, since vegan accepts no missing count."""
    reasons_by_sample = {sample.name: sample.missing_species_reason for sample in survey.samples}
    samples = [sample for sample in survey.samples if not reasons_by_sample[sample.name]]
    if not (species_names := list_species(samples)):
        raise FinwakeError("no counted fish has a species: name them in finwake review")
    if "sample" in species_names:
        raise FinwakeError("a species is named sample, as is the first column: rename it in review")
    survey.warn_of_exclusions("Samples are not in the matrix", reasons_by_sample)
    survey.add_warning(
        "Samples have unnamed fish too, so a 0 there may not be an absence (see unnamed_count)",
        (sample.name for sample in samples if sample.counts[""]),
    )
    if len({sample.properties["measure"] for sample in samples}) > 1:
        survey.warnings.append("The matrix mixes MaxN with transect counts: select rows by measure")
    count_rows = [
        dict.fromkeys(species_names, 0) | sample.counts | {"sample": sample.name}
        for sample in samples
    ]
    covariate_rows = [
        {"sample": sample.name, "dive": sample.dive, "unnamed_count": sample.counts[""]}
        | sample.properties
        for sample in samples
    ]
    covariate_path = output_path.with_stem(f"{output_path.stem}_covariates")
    return {
        output_path: encode_csv(["sample", *species_names], count_rows),
        covariate_path: encode_csv(list_columns(covariate_rows), covariate_rows, "NA"),
    }
