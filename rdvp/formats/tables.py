"""Splits delimited text, as spreadsheets and people write it, into rows of cells."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from rdvp.core.errors import InputError, format_one_line

_DELIMITERS: Final = "\t;,"
_MAX_TITLE_LINES: Final = 8
_MAX_HEADER_LENGTH: Final = 4000
# A line with content: not only empty cells, and not a comment or a Markdown fence.
_CONTENT_LINE: Final = re.compile(r'(?m)^(?![^\S\n]*"?(?:#(?!\d)|`))(?=.*?[^\s,;"]).+')


class Row(NamedTuple):
    """One row of a table."""

    line_number: int
    """One-based."""
    cells: list[str]


def iterate_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields the one-based number and the text of each line that is not blank or a comment."""
    line_number, offset = 1, 0
    for match in _CONTENT_LINE.finditer(text):
        line_number += text.count("\n", offset, match.start())
        offset = match.start()
        yield line_number, match.group().rstrip()


def find_header(text: str, is_header: Callable[[list[str]], bool]) -> Row | None:
    """Returns the first row whose cells satisfy `is_header`, allowing for title lines, or None."""
    for line_number, line in itertools.islice(iterate_lines(text), _MAX_TITLE_LINES + 1):
        for row in parse_rows(line[:_MAX_HEADER_LENGTH], first_line_number=1, max_rows=0):
            if is_header(row.cells):
                return Row(line_number, row.cells)
    return None


def parse_rows(text: str, first_line_number: int, max_rows: int) -> list[Row]:
    """Returns the rows from `first_line_number` on. The first row decides the delimiter.

    Raises InputError if more than `max_rows` rows follow the first.
    """
    remaining = itertools.dropwhile(lambda item: item[0] < first_line_number, iterate_lines(text))
    numbered_lines = list(itertools.islice(remaining, max_rows + 2))
    if len(numbered_lines) > max_rows + 1:
        raise InputError(f"has more than the limit of {max_rows:,} rows")
    if not numbered_lines:
        return []
    line_numbers, lines = zip(*numbered_lines, strict=True)
    delimiter = next((delimiter for delimiter in _DELIMITERS if delimiter in lines[0]), None)
    if delimiter is None:
        return [Row(number, line.split()) for number, line in numbered_lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        return [Row(line_numbers[reader.line_num - 1], list(map(str.strip, row))) for row in reader]
    except csv.Error as error:
        raise InputError(f"is not a valid table ({format_one_line(error)})") from error


def parse_named_cells(text: str, header: Row, max_rows: int) -> dict[int, dict[str, str]]:
    """Returns the cells below `header`, keyed by line number and normalised column name.

    Repetitions of the header are skipped. A row may omit its last cells.
    """
    columns = normalise_column_names(header.cells)
    cells_by_line = {}
    for line_number, cells in parse_rows(text, header.line_number, max_rows):
        if any(cells[len(columns) :]):
            raise InputError(f"line {line_number} has {len(cells)} cells, not {len(columns)}")
        if cells != header.cells:
            cells_by_line[line_number] = dict(zip(columns, cells, strict=False))
    return cells_by_line


def normalise_column_names(names: list[str]) -> list[str]:
    """Returns each name in lower case, without a bracketed unit, spaces or punctuation."""
    return [re.sub(r"[(\[].*|[^a-z0-9]", "", name.lower()) for name in names]
