"""Reads a species list, which completes names and detects typing errors."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from finwake.pipeline.storage.species import compute_species_key, normalize_whitespace
from finwake.pipeline.utils.csv_reader import find_table, iter_lines, tokenize_label
from finwake.stages.core.errors import FinwakeError

MAX_LIST_BYTES = 20_000_000  # every described fish species takes about 3 MB
MIN_TYPO_SIMILARITY = 0.75
# By field, the column names without case, spaces and punctuation.
_COLUMN_NAMES = {
    "family": ("family",),
    "genus": ("genus",),
    "species": ("species", "specificepithet", "epithet"),
    "scientific_name": ("scientificname", "speciesname", "latinname"),
    "common_name": ("commonname", "common", "vernacularname", "englishname"),
    "aphia_id": ("aphiaid", "aphia", "wormsaphiaid", "wormsid", "scientificnameid"),
}
_MISSING_VALUES = ("na", "n/a", "#n/a", "null", "none", "-", "\N{EN DASH}", "\N{EM DASH}")
_APHIA_ID = re.compile(r"(?:urn:lsid:marinespecies\.org:taxname:)?(\d+)(?:[.,]0+)?", re.IGNORECASE)
_OPEN_NOMENCLATURE = re.compile(r"(\S+) (spp?)\.?")


class Taxon(NamedTuple):
    name: str  # the scientific name
    family: str
    genus: str
    common_name: str
    aphia_id: str


class SpeciesList:
    def __init__(self, taxa: Iterable[Taxon]) -> None:
        self.taxa = sorted(set(taxa))
        self.names = sorted({taxon.name for taxon in self.taxa})
        self._higher_taxa = {
            compute_species_key(name): name
            for taxon in self.taxa
            for name in (taxon.family, taxon.genus)
            if name
        }
        self._taxa_by_key: defaultdict[str, list[Taxon]] = defaultdict(list)
        for taxon in self.taxa:
            for alias in filter(None, (taxon.name, taxon.common_name, taxon.aphia_id)):
                self._taxa_by_key[compute_species_key(alias)].append(taxon)
        self._search_texts = [f" {compute_species_key(' '.join(taxon))}" for taxon in self.taxa]

    def complete_name(self, text: str, limit: int = 10) -> list[Taxon]:
        """Return the taxa in which each word of `text` starts a word, or else the near misses."""
        key = compute_species_key(text)
        prefixes = [f" {word.rstrip('.')}" for word in key.split()]
        matches = [
            taxon
            for taxon, search_text in zip(self.taxa, self._search_texts, strict=True)
            if all(prefix in search_text for prefix in prefixes)
        ]
        matches.sort(key=lambda taxon: not compute_species_key(taxon.name).startswith(key))
        if not matches:
            aliases = difflib.get_close_matches(key, self._taxa_by_key, limit, MIN_TYPO_SIMILARITY)
            matches = [taxon for alias in aliases for taxon in self._taxa_by_key[alias]]
        return list(dict.fromkeys(matches))[:limit]

    def resolve_name(self, text: str) -> str:
        """Return the listed spelling of a species, genus or family, or "" for blank text.

        A common name or an AphiaID resolves to its scientific name.

        Raises:
            FinwakeError: `text` is not listed, or is the common name of several species.
        """
        if not (key := compute_species_key(text)):
            return ""
        names = sorted({taxon.name for taxon in self._taxa_by_key.get(key, ())})
        if len(names) > 1:
            raise FinwakeError(f"{text!r} matches several species: {', '.join(names)}")
        if name := names[0] if names else self._higher_taxa.get(key):
            return name
        if (match := _OPEN_NOMENCLATURE.fullmatch(key)) and match[1] in self._higher_taxa:
            return f"{self._higher_taxa[match[1]]} {match[2]}."
        candidates = " or ".join(taxon.name for taxon in self.complete_name(text, 3))
        hint = f": did you mean {candidates}?" if candidates else ""
        raise FinwakeError(f"{text!r} is not in the species list{hint}")


def read_species_list(path: Path) -> SpeciesList:
    """Read a CSV file that has a species or scientific name column, or raise `FinwakeError`."""
    try:
        table = find_table(iter_lines(path, MAX_LIST_BYTES), _is_header)
        if table is None:
            raise FinwakeError("it has no header with a species or scientific name column")
        header, rows = table
        columns, taxa = _find_columns(header), []
        for line_number, cells in rows:
            if not _is_header(cells):  # joined files repeat it
                taxon = _parse_taxon(columns, cells, line_number)
                if any(map(str.isalpha, taxon.name)):  # otherwise the row is a separator
                    taxa.append(taxon)
        if not taxa:
            raise FinwakeError("it has no species")
    except FinwakeError as error:
        raise FinwakeError(f"the species list {path} cannot be read: {error}") from error
    return SpeciesList(taxa)


def _find_columns(header: list[str]) -> dict[str, int]:
    labels = ["".join(tokenize_label(compute_species_key(label))) for label in header]
    return {
        field: labels.index(name)
        for field, names in _COLUMN_NAMES.items()
        for name in reversed(names)
        if name in labels
    }


def _is_header(cells: list[str]) -> bool:
    return not _find_columns(cells).keys().isdisjoint(("species", "scientific_name"))


def _parse_taxon(columns: dict[str, int], cells: list[str], line_number: int) -> Taxon:
    values = dict.fromkeys(_COLUMN_NAMES, "") | {
        field: normalize_whitespace(cells[index])
        for field, index in columns.items()
        if index < len(cells) and cells[index].casefold() not in _MISSING_VALUES
    }
    family, genus = values["family"].capitalize(), values["genus"].capitalize()
    name = values["scientific_name"] or values["species"]
    # The species column holds either the epithet or the whole name.
    if not values["scientific_name"] and not name.casefold().startswith(f"{genus.casefold()} "):
        name = f"{genus} {name}".strip()
    name = name or family
    name = name.capitalize() if name.isupper() or name.islower() or name.istitle() else name
    if genus and name.casefold() == f"{genus} {values['species']}".casefold():
        name = name.capitalize()
    aphia_id = re.sub(r"(?<=\d)[ ,.'\u2019](?=\d{3}\b)", "", values["aphia_id"].lstrip("'"))
    if aphia_id and not (match := _APHIA_ID.fullmatch(aphia_id)):
        raise FinwakeError(f"line {line_number}: AphiaID must be an integer, got {aphia_id!r}")
    genus = genus or (name.split()[0] if " " in name else "")
    return Taxon(name, family, genus, values["common_name"], match[1] if aphia_id and match else "")
