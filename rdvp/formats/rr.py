"""Reads and writes CASP RR: rows of `i j min max p`, `i j p`, or `i j p` and ten distance bins."""

import textwrap
from collections.abc import Sequence
from typing import Final

import numpy as np

from rdvp.core.distances import ContactList, PairRestraints
from rdvp.core.errors import InputError
from rdvp.core.pair_geometry import CONTACT_DISTANCE, compute_sequence_separation
from rdvp.formats import coupling_scores, sequences
from rdvp.formats.contact_table import HISTOGRAM_COLUMNS, RANGE_COLUMNS, SCORE_COLUMNS, ContactTable

_KEYWORDS: Final = ("PFRMAT", "TARGET", "AUTHOR", "METHOD", "REMARK", "RMODE", "MODEL", "PARENT")
_COLUMN_COUNTS: Final = (SCORE_COLUMNS, RANGE_COLUMNS, HISTOGRAM_COLUMNS)
_SEQUENCE_REMARK: Final = ("REMARK", "SEQ")
"""RaptorX's record for the sequence, which CASP14 removed from the format."""
_REGION_REMARK: Final = ("REMARK", "FIRST_RESIDUE")
"""The first modelled residue. The sequence has an X for each earlier one."""


def parse_contacts(text: str, is_matrix: bool = False) -> ContactTable:
    """Parses the first model of a CASP RR file, or a format of `coupling_scores`."""
    lines = text.splitlines()
    first_row = next(filter(None, map(str.split, lines)), [])
    is_wide = len(first_row) > HISTOGRAM_COLUMNS and not any(f[0].isalpha() for f in first_row)
    if is_matrix or is_wide:
        return coupling_scores.parse_matrix(lines)
    return coupling_scores.parse_table(lines) or _parse_rr(lines)


def format_contacts(restraints: PairRestraints, name: str) -> str:
    """Returns the top 5L pairs of separation 6 or more and the top 2L of 24 or more, best first."""
    length, first = len(restraints.sequence), restraints.first_residue_number
    i, j = np.nonzero(np.triu(compute_sequence_separation(length) >= 6))
    order = np.argsort(-restraints.contact[i, j], kind="stable")
    i, j = i[order], j[order]
    is_long_range = j - i >= 24
    pair_mask = np.arange(len(i)) < 5 * length
    pair_mask |= is_long_range & (is_long_range.cumsum() <= 2 * length)
    i, j = i[pair_mask], j[pair_mask]
    ranges = np.tile([0, CONTACT_DISTANCE], (len(i), 1))
    if isinstance(restraints, ContactList):
        ranges = np.c_[restraints.min_distance[i, j], restraints.max_distance[i, j]]

    lines = ["PFRMAT RR", f"TARGET {name}", "AUTHOR rdvp", "METHOD rdvp"]
    if first != 1:
        lines.append(f"{' '.join(_REGION_REMARK)} {first}")
    lines += ["MODEL  1", *textwrap.wrap((first - 1) * "X" + restraints.sequence, 50)]
    lines += [
        f"{a + first} {b + first} {low:g} {high:g} {restraints.contact[a, b]:.6f}"
        for a, b, (low, high) in zip(i, j, ranges, strict=True)
    ]
    return "\n".join([*lines, "END"]) + "\n"


def _parse_rr(lines: Sequence[str]) -> ContactTable:
    letters, remark_letters, first_residue_number = list[str](), list[str](), 1
    rows: list[list[float]] = []
    for line_number, line in enumerate(lines, 1):
        fields = coupling_scores.split_fields(line)
        if not fields or fields[0].startswith(("#", ">")):
            continue
        keyword, remark = fields[0].upper(), tuple(field.upper() for field in fields[:2])
        if rows and keyword in ("END", "MODEL"):
            break
        if remark == _SEQUENCE_REMARK and len(fields) == 3:
            remark_letters.append(fields[2])
        elif remark == _REGION_REMARK:
            first_residue_number = _parse_first_residue(fields, line_number)
        elif keyword in (*_KEYWORDS, "END"):
            continue
        elif not rows and len(fields) == 1 and keyword.rstrip("*").isalpha():
            letters.append(fields[0].rstrip("*"))
        elif rows or not keyword[:1].isalpha():  # Other text above the rows is a title or header.
            rows.append(_parse_row(fields, line_number, len(rows[0]) if rows else None))
    if not rows:
        raise InputError("holds no contacts")
    region = "".join(letters or remark_letters)[first_residue_number - 1 :]
    sequence = sequences.clean_sequence(region) if region else None
    return ContactTable(sequence, np.array(rows), first_residue_number)


def _parse_first_residue(fields: Sequence[str], line_number: int) -> int:
    number = float(fields[-1]) if fields[-1].isdecimal() else 0.0
    coupling_scores.check_residue_numbers([number], line_number)
    return int(number)


def _parse_row(fields: Sequence[str], line_number: int, column_count: int | None) -> list[float]:
    try:
        row = [float(field) for field in fields]
    except ValueError:
        row = []
    is_finite = all(abs(value) < coupling_scores.MAX_SCORE for value in row)
    if len(row) not in ((column_count,) if column_count else _COLUMN_COUNTS) or not is_finite:
        expected = column_count or "3, 5 or 13"
        raise InputError(f"line {line_number} is not a CASP RR row of {expected} numbers")
    coupling_scores.check_residue_numbers(row[:2], line_number)
    if len(row) == RANGE_COLUMNS and not (0 <= row[2] <= row[3] and row[3] > 0):
        raise InputError(
            f"line {line_number}: columns 3 and 4 must be a distance range in Å, such as 0 8, "
            f"got {row[2]:g} {row[3]:g}"
        )
    return row
