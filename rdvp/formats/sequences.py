"""Validates records as protein sequences and alignments, and writes alignments."""

import logging
import re
import string
from collections.abc import Sequence
from typing import Final

import numpy as np

from rdvp.core import limits, residues
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.records import Alignment
from rdvp.formats import residue_names
from rdvp.formats.records import GAP_CHARACTERS, Record

_INSERTION_TABLE: Final = str.maketrans("", "", string.ascii_lowercase + ".")
_GAP_TABLE: Final = str.maketrans("", "", GAP_CHARACTERS)
_INVALID_IN_QUERY: Final = re.compile(r"[^A-Za-z.~-]")
# In a homologue, a stop codon, missing data and MODELLER's chain break count as gaps.
_INVALID_IN_HOMOLOGUE: Final = re.compile(r"[^A-Za-z.~*?/-]")
_MODIFIED_RESIDUE: Final = re.compile(r"[(\[]([^()\[\]]{1,12})[)\]]")
_MAX_CHARACTERS_PER_RESIDUE: Final = 100
"""Bounds the text that is inspected before the length check. It allows for gap columns."""

_log = logging.getLogger(__name__)


def remove_insertions(letters: str) -> str:
    """Removes the lower-case letters and dots of an a3m or a2m row."""
    return letters.translate(_INSERTION_TABLE)


def remove_gaps(letters: str) -> str:
    """Removes GAP_CHARACTERS."""
    return letters.translate(_GAP_TABLE)


def clean_sequence(
    letters: str, max_length: int = limits.MAX_RESIDUES, subject: str = "sequence"
) -> str:
    """Returns one protein chain in upper case, with standard residues and X, without gaps.

    Each replacement is logged under `subject`. Raises InputError if `letters` is not a protein
    chain of at most `max_length` residues.
    """
    if len(letters) > _MAX_CHARACTERS_PER_RESIDUE * max_length:
        limits.check_length(len(letters) - sum(map(letters.count, GAP_CHARACTERS)), max_length)
    letters = _replace_modified_residues(letters.removesuffix("*"), subject)
    if ":" in letters or "/" in letters:
        raise InputError("':' or '/' joins the chains of a complex; rdvp folds single chains")
    _check_characters(letters, _INVALID_IN_QUERY)
    sequence = remove_gaps(letters).upper()
    if not sequence:
        raise InputError("holds no sequence")
    if converted := _convert_three_letter_codes(sequence):
        _log.warning("%s: read as %d three-letter residue codes", subject, len(converted))
        sequence = converted
    _check_composition(sequence)
    limits.check_length(len(sequence), max_length)
    if 2 * sequence.count("X") > len(sequence):
        raise InputError("more than half of the residues are unknown (X)")
    standard_sequence = residues.standardise_sequence(sequence)
    if standard_sequence != sequence:
        _log.warning("%s: replaced %s", subject, _describe_substitutions(sequence))
    return standard_sequence


def _replace_modified_residues(letters: str, subject: str) -> str:
    """Replaces each bracketed component code, such as `(SEP)`, by its parent's letter."""

    def replace(match: re.Match[str]) -> str:
        code = match[1]
        is_component = code.isupper() and len(code) >= 3
        if not (is_component and (parent := residue_names.get_parent_letter(code))):
            raise InputError(
                f"{match[0]!r} is a modified residue whose parent is unknown; "
                "write the letter of the unmodified residue"
            )
        _log.warning("%s: replaced the modified residue %s by %s", subject, match[0], parent)
        return parent

    return _MODIFIED_RESIDUE.sub(replace, letters)


def _check_characters(letters: str, invalid_pattern: re.Pattern[str]) -> None:
    if invalid := invalid_pattern.search(letters):
        raise InputError(f"{invalid[0]!r} at position {invalid.start() + 1} is not an amino acid")


def _convert_three_letter_codes(sequence: str) -> str | None:
    """Returns the one-letter form of `METLYSVAL...`, or None for any other sequence."""
    if len(sequence) % 3 or sequence[:3] not in residue_names.STANDARD_LETTERS:
        return None
    codes = re.findall("...", sequence)
    # A repeat of one or two codes, such as ALAALAALA, is also a plausible peptide.
    if len(set(codes)) < 3 or not set(codes) <= residue_names.STANDARD_LETTERS.keys():
        return None
    return "".join(residue_names.STANDARD_LETTERS[code] for code in codes)


