"""What a report must know about all of its dives before it measures the first."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.species import SpeciesNameNormalizer
from finwake.stages.core.errors import FinwakeError


@dataclass
class Survey:
    species: set[str] = field(default_factory=set)  # with "" if any fish is unnamed
    dive_by_frame_size: dict[tuple[int, int], str] = field(default_factory=dict)  # the first dive

    def check_single_frame_size(self, scale: float) -> None:
        """Raise `FinwakeError` if `scale`, in metres per pixel, would span several frame sizes."""
        if len(self.dive_by_frame_size) > 1:
            sizes = ", ".join(
                f"{name} is {width}×{height}"
                for (width, height), name in self.dive_by_frame_size.items()
            )
            raise FinwakeError(
                f"--scale {scale:g} is in metres per pixel and holds for one frame size, but"
                f" {sizes}: report each size with its own --scale, or omit --scale"
            )


def read_survey(dives: dict[str, Path], normalizer: SpeciesNameNormalizer) -> Survey:
    """Skip any unreadable dive; the report names it when it fails to measure it."""
    survey = Survey()
    for name, directory in dives.items():
        with suppress(FinwakeError, OSError), CorrectedDive(directory) as dive:
            names = {
                track_id: normalizer.normalize_name(text)
                for track_id, text in dive.get_species().items()
            }
            survey.species |= {names.get(track_id, "") for track_id, *_ in dive.get_track_spans()}
            survey.species |= {
                normalizer.normalize_name(school.species) for school in dive.get_school_counts()
            }
            source = dive.get_metadata().source
            survey.dive_by_frame_size.setdefault((source.width, source.height), name)
    return survey
