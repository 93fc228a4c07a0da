"""`finwake classify`."""

from collections import Counter
from pathlib import Path

import click

from finwake.pipeline.cli.options import PATH_TYPE
from finwake.pipeline.cli.species_options import classifier_option, process_dives, video_option


@click.command()
@click.argument("directories", metavar="DIVES...", type=PATH_TYPE, nargs=-1, required=True)
@classifier_option
@video_option
def classify(directories: tuple[Path, ...], classifier: Path | None, video: Path | None) -> None:
    """Predict the species of every track. Names from review do not change."""
    if classifier is None:
        raise click.UsageError("pass --classifier, with a file from finwake train")
    from finwake.pipeline.species.classification import classify_directory
    from finwake.pipeline.species.classifier_file import read_classifier
    from finwake.stages.species.classifier import SpeciesClassifier

    fitted_classifier = SpeciesClassifier(read_classifier(classifier))

    def classify_and_summarize(directory: Path) -> str:
        predictions = classify_directory(directory, fitted_classifier, video)
        counts = Counter(row.species for row in predictions)
        return ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "no tracks"

    process_dives(directories, classify_and_summarize)
