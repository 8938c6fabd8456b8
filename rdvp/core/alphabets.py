"""The alphabets of secondary structure, and the mappings from finer to coarser ones."""

from collections.abc import Iterable
from typing import Final

import numpy as np
from jaxtyping import Float, Int

from rdvp.core.errors import InputError

STR2: Final = "ABCEGHMPQSTYZ"
"""DSSP's states, with strand residues split by their bridge partners."""
DSSP8: Final = "BCEGHIST"
"""DSSP's eight states."""
STATE3: Final = "CHE"
"""Coil, helix and strand, in the order of PSIPRED's columns."""
UNKNOWN: Final = "?"
"""The label of a residue without coordinates. It also marks a chain break."""
STRAND: Final = "AEMPQYZ"
"""The letters into which STR2 splits DSSP's E."""

_TO_DSSP8: Final = str.maketrans(STRAND, len(STRAND) * "E")
_TO_STATE3: Final = str.maketrans(STRAND + "BGIST", len(STRAND) * "E" + "EHHCC")


def to_dssp8(str2: str) -> str:
    """Converts STR2 to DSSP's states. STR2 labels the pi helix H, so the result has no I."""
    return str2.translate(_TO_DSSP8)


def to_state3(letters: str) -> str:
    """Converts STR2 or DSSP's states to three: H, G and I are helix, E and B strand."""
    return letters.translate(_TO_STATE3)


def build_membership_matrix(coarse: str, fine: str = STR2) -> Float[np.ndarray, "coarse fine"]:
    """Returns 1 where a letter of the alphabet `fine` maps to a letter of `coarse`, else 0."""
    images = {DSSP8: to_dssp8(fine), STATE3: to_state3(fine), fine: fine}
    if coarse not in images:
        raise InputError(f"the alphabet {fine} cannot be mapped to {coarse}")
    rows = [[letter == image for image in images[coarse]] for letter in coarse]
    return np.array(rows, np.float32)


def encode_string(string: str, alphabet: str = STR2) -> Int[np.ndarray, " residues"]:
    """Returns each letter's index in `alphabet`, or -1 for UNKNOWN."""
    if invalid_letters := set(string) - {*alphabet, UNKNOWN}:
        raise InputError(f"{min(invalid_letters)!r} is not one of the letters {alphabet}")
    return np.array([alphabet.find(letter) for letter in string], np.int32)


def decode_string(codes: Iterable[int], alphabet: str = STR2) -> str:
    """Inverts `encode_string`."""
    letters = alphabet + UNKNOWN
    return "".join(letters[code] for code in codes)
