"""Reads a user's restraint table, and matches its rows to the proteins of a batch."""

import collections
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from rdvp.core.errors import InputError, add_error_context
from rdvp.core.evidence import DistanceBound
from rdvp.core.files import PathLike
from rdvp.formats import bound_rows, naming, text
from rdvp.formats.bound_rows import BoundRow, Site
from rdvp.formats.queries import Query, Region

_UNIPROT_NAME: Final = re.compile(r"(?i)(?:sp|tr)\|([^|\s]+)\|?(\S*).*")
_ANY_PROTEIN: Final = ""

_log = logging.getLogger(__name__)


class BoundTable:
    """The restraints of one file, for one protein or for a batch."""

    def __init__(self, path: Path, rows: list[BoundRow], has_database_names: bool = False) -> None:
        """`has_database_names` is True if a search engine, not the user, named the proteins."""
        self.path, self.rows = path, rows
        self._has_database_names = has_database_names
        self._rows_by_alias: dict[str, list[BoundRow]] = collections.defaultdict(list)
        for row in rows:
            for alias in _list_aliases(row.protein) or {_ANY_PROTEIN}:
                self._rows_by_alias[alias].append(row)

    def check_proteins(self, queries: Sequence[Query]) -> None:
        """Matches the table to the proteins of a batch. Call it before `select_bounds`.

        Raises InputError if no row applies to any of `queries`, or if rows without a protein
        name would apply to proteins of different lengths. Logs the names that match nothing.
        """
        lengths = {len(query.alignment.sequence) for query in queries}
        if (unnamed_rows := self._rows_by_alias.get(_ANY_PROTEIN)) and len(lengths) > 1:
            raise InputError(
                f"{self.path}: line {unnamed_rows[0].line_number} names no protein, but the "
                f"input has {len(queries)}; use the header protein,{bound_rows.REQUIRED_HEADER}"
            )
        aliases = {alias for query in queries for alias in _list_query_aliases(query)}
        names = dict.fromkeys(row.protein for row in self.rows)
        unmatched = [name for name in names if name and aliases.isdisjoint(_list_aliases(name))]
        if not queries or not unmatched:
            return
        listing = ", ".join(unmatched[:5]) + (", ..." if len(unmatched) > 5 else "")
        if len(unmatched) < len(names):
            _log.warning("%s: left out the rows of %s, not in the input", self.path, listing)
        elif self._has_database_names and len({*map(str.lower, names)}) == len(queries) == 1:
            _log.warning("%s: applying the links of %s to %s", self.path, listing, queries[0].name)
            self._rows_by_alias[queries[0].name.lower()] = self.rows
        else:
            raise InputError(
                f"{self.path}: its proteins ({listing}) are not in the input, "
                f"whose first is {queries[0].record or queries[0].name}"
            )

    def select_bounds(
        self, query: Query, region: Region | None = None, first_residue_number: int = 1
    ) -> tuple[DistanceBound, ...]:
        """Returns the distinct bounds of `query`, with zero-based indices along `region`.

        `first_residue_number` is the number of the first residue of `query`. Bounds with an end
        outside `region` are left out. Raises InputError for a residue that is outside the
        sequence or has another letter.
        """
        sequence = query.alignment.sequence
        first, last = region or (first_residue_number, first_residue_number + len(sequence) - 1)
        aliases = {_ANY_PROTEIN, *_list_query_aliases(query)}
        rows = sorted({row for alias in aliases for row in self._rows_by_alias.get(alias, ())})
        bounds: dict[DistanceBound, None] = {}
        outside_count = 0
        for row in rows:
            with add_error_context(f"{self.path}: line {row.line_number}"):
                for site in (row.first, row.second):
                    _check_site(site, row.atom, query, first_residue_number)
            numbers = sorted((row.first.number, row.second.number))
            if numbers[0] < first or numbers[1] > last:
                outside_count += 1
                continue
            bound = DistanceBound(
                numbers[0] - first, numbers[1] - first, row.max_distance, row.min_distance, row.atom
            )
            bounds[bound] = None
        note = f"; left out {outside_count} outside {first}-{last}" if outside_count else ""
        _log.info("%s: %d restraints from %s%s", query.name, len(bounds), self.path, note)
        return tuple(bounds)


def read_bound_table(path: PathLike) -> BoundTable:
    """Reads rdvp's, xiView's or AlphaLink's table, and logs its format and what is left out."""
    path = Path(path)
    with add_error_context(path):
        table = bound_rows.parse_bound_rows(text.read_text(path))
        if not table.rows:
            cause = "holds no restraint between two residues of one protein"
            raise InputError("; ".join([cause, *table.warnings]))
    for warning in table.warnings:
        _log.warning("%s: %s", path, warning)
    _log.info("%s: read %d rows as %s", path, len(table.rows), table.description)
    return BoundTable(path, table.rows, table.has_database_names)


def _list_aliases(name: str) -> set[str]:
    """Returns the lower-case spellings of a name, including the parts of a UniProt header."""
    if not name:
        return set()
    uniprot_name = _UNIPROT_NAME.fullmatch(name)
    spellings = (name, naming.sanitise_name(name), *(uniprot_name.groups() if uniprot_name else ()))
    return {spelling.lower() for spelling in spellings if spelling}


def _list_query_aliases(query: Query) -> set[str]:
    return _list_aliases(query.name) | _list_aliases(query.record) | _list_aliases(query.row_name)


def _check_site(site: Site, atom: str, query: Query, first_residue_number: int) -> None:
    sequence, index = query.alignment.sequence, site.number - first_residue_number
    if not 0 <= index < len(sequence):
        raise InputError(
            f"residue {site.number} is outside {query.name}, which has residues "
            f"{first_residue_number}-{first_residue_number + len(sequence) - 1}"
        )
    description = f"residue {site.number} of {query.name} is {sequence[index]}"
    if site.letter and sequence[index] not in (site.letter, "X"):
        raise InputError(f"{description}, not {site.letter}; check the numbering")
    if atom == "SG" and sequence[index] != "C":
        raise InputError(f"{description}, but atom SG requires a cysteine; check the numbering")
