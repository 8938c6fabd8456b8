"""Reads secondary-structure predictions: PSIPRED's files, and tables of probabilities."""

import itertools
import re
from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Float

from rdvp.core import alphabets, limits, residues
from rdvp.core.alphabets import DSSP8, STATE3, STR2
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.secondary import Profile
from rdvp.formats import tables

EXTENSIONS: Final = (".ss2", ".ss", ".horiz", ".tsv", ".csv")

_SAMPLE_LENGTH: Final = 4096
"""Number of leading characters from which the format is detected."""
_PSIPRED_ROW: Final = re.compile(r"\s*\d+[\s,;]+[A-Za-z][\s,;]+[CHE]([\s,;]+[\d.,]+){3}$")
_PSIPRED_COLUMNS: Final = ["position", "residue", "state3", *STATE3]
_STATE_COLUMN: Final = re.compile(r"(?:P_?|PROB_?)?[(\[]?([A-Z])[)\]]?")
_STATE_BY_NAME: Final = {"COIL": "C", "LOOP": "C", "HELIX": "H", "STRAND": "E", "SHEET": "E"}
_POSITION_COLUMNS: Final = ("position", "pos", "index", "number")
_RESIDUE_COLUMNS: Final = ("residue", "res", "aa", "seq", "sequence", "amino_acid")
_ALPHABET_BY_COLUMN: Final = {"str2": STR2, "dssp8": DSSP8, "state3": STATE3}


class Prediction(NamedTuple):
    """The content of a secondary-structure file."""

    sequence: str
    """All X if the file has no residue column."""
    string: str
    """The file's states, or else the most probable state of each residue."""
    alphabet: str
    """The alphabet of `string`."""
    profile: Profile | None
    """None if the file has no probabilities."""


def is_profile_text(text: str) -> bool:
    """Returns whether `text` starts like a file of `parse_prediction`."""
    sample = text[:_SAMPLE_LENGTH]
    if re.match(r"\s*# PSIPRED [VH]FORMAT", sample):
        return True
    if re.search("(?m)^ *>", sample):
        return False
    if tables.find_header(sample, _is_header):
        return re.search(r"\d[.,]\d", sample) is not None
    return _starts_with_psipred_row(sample)


def parse_prediction(text: str) -> Prediction:
    """Parses PSIPRED's `.ss2` or `.horiz`, or a table with a column for each state."""
    if re.search(r"(?m)^[ \t]*Pred:", text[:_SAMPLE_LENGTH]):
        return _parse_horizontal(text)
    header, rows = parse_table(text)
    alphabet, column_by_state = _find_probability_columns(header)
    if not rows:
        raise InputError("holds no row of probabilities")
    for row_number, row in enumerate(rows, 1):
        if len(row) != len(header):
            raise InputError(f"row {row_number} has {len(row)} columns, not {len(header)}")
    columns = {name.lower(): cells for name, *cells in zip(header, *rows, strict=True)}
    _check_positions(next((columns[name] for name in _POSITION_COLUMNS if name in columns), []))
    letters = next((columns[name] for name in _RESIDUE_COLUMNS if name in columns), None)
    probability_cells = [[row[index] for index in column_by_state.values()] for row in rows]
    state_indices = [alphabet.index(state) for state in column_by_state]
    probabilities = np.zeros((len(rows), len(alphabet)), np.float32)
    probabilities[:, state_indices] = _parse_probabilities(probability_cells)
    profile = Profile(_parse_sequence(letters or len(rows) * ["X"]), alphabet, probabilities)
    for name, string_alphabet in _ALPHABET_BY_COLUMN.items():
        if name in columns:
            string = _parse_states(columns[name], string_alphabet)
            return Prediction(profile.sequence, string, string_alphabet, profile)
    argmax_string = alphabets.decode_string(probabilities.argmax(1), alphabet)
    return Prediction(profile.sequence, argmax_string, alphabet, profile)


def parse_profile(text: str) -> Profile:
    """Returns the probabilities in `text`. Raises InputError if it has only states."""
    if (profile := parse_prediction(text).profile) is None:
        raise InputError("holds states but no probabilities; give PSIPRED's .ss2 file instead")
    return profile


