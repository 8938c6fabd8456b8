"""Parses the A3M text that search programs write."""

import re
from typing import Final

from rdvp.core.errors import RdvpError
from rdvp.formats import sequences
from rdvp.formats.records import Record

_ANNOTATION_NAME: Final = re.compile(r"(ss|sa)_(pred|conf|dssp)")
"""HH-suite's rows of secondary structure and accessibility."""
_ROW: Final = re.compile(r"[A-Z-]*")


def parse_rows(text: str, column_count: int) -> list[Record]:
    """Returns each record's first word and its match columns.

    Raises:
        RdvpError: If a row does not have `column_count` columns.
    """
    rows = []
    for entry in f"\n{text}".split("\n>")[1:]:
        header, _, letters = entry.partition("\n")
        name = "".join(header.split()[:1])
        if _ANNOTATION_NAME.fullmatch(name):
            continue
        row = sequences.remove_insertions("".join(letters.split())).replace("*", "X")
        if len(row) != column_count or not _ROW.fullmatch(row):
            raise RdvpError(
                f"the search returned a row that is not {column_count} residues or gaps"
            )
        rows.append(Record(name, row))
    return rows
