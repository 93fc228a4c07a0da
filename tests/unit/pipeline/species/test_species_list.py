import pytest

from finwake.pipeline.species.species_list import Taxon, read_species_list
from finwake.stages.core.errors import FinwakeError

HEADER = "family,genus,species,common name,AphiaID\n"
LIST_TEXT = (
    f"{HEADER}Pomacentridae,Dascyllus,aruanus,Humbug,212843\n"
    "Pomacentridae,Dascyllus,reticulatus,Humbug,212844\n"
    "Acanthuridae,Zebrasoma,scopas,Brown tang,219679\n"
)
TANG = Taxon("Zebrasoma scopas", "Acanthuridae", "Zebrasoma", "Brown tang", "219679")


def read_text(tmp_path, text):
    (path := tmp_path / "species.csv").write_text(text)
    return read_species_list(path)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}Acanthuridae,Zebrasoma,scopas,Brown tang,219679",
        f"{HEADER}ACANTHURIDAE,ZEBRASOMA,SCOPAS,Brown  tang,219679.0\n,,,,\n```\n{HEADER}",
        f'{HEADER}Acanthuridae,Zebrasoma,Zebrasoma scopas,Brown tang,"219,679"',
        "\ufeffReef fish\n\nAPHIA_ID;Common_Name;Scientific name;Family\n"
        "219679;Brown tang;Zebrasoma scopas;Acanthuridae",
    ],
)
def test_list_is_independent_of_how_it_was_saved(tmp_path, text):
    assert read_text(tmp_path, text).taxa == [TANG]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a,b\n1,2", "header"), (HEADER, "no species"), (f"{HEADER}A,B,c,d,2.2E+05", "line 2")],
)
def test_invalid_list_is_rejected_with_its_cause(tmp_path, text, cause):
    with pytest.raises(FinwakeError, match=cause):
        read_text(tmp_path, text)


def test_names_resolve_to_their_listed_spelling(tmp_path):
    species_list = read_text(tmp_path, LIST_TEXT)
    for text in ("zebrasoma  SCOPAS", "brown tang", "219679"):
        assert species_list.resolve_name(text) == TANG.name
    assert species_list.resolve_name("dascyllus spp") == "Dascyllus spp."
    assert species_list.resolve_name("acanthuridae") == "Acanthuridae"
    with pytest.raises(FinwakeError, match="did you mean Zebrasoma scopas"):
        species_list.resolve_name("Zebrasoma scopsa")
    with pytest.raises(FinwakeError, match="several species"):
        species_list.resolve_name("Humbug")


def test_completion_matches_the_start_of_any_word(tmp_path):
    species_list = read_text(tmp_path, LIST_TEXT)
    assert [taxon.name for taxon in species_list.complete_name("D. ret")] == [
        "Dascyllus reticulatus"
    ]
    assert species_list.complete_name("tang") == [TANG]
