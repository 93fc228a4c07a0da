"""Maps the names that fish were given to taxa."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from finwake.pipeline.species.species_list import SpeciesList
from finwake.pipeline.storage.species import SpeciesNameNormalizer
from finwake.stages.core.errors import FinwakeError

_SCIENTIFIC_NAME = re.compile(
    r"(?P<head>[A-Z][a-z]+)(?: (?:(?P<placeholder>spp?\.? ?\d*)|(?P<epithet>[a-z-]+(?: [a-z]+)?)))?"
)


class Taxon(NamedTuple):
    """A field is empty if it is unknown."""

    scientific_name: str
    rank: str = ""
    family: str = ""
    genus: str = ""
    epithet: str = ""  # or a placeholder such as sp1
    aphia_id: str = ""  # in the World Register of Marine Species


UNNAMED_TAXON = Taxon("Pisces", aphia_id="11676")


class TaxonTable(SpeciesNameNormalizer):
    """Replaces each listed name with its scientific name, so that synonyms are counted together."""

    def __init__(self, species_list: SpeciesList) -> None:
        super().__init__()
        self._resolve_name = cache(lambda name: _resolve_listed_name(species_list, name))
        self._entries = {entry.name: entry for entry in species_list.taxa}
        self._families = {entry.genus: entry.family for entry in species_list.taxa if entry.genus}

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(self._resolve_name(name))

    def resolve_taxa(self, names: Collection[str]) -> dict[str, Taxon]:
        """Return the taxon of each normalized name, and `UNNAMED_TAXON` for the empty name.

        Raises:
            FinwakeError: A name is not listed, and does not have the form of a scientific name.
        """
        taxa = {name: self._find_taxon(name) for name in names if name}
        if unresolved := sorted(name for name, taxon in taxa.items() if not taxon):
            raise FinwakeError(
                f"the scientific name of {', '.join(unresolved)} is missing: give --species-list a"
                " CSV file with the columns scientific name, common name, family and AphiaID"
            )
        return {"": UNNAMED_TAXON} | {name: taxon for name, taxon in taxa.items() if taxon}

    def _find_taxon(self, name: str) -> Taxon | None:
        taxon = _parse_scientific_name(name)
        if entry := self._entries.get(name):
            taxon = taxon or Taxon(name, genus=entry.genus)
            return taxon._replace(family=entry.family or taxon.family, aphia_id=entry.aphia_id)
        if taxon and (genus := name.split()[0]) in self._families:
            rank = taxon.rank or "genus"
            return taxon._replace(rank=rank, genus=genus, family=self._families[genus])
        return taxon


def _resolve_listed_name(species_list: SpeciesList, name: str) -> str:
    with suppress(FinwakeError):
        return species_list.resolve_name(name)
    return name


def _parse_scientific_name(name: str) -> Taxon | None:
    if not (match := _SCIENTIFIC_NAME.fullmatch(name)):
        return None
    head, placeholder = match["head"], re.sub(r"[. ]", "", match["placeholder"] or "")
    if epithet := match["epithet"]:
        return Taxon(name, "subspecies" if " " in epithet else "species", "", head, epithet)
    if head.endswith("idae"):
        return Taxon(head, "family", head, epithet=placeholder)
    # A single word can be of any rank, so it is taken for a genus only with a placeholder.
    return Taxon(head, "genus", "", head, placeholder) if placeholder else Taxon(head)
