"""Reads the pair scores of coevolution programs: a square matrix, or a table of pairs.

The matrix is CCMpred's. Tables are `i A j B 0 score` (plmc, FreeContact), or have a header that
names the columns (EVcouplings, GREMLIN).
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

import numpy as np

from rdvp.core import limits
from rdvp.core.errors import InputError, format_one_line
from rdvp.formats.contact_table import ContactTable

MAX_SCORE: Final = 1e30
"""The magnitude from which a number is rejected, which keeps float32 finite."""
_COUPLING_COLUMNS: Final = ("cn", "di", "s_sco", "r_sco", "fn")
_SCORE_COLUMNS: Final = ("score", *_COUPLING_COLUMNS, "probability", "prob")
"""In order of preference."""
_PLMC_COLUMNS: Final = ("i", "a_i", "j", "a_j", "unused", "cn")
_PLMC_ROW: Final = re.compile(r"\d+ [A-Za-z-] \d+ [A-Za-z-] ")
_MAX_HEADER_LINES: Final = 100

NumberedLines = Iterable[tuple[int, str]]


def split_fields(line: str) -> list[str]:
    """Splits a row at semicolons, commas or white space, and drops trailing empty fields.

    A comma is a decimal separator between semicolons, and no delimiter between spaces.
    """
    if ";" in line:
        fields = line.replace(",", ".").split(";")
    elif "," in line and len(line.partition(",")[0].split()) <= 1:
        fields = line.split(",")
    else:
        fields = line.split()
    fields = [field.strip('" \t') for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def check_residue_numbers(numbers: Sequence[float], line_number: int) -> None:
    """Raises InputError unless all `numbers` are integers from 1."""
    if not all(1 <= number < 1e6 and number.is_integer() for number in numbers):
        raise InputError(f"line {line_number}: residues are numbered 1, 2, 3 and so on")


def parse_matrix(lines: Sequence[str]) -> ContactTable:
    """Parses an L x L matrix of scores, of which one triangle may be zero."""
    lines = [line for line in map(str.strip, lines) if line and line[0] != "#"]
    try:
        scores = np.loadtxt(lines[: limits.MAX_RESIDUES + 1], ndmin=2) if lines else np.ones((0, 0))
    except ValueError as error:
        raise InputError(f"is not a matrix of numbers ({format_one_line(error)})") from error
    if scores.shape != 2 * (len(lines),) or not (np.abs(scores) < MAX_SCORE).all():
        raise InputError(f"has {len(lines)} rows, and is not a square matrix of finite numbers")
    limits.check_length(len(scores))
    i, j = np.triu_indices(len(scores), 1)
    upper, lower = scores[i, j], scores[j, i]
    rows = np.c_[i + 1, j + 1, upper if upper.any() else lower]
    return ContactTable(None, rows, has_couplings=True, matrix_size=len(scores))


def parse_table(lines: Sequence[str]) -> ContactTable | None:
    """Parses a table of coupling scores. Returns None if `lines` are in another format."""
    for index, line in enumerate(lines[:_MAX_HEADER_LINES]):
        if _PLMC_ROW.match(" ".join(split_fields(line))):
            return _parse_rows(_number_lines(lines, index), _PLMC_COLUMNS)
        columns = [name.replace(" ", "_") for name in split_fields(line.lower().lstrip("#"))]
        if _is_header(columns):
            return _parse_rows(_number_lines(lines, index + 1), columns)
    return None


def _number_lines(lines: Sequence[str], start: int) -> Iterator[tuple[int, str]]:
    return itertools.islice(enumerate(lines, 1), start, None)


def _is_header(columns: Sequence[str]) -> bool:
    """Returns whether `columns` name a table of scores other than a CASP RR layout."""
    if not ({"i", "j"} <= set(columns) and set(columns) & set(_SCORE_COLUMNS)):
        return False
    is_rr_layout = len(columns) in (3, 5, 13) and list(columns[:2]) == ["i", "j"]
    return not is_rr_layout or bool(set(columns) & {"a_i", *_COUPLING_COLUMNS})


def _parse_rows(lines: NumberedLines, columns: Sequence[str]) -> ContactTable:
    score_column = next(name for name in _SCORE_COLUMNS if name in columns)
    rows, letters = [], dict[int, str]()
    for line_number, line in lines:
        fields = split_fields(line)
        if not fields or fields[0].startswith("#"):
            continue
        record = dict(zip(columns, fields, strict=False))
        try:
            row = [float(record.get(name, "")) for name in ("i", "j", score_column)]
        except ValueError:
            row = [np.nan]
        if len(fields) > len(columns) or not abs(row[-1]) < MAX_SCORE:
            raise InputError(
                f"line {line_number} is not a row of {len(columns)} columns with two residue "
                "numbers and a finite score"
            )
        check_residue_numbers(row[:2], line_number)
        if record.get("segment_i") != record.get("segment_j"):
            raise InputError(f"line {line_number} couples two chains; rdvp models one chain")
        for number, name in zip(row, ("a_i", "a_j"), strict=False):
            letter = record.get(name, "").upper()
            if re.fullmatch("[A-Z]", letter) and letters.setdefault(int(number), letter) != letter:
                raise InputError(f"line {line_number} gives residue {number:g} a second letter")
        rows.append(row)
    if not rows:
        raise InputError("holds no contacts")
    has_couplings = not score_column.startswith("prob")
    return ContactTable(None, np.array(rows), has_couplings=has_couplings, letters=letters)
