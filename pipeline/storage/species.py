"""Compares and normalizes species names."""

import unicodedata


def normalize_whitespace(name: str) -> str:
    return " ".join(name.split())


def compute_species_key(name: str) -> str:
    """Return a key that ignores letter case, spacing and Unicode normalization form."""
    return unicodedata.normalize("NFKC", normalize_whitespace(name)).casefold()


class SpeciesNameNormalizer:
    """Maps every spelling of a species to the first one that it received."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}

    def normalize_name(self, name: str) -> str:
        return self._spellings.setdefault(compute_species_key(name), normalize_whitespace(name))
