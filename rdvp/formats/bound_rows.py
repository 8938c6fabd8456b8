"""Parses restraint tables: rdvp's own, xiView's and xiNET's, and AlphaLink's."""

import collections
import math
import re
from typing import Final, NamedTuple

from rdvp.core import residues
from rdvp.core.errors import InputError, add_error_context
from rdvp.formats import residue_names, tables

ATOMS: Final = ("CA", "CB", "SG")
CROSSLINK_DISTANCE: Final = 30.0
"""CA-CA bound in Å of an xiView link. DSS and BS3 reach 26-30 Å (Merkley et al. 2014)."""
ALPHALINK_DISTANCE: Final = 10.0
"""CA-CA bound in Å of an AlphaLink row."""
DISULFIDE_DISTANCE: Final = 2.5
"""SG-SG bound in Å of a disulfide without a `max_distance`. The bond is 2.05 Å long."""
MAX_ROWS: Final = 200_000
REQUIRED_HEADER: Final = "residue1,residue2,max_distance"

_OWN_COLUMNS: Final = ("residue1", "residue2", "maxdistance", "mindistance", "atom", "protein")
_SITE_COLUMNS: Final = {1: ("abspos1", "seqpos1", "fromsite"), 2: ("abspos2", "seqpos2", "tosite")}
_POSITION_COLUMN_PAIRS: Final = (
    *zip(*_SITE_COLUMNS.values(), strict=True),
    ("linkpos1", "linkpos2"),
    ("residue1", "residue2"),
    ("residuefrom", "residueto"),
)
_DECOY_COLUMNS: Final = ("decoy1", "decoy2", "isdecoy", "decoy")
_DECOY_PREFIX: Final = re.compile(r"(?i:decoy[_:])|(REV|RAN)_(?![A-Z][A-Z0-9]{2,4}$)")
_RESIDUE: Final = re.compile(r"([A-Za-z]{1,3})? ?(-?\d{1,9})(?:[.,]0{1,2})?")
_ALPHALINK_ROW: Final = re.compile(
    r"(\d+)[\s,;]+(\d+)[\s,;]+(?:0|1(?:[.,]0*)?|0?[.,]\d+|[\d.,]+[eE]-\d+)[\s,;]*"
)
_ALPHALINK_DISTOGRAM_COLUMNS: Final = 130


class Site(NamedTuple):
    """A residue as a table names it."""

    number: int
    letter: str = ""
    """The expected amino acid, or "" if the table gives none."""


class BoundRow(NamedTuple):
    """One restraint, in the protein's own numbering. Distances are in Å."""

    line_number: int
    first: Site
    second: Site
    max_distance: float
    min_distance: float = 0.0
    atom: str = "CA"
    protein: str = ""
    """The name of the protein, or "" if the row applies to any."""


class ParsedTable(NamedTuple):
    """The rows of a table, and how they were interpreted."""

    rows: list[BoundRow]
    description: str
    warnings: list[str]
    has_database_names: bool = False


def parse_bound_rows(content: str) -> ParsedTable:
    """Detects the format from the header, and parses the rows. AlphaLink's has no header."""
    header = tables.find_header(content, _is_header)
    columns = set(tables.normalise_column_names(header.cells if header else []))
    if header is None or "residuefrom" in columns:
        return _parse_alphalink_table(content, header.line_number if header else 0)
    if columns >= {"residue1", "residue2"}:
        return _parse_own_table(content, header)
    return _parse_crosslink_table(content, header)


def _is_header(cells: list[str]) -> bool:
    columns = set(tables.normalise_column_names(cells))
    return any(columns.issuperset(pair) for pair in _POSITION_COLUMN_PAIRS)


def _parse_site(cell: str, column: str) -> Site:
    """Parses `84`, `K84` or `Lys84`."""
    if match := _RESIDUE.fullmatch(cell):
        code = (match[1] or "").upper()
        letter = code if len(code) <= 1 else residue_names.get_parent_letter(code)
        if letter or not code:
            return Site(int(match[2]), residues.standardise_sequence(letter))
    raise InputError(f"{column} must be a residue such as 84 or K84, got {cell[:20]!r}")


def _parse_distance(cell: str, column: str) -> float:
    try:
        distance = float(cell.rstrip("A\u00c5\u212b").replace(",", "."))
    except ValueError:
        distance = math.nan
    if not 0 <= distance <= 1000:
        raise InputError(f"{column} must be a distance from 0 to 1000 Å, got {cell[:20]!r}")
    return distance


def _parse_own_table(content: str, header: tables.Row) -> ParsedTable:
    columns = zip(header.cells, tables.normalise_column_names(header.cells), strict=True)
    unused_columns = [cell for cell, name in columns if name and name not in _OWN_COLUMNS]
    rows = []
    for line_number, cells in tables.parse_named_cells(content, header, MAX_ROWS).items():
        with add_error_context(f"line {line_number}"):
            rows.append(_parse_own_row(line_number, cells))
    warnings = [f"ignored the columns {', '.join(unused_columns)}"] if unused_columns else []
    return ParsedTable(rows, "distance bounds", warnings)