def _check_composition(sequence: str) -> None:
    """Raises InputError if the letters are those of a nucleic acid, prose or SMILES."""
    length = len(sequence)
    base_count = sum(map(sequence.count, "ACGTUN"))
    if base_count >= 0.95 * length and sum(base in sequence for base in "ACGTU") >= 3:
        # Silk and other glycine-rich repeats consist of G, A, T and N, and lack cysteine.
        if sequence.count("C") >= 0.03 * length or "U" in sequence or sequence.startswith("ATG"):
            raise InputError("looks like DNA or RNA; translate it to protein first")
    # A protein has at most a few pyrrolysines, whereas 7% of English letters are O.
    if (count := sequence.count("O")) >= max(2, 0.03 * length):
        raise InputError(
            f"looks like text or SMILES, not a protein: {count} of its {length} letters are O"
        )


def _describe_substitutions(sequence: str) -> str:
    descriptions = [
        f"{letter}{position} by {residues.SUBSTITUTES[letter]}"
        for position, letter in enumerate(sequence, 1)
        if letter in residues.SUBSTITUTES
    ]
    remainder = f" and {len(descriptions) - 10} more" if len(descriptions) > 10 else ""
    return ", ".join(descriptions[:10]) + remainder


def build_alignment(
    records: list[Record],
    has_insertions: bool,
    max_length: int = limits.MAX_RESIDUES,
    subject: str = "alignment",
) -> Alignment:
    """Returns the columns in which the query, the first record, has a residue.

    Rows of equal length are read by column, unless `has_insertions` declares them a3m. Rows
    of unequal length can only be a3m. See `clean_sequence` for `max_length` and `subject`.
    """
    with add_error_context(f"record {records[0].name}"):
        query = _replace_modified_residues(records[0].letters.removesuffix("*"), subject)
        sequence = clean_sequence(query, max_length, subject)
    if len(records) == 1:
        return Alignment.from_sequence(sequence)
    rows = [query, *(record.letters for record in records[1:])]
    # The query's own insertions are retained, as columns that are gaps in every other row.
    insertion_mask = np.array([letter.islower() or letter == "." for letter in query])
    has_equal_lengths = all(len(row.removesuffix("*")) <= len(query) <= len(row) for row in rows)
    by_column = has_equal_lengths and (insertion_mask.any() or not has_insertions)
    if not by_column and not insertion_mask.all():
        rows = [remove_insertions(row) for row in rows]
    for index, record in enumerate(records[1:], 1):
        if len(rows[index]) != len(rows[0]) or _INVALID_IN_HOMOLOGUE.search(rows[index]):
            with add_error_context(f"record {record.name}"):
                _check_characters(record.letters, _INVALID_IN_HOMOLOGUE)
                # A terminal `*` is a terminator unless it fills the last column.
                rows[index] = rows[index].removesuffix("*")
                if len(rows[index]) != len(rows[0]):
                    raise InputError(
                        f"has {len(rows[index])} columns, but the query has {len(rows[0])}"
                    )
    states = residues.encode_sequence("".join(rows).upper()).reshape(len(rows), -1)
    if states.shape[1] != len(query):
        match_states = states
        states = np.full((len(rows), len(query)), residues.GAP, np.uint8)
        states[:, ~insertion_mask] = match_states
    states = states[:, [letter.isalpha() for letter in query]]
    if states.shape[1] != len(sequence):
        raise InputError("an alignment must use one-letter residue codes")
    states[0] = residues.encode_sequence(sequence)
    return Alignment(sequence, states)


def format_a3m(alignment: Alignment, title: str, names: Sequence[str] = ()) -> str:
    """Returns a3m text. `names` label the homologues; gaps and unknown residues become `-`."""
    labels = names or range(2, alignment.depth + 1)
    rows = zip(labels, residues.decode_rows(alignment.rows[1:]), strict=True)
    return f">{title}\n{alignment.sequence}\n" + "".join(f">{name}\n{row}\n" for name, row in rows)
