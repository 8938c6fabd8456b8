"""Interprets ColabFold's a3m conventions: the `#length copies` line, pairing and blocks."""

import re
from typing import Final

from rdvp.core.errors import InputError
from rdvp.formats import records, sequences
from rdvp.formats.records import Record, RecordSet

_STOICHIOMETRY_LINE: Final = re.compile(r"\s*#(\d+(?:,\d+)*)[ \t]+(\d{1,9})[\d,]*[ \t]*\n")
_PAIRED_HEADER: Final = re.compile(r"(?m)^>101(?:[ \t]+10\d)+[ \t]*$")
_FIRST_QUERY_NUMBER: Final = 101
_COMPLEX_MESSAGE: Final = "is a ColabFold alignment of a complex; rdvp folds single chains"


def parse_blocks(text: str, aligned: bool | None) -> list[RecordSet]:
    """Parses `text` as `records.parse_records` does, into one record set for each query.

    A ColabFold server writes one NUL-terminated block for each query and database. Blocks
    with the same query are merged. Raises InputError for an alignment of a complex.
    """
    stoichiometry = _STOICHIOMETRY_LINE.match(text)
    if (stoichiometry and "," in stoichiometry[1]) or _PAIRED_HEADER.search(text, 0, 1000):
        raise InputError(_COMPLEX_MESSAGE)
    record_set = records.parse_records(text.replace("\0", ""), aligned)
    if stoichiometry and (copy_count := int(stoichiometry[2])) > 1:
        record_set.warnings.append(
            f"its first line requests {copy_count} copies; rdvp predicts one copy, not a complex"
        )
    if aligned is False or record_set.format_name != "FASTA" or not record_set.records:
        return [record_set]
    blocks = _group_by_query(record_set.records, _find_query_names(text, record_set, aligned))
    if len(blocks) == 1:
        return [record_set]
    record_sets = [RecordSet(rows, "a3m", is_aligned=True, has_insertions=True) for rows in blocks]
    record_sets[0].warnings = record_set.warnings
    return record_sets


def _find_query_names(text: str, record_set: RecordSet, aligned: bool | None) -> set[str]:
    """Returns the names of the records that may start another query's block."""
    names = set(re.findall(r"\0\s*>(\S+)", text)) if "\0" in text else set()
    if aligned and record_set.records[0].name == str(_FIRST_QUERY_NUMBER):
        # With the NULs removed, the numbered names 101, 102... still mark the queries.
        numbers = {name for name, _ in record_set.records if name.isdigit()}
        expected = {str(_FIRST_QUERY_NUMBER + offset) for offset in range(len(numbers))}
        if numbers == expected and len(numbers) < len(record_set.records):
            names |= numbers
    return names


def _group_by_query(rows: list[Record], query_names: set[str]) -> list[list[Record]]:
    """A record of `query_names` starts a block if it has neither gaps nor insertions."""
    if not query_names:
        return [rows]
    blocks: dict[str, list[Record]] = {}
    query = rows[0].letters
    for row in rows:
        if row.name in query_names:
            if _are_disjoint(rows[0].letters, row.letters):
                raise InputError(_COMPLEX_MESSAGE)
            if row.letters.isalpha() and row.letters.isupper():
                query = row.letters
        blocks.setdefault(query, []).append(row)
    return list(blocks.values())


def _are_disjoint(first_row: str, second_row: str) -> bool:
    """Returns whether the rows are padded chains of a complex, which share no column."""
    second_row = sequences.remove_insertions(second_row)
    if len(first_row) != len(second_row) or not second_row.strip("-"):
        return False
    return all("-" in column for column in zip(first_row, second_row, strict=True))
