"""Decodes the STR2 string of the highest expected accuracy among the physically valid ones."""

import functools
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from jaxtyping import Float

from rdvp.core import alphabets
from rdvp.core.alphabets import DSSP8, STATE3, STR2, STRAND
from rdvp.core.packing import pack_chains
from rdvp.secondary import automaton, crf

_MIN_RUN_LENGTHS: Final = {"H": 4, "G": 3, "E": 2}
"""In residues, by DSSP state."""
_STRAND_SUCCESSORS: Final = {"A": "AYZ", "M": "MQYZ", "P": "PQ", "Q": "MPQ", "Y": "AMZ", "Z": "AMY"}
"""The letters that may follow within a strand, besides a bulge. They cover over 99% of such pairs
in real proteins."""
_ALPHABET_WEIGHTS: Final = {STATE3: 4.0, DSSP8: 1.0, STR2: 0.25}
"""The gain for a correct residue in each alphabet."""
_MEMBERSHIP: Final = {name: alphabets.build_membership_matrix(name) for name in _ALPHABET_WEIGHTS}
GAIN_MATRIX: Final[Any] = sum(
    weight * _MEMBERSHIP[alphabet].T @ _MEMBERSHIP[alphabet]
    for alphabet, weight in _ALPHABET_WEIGHTS.items()
)
"""The gain, by the true letter and the decoded one."""
_INVALID_SCORE: Final = -1e6


def _is_valid_transition(previous: str, run_length: int, letter: str) -> bool:
    """`run_length` is the length so far of the DSSP state of `previous`."""
    if previous in STRAND and letter in STRAND:
        return "E" in (previous, letter) or letter in _STRAND_SUCCESSORS[previous]
    # A bulge lies inside a strand, and a helix is not split by a bridge.
    if "E" in (previous, letter) or previous + letter in ("HB", "GB"):
        return False
    return letter == previous or run_length >= _MIN_RUN_LENGTHS.get(alphabets.to_dssp8(previous), 1)


@functools.cache
def _build_constraint_lattice() -> automaton.Lattice:
    """Returns a lattice with one term, which scores each invalid transition."""

    def read_letter(state: tuple[str, int], letter: str) -> tuple[tuple[str, int], list[int]]:
        previous, previous_length = state
        dssp_state = alphabets.to_dssp8(letter)
        run_length = 1
        if alphabets.to_dssp8(previous) == dssp_state:
            run_length = min(previous_length + 1, _MIN_RUN_LENGTHS.get(dssp_state, 1))
        is_valid = _is_valid_transition(previous, previous_length, letter)
        return (letter, run_length), [] if is_valid else [0]

    constraints = automaton.build_automaton(STR2, ("C", 0), read_letter, term_count=1)
    return constraints.weigh(np.array([_INVALID_SCORE], np.float32))


def decode_posteriors(posteriors: Sequence[Float[np.ndarray, "residues 13"]]) -> list[str]:
    """Returns the valid string of the highest expected gain. As in DSSP, both ends are coil."""
    gains = [posterior @ GAIN_MATRIX for posterior in posteriors]
    for gain in gains:
        gain[[0, -1]] = _INVALID_SCORE * (np.array(list(STR2)) != "C")
    codes: dict[int, np.ndarray] = {}
    for packing in pack_chains(list(map(len, gains)), 64):
        decoded = crf.viterbi(_build_constraint_lattice(), packing.pack(gains), packing.mask)
        codes |= packing.unpack(np.asarray(decoded))
    return [alphabets.decode_string(codes[index]) for index in range(len(gains))]


def decode_argmax(profiles: Sequence[Float[np.ndarray, "residues 13"]]) -> list[str]:
    """Returns each residue's most probable letter, without constraints."""
    return [alphabets.decode_string(profile.argmax(1)) for profile in profiles]
