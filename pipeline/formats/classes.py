"""Maps species to the class lists of annotation formats."""

from collections.abc import Iterable
from pathlib import Path

UNNAMED_CLASS = "fish"  # the class of a track that has no species


def list_classes(names: Iterable[str]) -> list[str]:
    """Return the distinct names in a stable order, which begins with the unnamed class."""
    return sorted(set(names), key=lambda name: (name != UNNAMED_CLASS, name)) or [UNNAMED_CLASS]


def get_mot_labels_path(path: Path) -> Path:
    """Return the file that names the classes of the MOTChallenge file `path`.

    CVAT expects `labels.txt`. A file with another name may share its directory with other dives'
    results, which evaluators list as `*.txt`.
    """
    is_alone = path.name in ("gt.txt", "mot.txt")
    return path.with_name("labels.txt" if is_alone else f"{path.name}.labels")
