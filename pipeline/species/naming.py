"""Names tracks outside the review page, with the same corrections that the page stores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from finwake.pipeline.storage.corrections import (
    MAX_SCHOOL_COUNT,
    RULES_VERSION,
    Correction,
    SetSpecies,
    TrackReference,
    write_corrections,
)
from finwake.pipeline.storage.dive_reader import CorrectedDive
from finwake.pipeline.storage.lock import lock_dive
from finwake.pipeline.storage.predictions import read_predictions, write_predictions
from finwake.pipeline.storage.species import compute_species_key, normalize_whitespace
from finwake.pipeline.storage.tracks_csv import TRACKS_FILE, write_tracks_csv
from finwake.stages.core.errors import FinwakeError


def set_track_names(
    dive: CorrectedDive,
    names: Mapping[int, str],
    is_rename: bool = False,
    other_corrections: Sequence[Correction] = (),
) -> None:
    """Store names by track id, with `other_corrections`, as one undoable action.

    The caller holds the dive's lock.
    """
    fingerprint, action_id = dive.get_metadata().source.fingerprint, uuid4().hex
    corrections = [replace(correction, action_id=action_id) for correction in other_corrections]
    for track_id, name in names.items():
        if (anchor := dive.find_track_anchor(track_id)) is None:
            raise FinwakeError(f"{dive.directory} has no track {track_id!r}")
        correction = SetSpecies(
            TrackReference(*anchor),
            normalize_whitespace(name),
            is_rename,
            video_fingerprint=fingerprint,
            rules_version=RULES_VERSION,
            action_id=action_id,
        )
        dive.apply_correction(correction)
        corrections.append(correction)
    write_corrections(dive.directory, [*dive.corrections, *corrections])
    write_tracks_csv(dive.directory / TRACKS_FILE, dive)


def rename_species(dive_directory: Path, old_name: str, new_name: str) -> tuple[int, int]:
    """Rename a species in any spelling, and return the counts of names and of predictions."""
    key = compute_species_key(old_name)
    with lock_dive(dive_directory), CorrectedDive(dive_directory) as dive:
        names = {
            track_id: new_name
            for track_id, name in dive.get_species().items()
            if compute_species_key(name) == key and dive.find_track_anchor(track_id)
        }
        predictions = read_predictions(dive_directory)
        indices = [
            i for i, row in enumerate(predictions) if compute_species_key(row.species) == key
        ]
        for index in indices:
            predictions[index] = replace(predictions[index], species=new_name)
        if indices:
            (dive_directory / TRACKS_FILE).unlink(missing_ok=True)
            write_predictions(dive_directory, predictions)
        count_corrections = _rename_counts(dive, key, normalize_whitespace(new_name))
        if names or count_corrections:
            set_track_names(dive, names, is_rename=True, other_corrections=count_corrections)
        elif indices:
            write_tracks_csv(dive_directory / TRACKS_FILE, dive)
    return len(names), len(indices)


def _rename_counts(dive: CorrectedDive, old_key: str, new_name: str) -> list[Correction]:
    """Return the corrections that move a species' school counts and sign-offs to `new_name`."""
    schools = {
        (school.frame, compute_species_key(school.species)): school
        for school in dive.get_school_counts()
    }
    corrections: list[Correction] = []
    for (frame, key), school in schools.items():
        if key == old_key:
            existing = schools.get((frame, compute_species_key(new_name)), school)
            count = school.count + (0 if existing is school else existing.count)
            count = min(count, MAX_SCHOOL_COUNT)
            corrections += replace(school, count=0), replace(school, species=new_name, count=count)
    return corrections + [
        replace(sign_off, species=new_name)
        for sign_off in dive.sign_offs
        if sign_off.species and compute_species_key(sign_off.species) == old_key
    ]
