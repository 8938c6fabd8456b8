"""Writes secondary structure as PSIPRED's `.ss2` and as tables, and reads the tables back."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Final

import numpy as np

from rdvp.core.alphabets import STR2
from rdvp.core.errors import InputError
from rdvp.core.secondary import Profile, Secondary
from rdvp.formats import profiles

SS2_FILENAME: Final = "secondary.ss2"
TABLE_FILENAME: Final = "secondary.tsv"
PROFILE_FILENAME: Final = "profile.tsv"

_ACCESSIBILITY_COLUMN: Final = "accessibility"
_MISSING_VALUE: Final = "NA"


def format_ss2(secondary: Secondary, first_residue_number: int = 1) -> str:
    """Returns PSIPRED's vertical format: the three-state string and its probabilities."""
    probabilities = secondary.state3_probabilities.tolist()
    rows = zip(secondary.sequence, secondary.state3, probabilities, strict=True)
    return "# PSIPRED VFORMAT (PSIPRED V4.0)\n\n" + "".join(
        f"{number:4d} {residue} {state}  {coil:6.3f} {helix:6.3f} {strand:6.3f}\n"
        for number, (residue, state, (coil, helix, strand)) in enumerate(rows, first_residue_number)
    )


def format_files(secondary: Secondary, first_residue_number: int = 1) -> Iterator[tuple[str, str]]:
    """Yields the name and the content of each secondary-structure file of a result."""
    columns = {name: getattr(secondary, name) for name in ("str2", "dssp8", "state3")}
    columns[_ACCESSIBILITY_COLUMN] = [
        _MISSING_VALUE if np.isnan(value) else f"{value:.2f}"
        for value in secondary.accessibility.tolist()
    ]
    posterior = Profile(secondary.sequence, STR2, secondary.probabilities)
    yield SS2_FILENAME, format_ss2(secondary, first_residue_number)
    yield TABLE_FILENAME, _format_table(posterior, columns, first_residue_number)
    if secondary.profile is not None:
        yield PROFILE_FILENAME, _format_table(secondary.profile, {}, first_residue_number)


def parse_secondary(table_text: str, profile_text: str | None = None) -> Secondary:
    """Inverts `format_files`, given the contents of TABLE_FILENAME and PROFILE_FILENAME."""
    sequence, string, alphabet, posterior = profiles.parse_prediction(table_text)
    header, rows = profiles.parse_table(table_text)
    if posterior is None or not alphabet == posterior.alphabet == STR2:
        raise InputError(f"lacks the STR2 columns of a {TABLE_FILENAME}")
    try:
        cells = [row[header.index(_ACCESSIBILITY_COLUMN)] for row in rows]
        accessibility = np.array([cell.replace(_MISSING_VALUE, "nan") for cell in cells], "f4")
    except ValueError as error:
        raise InputError(f"lacks a numeric {_ACCESSIBILITY_COLUMN} column") from error
    profile = None if profile_text is None else profiles.parse_profile(profile_text)
    if profile and profile.sequence != sequence:
        raise InputError(f"has another sequence than its {PROFILE_FILENAME}")
    return Secondary(sequence, string, posterior.probabilities, accessibility, profile)


def _format_table(
    profile: Profile, text_columns: Mapping[str, Sequence[str]], first_residue_number: int
) -> str:
    header = ["position", "residue", *text_columns, *(f"p_{state}" for state in profile.alphabet)]
    row_format = "%d\t%s" + len(text_columns) * "\t%s" + len(profile.alphabet) * "\t%.4f" + "\n"
    probability_columns = profile.probabilities.T.tolist()
    rows = zip(profile.sequence, *text_columns.values(), *probability_columns, strict=True)
    lines = (row_format % (number, *row) for number, row in enumerate(rows, first_residue_number))
    return "\t".join(header) + "\n" + "".join(lines)
