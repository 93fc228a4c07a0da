"""Identifies a file by its first bytes, without importing any reader."""

import re
from pathlib import Path

BINARY_SNIFF_SIZE_BYTES = 512
NMEA_SNIFF_SIZE_BYTES = 1 << 16
_NMEA_SENTENCE = re.compile(rb"\$[A-Z]{5},[^,\n]*,")


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" in file.read(BINARY_SNIFF_SIZE_BYTES).rstrip(b"\0")


def has_nmea_sentences(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_NMEA_SENTENCE.search(file.read(NMEA_SNIFF_SIZE_BYTES)))