def parse_table(text: str) -> tuple[list[str], list[list[str]]]:
    """Returns the column names, and the cells of each residue's row."""
    header = tables.find_header(text, _is_header)
    is_psipred = header is None and _starts_with_psipred_row(text)
    if is_psipred:
        text = re.sub(r"(?m)^[ \t]+", "", text)
    first_line_number = header.line_number if header else 1
    numbered_rows = tables.parse_rows(text, first_line_number, limits.MAX_PROFILE_RESIDUES)
    if not (rows := [row.cells for row in numbered_rows]):
        raise InputError("holds no row of probabilities")
    return (_PSIPRED_COLUMNS, rows) if is_psipred else (rows[0], rows[1:])


def _starts_with_psipred_row(text: str) -> bool:
    _, first_line = next(tables.iterate_lines(text), (0, ""))
    return _PSIPRED_ROW.match(first_line) is not None


def _is_header(cells: list[str]) -> bool:
    return set(map(_get_column_state, cells)) >= {*STATE3}


def _get_column_state(column_name: str) -> str:
    """Returns the state whose probability the column holds, or ""."""
    name = column_name.upper().strip('"')
    match = _STATE_COLUMN.fullmatch(_STATE_BY_NAME.get(name.removeprefix("P_"), name))
    state = match[1].replace("L", "C") if match else ""
    return state if state in STR2 + DSSP8 else ""


def _find_probability_columns(header: list[str]) -> tuple[str, dict[str, int]]:
    """Returns the alphabet, and the column index of each of its states."""
    columns = [(state, i) for i, name in enumerate(header) if (state := _get_column_state(name))]
    states = sorted(state for state, _ in columns)
    for alphabet in (STATE3, DSSP8, STR2):
        if states in (sorted(alphabet), sorted(alphabet.replace("I", ""))):
            return alphabet, dict(columns)
    raise InputError(
        "is not in PSIPRED's format, and no header row names a column for each of "
        f"the letters {STATE3}, {DSSP8} or {STR2}"
    )


def _check_positions(cells: list[str]) -> None:
    positions = [float(cell) if re.fullmatch(r"-?\d+(\.0*)?", cell) else np.nan for cell in cells]
    for index, (previous, position) in enumerate(itertools.pairwise(positions), 1):
        if position != previous + 1:
            raise InputError(
                f"row {index + 1} has position {cells[index][:12]} after {cells[index - 1][:12]}; "
                "give one whole chain in each file"
            )


def _parse_probabilities(rows: list[list[str]]) -> Float[np.ndarray, "residues states"]:
    """Normalises each row: PSIPRED's do not sum to one, and some programs write percentages."""
    values = np.zeros((len(rows), len(rows[0])))
    for index, row in enumerate(rows):
        try:
            values[index] = [float(cell.replace(",", ".").removesuffix("%")) for cell in row]
        except ValueError:
            values[index] = np.nan
    totals = values.sum(1, keepdims=True)
    max_value = 100 if (np.abs(totals - 100) < 10).mean() > 0.5 else 1
    valid_mask = ((values >= 0) & (values <= max_value) & (totals > 0)).all(1)
    if not valid_mask.all():
        index = int(valid_mask.argmin())
        raise InputError(f"row {index + 1}: {' '.join(rows[index])[:60]!r} are not probabilities")
    return values / totals


def _parse_sequence(letters: list[str]) -> str:
    for row_number, letter in enumerate(letters, 1):
        if not re.fullmatch("[A-Za-z]", letter):
            raise InputError(f"row {row_number}: {letter[:12]!r} is not an amino acid's letter")
    return residues.standardise_sequence("".join(letters).upper())


def _parse_states(cells: list[str], alphabet: str) -> str:
    string = "".join(cells).upper().replace("L", "C")
    with add_error_context("the column of states"):
        if {len(cell) for cell in cells} != {1} or alphabets.UNKNOWN in string:
            raise InputError("must hold one letter for each residue")
        alphabets.encode_string(string, alphabet)
    return string


def _parse_horizontal(text: str) -> Prediction:
    states = "".join(re.findall(r"(?m)^[^\S\n]*Pred:[^\S\n]*(\S*)", text))
    letters = "".join(re.findall(r"(?m)^[^\S\n]*AA:[^\S\n]*(\S*)", text))
    if len(states) != len(letters):
        raise InputError(f"has {len(states)} states for {len(letters)} residues")
    sequence = _parse_sequence(list(letters))
    return Prediction(sequence, _parse_states(list(states), STATE3), STATE3, None)
