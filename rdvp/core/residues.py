"""The amino-acid alphabet.

An alignment column has 21 states: the 20 amino acids, and one state that encodes both a
gap and an unknown residue, as in CCMpred.
"""

from typing import Final

import numpy as np
from jaxtyping import Bool, Float, UInt8

AMINO_ACIDS: Final = "ACDEFGHIKLMNPQRSTVWY"
GAP: Final = len(AMINO_ACIDS)
STATE_COUNT: Final = GAP + 1

SUBSTITUTES: Final = {"U": "C", "O": "K", "B": "D", "Z": "E", "J": "L"}
"""The nearest standard residue of each non-standard letter. X stays unknown."""

# Tien et al. (2013), theoretical values, in Å² and in the order of AMINO_ACIDS.
_MAX_ACCESSIBLE_AREAS: Final = np.array(
    "129 167 193 223 240 104 224 197 236 201 224 195 159 225 274 155 172 174 285 263 nan".split(),
    np.float32,
)
_SUBSTITUTION_TABLE: Final = str.maketrans(SUBSTITUTES)
_LETTER_BY_STATE: Final = np.frombuffer(f"{AMINO_ACIDS}-".encode(), np.uint8)

_STATE_BY_ASCII_CODE = np.full(256, GAP, np.uint8)
for _letter in (*AMINO_ACIDS, *SUBSTITUTES):
    _STATE_BY_ASCII_CODE[ord(_letter)] = AMINO_ACIDS.index(SUBSTITUTES.get(_letter, _letter))


def encode_sequence(sequence: str) -> UInt8[np.ndarray, " residues"]:
    """Returns the state of each upper-case letter. Any other ASCII character becomes GAP."""
    return _STATE_BY_ASCII_CODE[np.frombuffer(sequence.encode("ascii"), np.uint8)]


def decode_rows(rows: UInt8[np.ndarray, "rows residues"]) -> list[str]:
    """Returns the letters of each row of states, with `-` for GAP."""
    return [row.tobytes().decode() for row in _LETTER_BY_STATE[rows]]


def standardise_sequence(sequence: str) -> str:
    """Replaces U, O, B, Z and J by their SUBSTITUTES."""
    return sequence.translate(_SUBSTITUTION_TABLE)


def compute_relative_accessibility(
    sequence: str, area: Float[np.ndarray, " residues"]
) -> Float[np.ndarray, " residues"]:
    """Converts solvent-accessible `area` in Å² to a fraction. NaN for an unknown residue."""
    return np.minimum(area / _MAX_ACCESSIBLE_AREAS[encode_sequence(sequence)], 1)


def is_one_of(sequence: str, letters: str) -> Bool[np.ndarray, " residues"]:
    """Returns a mask of the residues of `sequence` that are among `letters`."""
    return np.array([residue in letters for residue in sequence], bool)
