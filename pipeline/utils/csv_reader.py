"""Reads CSV files with any common delimiter, title lines above the header, and empty rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from unicodedata import normalize

from finwake.stages.core.errors import FinwakeError

MAX_BYTES = 500_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_TITLE_LINES = 60
DELIMITERS = ",;\t|"
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_NUMBER = re.compile(
    r"([+-]?(?:\d[\d.,'\u2019\s]*|[.,]\d+)(?:e[+-]?\d+)?)\s*(\D.*)?", re.IGNORECASE
)
_ACCOUNTING_NEGATIVE = re.compile(r"^\(([\d.,]+)\)$|^([\d.,]+)-$")  # (1.5) or 1.5-
_THOUSANDS = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ",."}

type Table = tuple[list[str], Iterator[tuple[int, list[str]]]]  # header; line numbers and rows

csv.field_size_limit(MAX_LINE_LENGTH)  # BIIGLE stores a whole track in one cell


def tokenize_label(label: str) -> list[str]:
    """Return the words of a column name, in lower case and without punctuation."""
    return re.findall(r"[^\W\d_]+|\d+|%", label.lower())


class TextColumn:
    """A column of cells, stored as joined strings: a list of short strings is many times larger."""

    _CHUNK_CELL_COUNT = 1024
    _SAMPLE_CELL_COUNT = 2000
    _SEPARATOR = "\0"  # which `iter_lines` removes from its input

    def __init__(self, cells: Iterable[str] = ()) -> None:
        self._chunks: list[str] = []
        self._pending: list[str] = []
        self._sample: list[str] | None = None
        self.extend(cells)

    def __len__(self) -> int:
        return len(self._chunks) * self._CHUNK_CELL_COUNT + len(self._pending)

    def __iter__(self) -> Iterator[str]:
        chunks = (chunk.split(self._SEPARATOR) for chunk in self._chunks)
        return chain(chain.from_iterable(chunks), self._pending)

    def append(self, cell: str) -> None:
        self.extend((cell,))

    def extend(self, cells: Iterable[str]) -> None:
        iterator, self._sample = iter(cells), None
        while True:
            self._pending += islice(iterator, self._CHUNK_CELL_COUNT - len(self._pending))
            if len(self._pending) < self._CHUNK_CELL_COUNT:
                return
            self._chunks.append(self._SEPARATOR.join(self._pending))
            self._pending = []

    def get_sample(self) -> list[str]:
        """Return cells at even intervals, from which to infer the column's format."""
        if self._sample is None:
            self._sample = list(islice(self, 0, None, 1 + len(self) // self._SAMPLE_CELL_COUNT))
        return self._sample


def read_text(path: Path, max_bytes: int = MAX_BYTES, errors: str = "strict") -> str:
    return "".join(iter_lines(path, max_bytes, errors))


def iter_lines(path: Path, max_bytes: int = MAX_BYTES, errors: str = "strict") -> Iterator[str]:
    """Yield the lines of a text file without holding it in memory."""
    size_error = FinwakeError(f"it is over the limit of {max_bytes // 1_000_000} MB")
    if path.stat().st_size > max_bytes:
        raise size_error
    character_count = 0  # a pipe or a device reports no size
    try:
        with path.open(encoding="utf-8-sig", errors=errors) as file:
            while line := file.readline(MAX_LINE_LENGTH):
                if (character_count := character_count + len(line)) > max_bytes:
                    raise size_error
                line = line.replace("\0", "")  # a power loss leaves zeros at the end of a file
                if len(line) == MAX_LINE_LENGTH:
                    message = f"it has a line over the limit of {MAX_LINE_LENGTH} characters"
                    raise FinwakeError(message)
                yield line
    except UnicodeDecodeError as error:
        raise FinwakeError("it is not UTF-8 text: save it as CSV UTF-8") from error


def parse_table(text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    return find_table(iter(text.splitlines(keepends=True)), is_header)


def find_table(lines: Iterator[str], is_header: Callable[[list[str]], bool]) -> Table | None:
    """Return the first row that satisfies `is_header` and the rows below it, or None."""
    if not (match := find_row(lines, is_header)):
        return None
    line_number, delimiter, header = match
    return header, iter_rows(lines, delimiter, line_number)


def find_row(
    lines: Iterable[str], predicate: Callable[[list[str]], bool], delimiters: str = DELIMITERS
) -> tuple[int, str, list[str]] | None:
    """Return the line number, delimiter and cells of the first row that satisfies `predicate`.

    The delimiter that gives the most cells is tried first, and a space is tried last.
    """
    for line_number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        splits = {
            delimiter: next(iter_rows([line.lstrip("#")], delimiter, line_number - 1), (0, []))[1]
            for delimiter in delimiters
        }
        for delimiter in sorted(splits, key=lambda key: (key == " ", -len(splits[key]))):
            if predicate(splits[delimiter]):
                return line_number, delimiter, splits[delimiter]
    return None


def iter_rows(
    lines: Iterable[str], delimiter: str, line_offset: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row that is not empty."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line_offset + reader.line_num, cells
    except csv.Error as error:
        raise FinwakeError(f"line {line_offset + reader.line_num}: {error}") from error


def parse_numbers(cells: Sequence[str]) -> list[tuple[float, str] | None]:
    """Return each cell's number and suffix, or None for a cell such as --.-- or NA."""
    return list(iter_numbers(cells))


def iter_numbers(
    cells: Iterable[str], decimal: str | None = None
) -> Iterator[tuple[float, str] | None]:
    """Yield the elements of `parse_numbers`. `cells` is iterated more than once."""
    if decimal is None:
        has_commas = any("," in cell for cell in cells)
        decimal = (
            detect_decimal_mark(_split_number(cell)[0] for cell in cells) if has_commas else "."
        )
    for cell in cells:
        if decimal == "." and _PLAIN_NUMBER.fullmatch(cell):
            yield float(cell), ""
            continue
        digits, suffix = _split_number(cell)
        try:
            yield parse_number(digits, decimal), suffix
        except ValueError:
            yield None


def has_only_decimal_commas(cells: Iterable[str]) -> bool:
    """Return whether some number must have a decimal comma, and none a decimal point."""
    marks = {
        mark
        for digits, _ in map(_split_number, cells)
        if (mark := max(",.", key=digits.rfind)) in digits
        and not _THOUSANDS[mark].fullmatch(digits)
    }
    return marks == {","}


def _split_number(cell: str) -> tuple[str, str]:
    """Return a cell's number without spaces and apostrophes, and the text that follows it."""
    cell = normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").lstrip("'")
    match = _NUMBER.fullmatch(_ACCOUNTING_NEGATIVE.sub(r"-\1\2", cell))
    return (re.sub(r"['\u2019\s]", "", match[1]), (match[2] or "").strip()) if match else ("", "")


def parse_number(text: str, decimal: str) -> float:
    group = "," if decimal == "." else "."
    if group in text and _THOUSANDS[group].fullmatch(text.partition(decimal)[0]):
        text = text.replace(group, "")
    return float(text.replace(",", "."))


def detect_decimal_mark(texts: Iterable[str]) -> str:
    """Return the decimal mark of numbers that were saved together."""
    ambiguous, has_decimal_comma, has_point_evidence = None, False, False
    for text in texts:
        has_point_evidence |= "." in text or text.count(",") > 1
        if "," in text:
            if text.rfind(".") > text.rfind(","):
                return "."
            has_decimal_comma = has_decimal_comma or not _THOUSANDS[","].fullmatch(text)
            ambiguous = ambiguous or text
    if has_decimal_comma:
        return ","
    if ambiguous and not has_point_evidence:
        raise FinwakeError(
            f"{ambiguous} may have a decimal comma or a thousands separator: save it with points"
        )
    return "."