def _parse_own_row(line_number: int, cells: dict[str, str]) -> BoundRow:
    first = _parse_site(cells.get("residue1", ""), "residue1")
    second = _parse_site(cells.get("residue2", ""), "residue2")
    if first.number == second.number:
        raise InputError(f"residue1 and residue2 are both {first.number}")
    atom = (cells.get("atom") or "CA").replace("α", "A").replace("β", "B").upper()
    if atom not in ATOMS:
        raise InputError(f"atom must be one of {', '.join(ATOMS)}, got {cells['atom'][:20]!r}")
    if atom == "SG" and not cells.get("maxdistance"):
        max_distance = DISULFIDE_DISTANCE
    else:
        max_distance = _parse_distance(cells.get("maxdistance", ""), "max_distance")
    min_distance = _parse_distance(cells.get("mindistance") or "0", "min_distance")
    if min_distance > max_distance:
        raise InputError(f"min_distance={min_distance:g} exceeds max_distance={max_distance:g}")
    if max_distance < (2 if atom == "SG" else 3):
        raise InputError(f"max_distance={max_distance:g} is too short for {atom}; the unit is Å")
    protein = cells.get("protein", "")
    return BoundRow(line_number, first, second, max_distance, min_distance, atom, protein)


def _parse_alphalink_table(content: str, header_line_number: int) -> ParsedTable:
    rows: list[BoundRow] = []
    for line_number, line in tables.iterate_lines(content):
        if line_number <= header_line_number:
            continue
        if len(rows) == MAX_ROWS:
            raise InputError(f"has more than the limit of {MAX_ROWS:,} rows")
        if len(line.split(None, _ALPHALINK_DISTOGRAM_COLUMNS)) == _ALPHALINK_DISTOGRAM_COLUMNS:
            raise InputError("holds AlphaLink's distograms; give its table of links instead")
        if not (match := _ALPHALINK_ROW.fullmatch(line.strip().replace('"', ""))):
            raise InputError(
                f"line {line_number}, {line.strip()[:30]!r}, is not AlphaLink's 'i j FDR', and "
                f"there is no header such as {REQUIRED_HEADER}"
            )
        with add_error_context(f"line {line_number}"):
            first, second = (_parse_site(cell, "a position") for cell in match.groups())
            if first == second:
                raise InputError(f"both positions are {first.number}")
        rows.append(BoundRow(line_number, first, second, ALPHALINK_DISTANCE))
    return ParsedTable(rows, f"AlphaLink's links, CA-CA within {ALPHALINK_DISTANCE:g} Å", [])


def _parse_crosslink_table(content: str, header: tables.Row) -> ParsedTable:
    rows, skipped_counts = [], collections.Counter[str]()
    for line_number, cells in tables.parse_named_cells(content, header, MAX_ROWS).items():
        with add_error_context(f"line {line_number}"):
            row = _parse_crosslink_row(line_number, cells)
        if isinstance(row, str):
            skipped_counts[row] += 1
        else:
            rows.append(row)
    distances = ", ".join(f"{d:g}" for d in sorted({row.max_distance for row in rows})[:5])
    listing = ", ".join(f"{reason}: {count}" for reason, count in skipped_counts.items())
    warnings = [f"left out rows ({listing})"] if listing else []
    description = f"xiView's crosslinks, CA-CA within {distances} Å"
    return ParsedTable(rows, description, warnings, has_database_names=True)


def _parse_crosslink_row(line_number: int, cells: dict[str, str]) -> BoundRow | str:
    """Returns the restraint of an xiView row, or the reason for leaving the row out."""
    first_protein = cells.get("protein1", "")
    second_protein = cells.get("protein2") or first_protein
    is_flagged = any(cells.get(c, "").lower() in ("true", "t", "1", "yes") for c in _DECOY_COLUMNS)
    has_decoy_name = any(map(_DECOY_PREFIX.match, (first_protein, second_protein)))
    if is_flagged or has_decoy_name or "D" in cells.get("decoytype", "").upper():
        return "decoy"
    first_sites, second_sites = _parse_link_sites(cells, 1), _parse_link_sites(cells, 2)
    if not (first_sites and second_sites):
        return "mono-link"
    first_names = {name.strip() for name in first_protein.lower().split(";")}
    second_names = {name.strip() for name in second_protein.lower().split(";")}
    if first_names.isdisjoint(second_names):
        return "between proteins"
    if max(len(first_names), len(second_names), len(first_sites), len(second_sites)) > 1:
        return "ambiguous"
    first, second = first_sites.pop(), second_sites.pop()
    if first.number == second.number:
        return "between copies"
    max_distance = CROSSLINK_DISTANCE
    if cells.get("maxdistance"):
        max_distance = _parse_distance(cells["maxdistance"], "max_distance")
    protein = first_protein.partition(";")[0].strip()
    return BoundRow(line_number, first, second, max_distance, protein=protein)


def _parse_link_sites(cells: dict[str, str], end: int) -> set[Site]:
    """Returns the alternative sites of `end` 1 or 2 of a link; none for a mono-link."""
    for column in _SITE_COLUMNS[end]:
        if sites := _parse_alternatives(cells, column):
            return sites
    link_sites = _parse_alternatives(cells, f"linkpos{end}")
    # A link within one peptide has no second protein, and is relative to the first peptide.
    peptide = end if cells.get("protein2") or cells.get("peppos2") else 1
    if not (peptide_starts := _parse_alternatives(cells, f"peppos{peptide}")):
        return link_sites
    # Lower-case letters and brackets denote modifications.
    letters = re.sub(r"\(.*?\)|\[.*?]|[^A-Z]", "", cells.get(f"pepseq{peptide}", ""))
    letters = residues.standardise_sequence(letters)
    return {
        Site(start + position - 1, letters[position - 1 : position])
        for start, _ in peptide_starts
        for position, _ in link_sites
    }


def _parse_alternatives(cells: dict[str, str], column: str) -> set[Site]:
    """Parses positions that are separated by `;`. Exports write 0, -1 or NA for none."""
    parts = [part.strip() for part in cells.get(column, "").split(";")[:100]]
    present = [part for part in parts if part.lower() not in ("", "-", "na", "n/a", "nan")]
    return {site for part in present if (site := _parse_site(part, column)).number > 0}
