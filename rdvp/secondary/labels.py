"""STR2 letters from backbone coordinates: DSSP's states, with strands split by partner."""

import dataclasses
from typing import Final

import numpy as np
from jaxtyping import Bool

from rdvp.core.alphabets import UNKNOWN
from rdvp.core.records import CA, Backbone
from rdvp.secondary.bonds import HydrogenBonds

_MIN_BEND_ANGLE: Final = np.radians(70)
_HELIX_TYPES: Final = ((4, "H", ""), (3, "G", "CG"), (5, "H", "CH"))
"""In order of precedence: the turn's span, the letter, and the only letters that it replaces."""
_STRAND_LETTERS: Final = {
    (): "E",
    (False,): "Z",
    (True,): "Q",
    (False, False): "A",
    (False, True): "M",
    (True, True): "P",
}
"""A strand residue's letter, by whether each of its bridges is parallel."""


@dataclasses.dataclass
class _Ladder:
    """DSSP's term for consecutive bridges of one direction."""

    is_parallel: bool
    bridges: list[tuple[int, int]]


def str2(backbone: Backbone) -> str:
    """Returns each residue's STR2 letter, or UNKNOWN where N, CA, C or O is missing."""
    bonds = HydrogenBonds(backbone)
    letters = np.full(len(backbone.sequence), "C")
    _label_strands(letters, bonds)
    turns = {span: bonds.find_turns(span) for span in (3, 4, 5)}
    for span, letter, replaceable in _HELIX_TYPES:
        for start in np.flatnonzero(turns[span][1:] & turns[span][:-1]) + 1:
            helix = letters[start : start + span]
            if not replaceable or set(helix) <= set(replaceable):
                helix[:] = letter
    for span, turn_starts in turns.items():
        for offset in range(1, span):
            letters[np.roll(turn_starts, offset) & (letters == "C")] = "T"
    letters[_find_bends(backbone, bonds) & (letters == "C")] = "S"
    letters[~bonds.complete_mask] = UNKNOWN
    return "".join(letters)


def _find_bends(backbone: Backbone, bonds: HydrogenBonds) -> Bool[np.ndarray, " residues"]:
    ca = backbone.coords[:, CA]
    incoming = ca - np.roll(ca, 2, 0)
    outgoing = np.roll(ca, -2, 0) - ca
    norms = np.linalg.norm(incoming, axis=1) * np.linalg.norm(outgoing, axis=1)
    is_bent = (incoming * outgoing).sum(1) < np.cos(_MIN_BEND_ANGLE) * norms
    indices = np.arange(len(ca))
    return is_bent & bonds.is_contiguous(indices - 2, indices + 2)


def _label_strands(letters: np.ndarray, bonds: HydrogenBonds) -> None:
    partners: dict[int, list[tuple[bool, int]]] = {}
    strand_mask = np.zeros(len(letters), bool)
    for ladder in _merge_across_bulges(_find_ladders(bonds), bonds):
        for i, j in ladder.bridges:
            partners.setdefault(i, []).append((ladder.is_parallel, j))
            partners.setdefault(j, []).append((ladder.is_parallel, i))
        for strand in zip(*ladder.bridges, strict=True):
            strand_mask[min(strand) : max(strand) + 1] |= len(strand) > 1
    letters[list(partners)] = "B"
    for i in np.flatnonzero(strand_mask).tolist():
        bridges = partners.get(i, [])[:2]
        letters[i] = _STRAND_LETTERS[tuple(sorted(is_parallel for is_parallel, _ in bridges))]
        if letters[i] == "Z":
            pair = np.array([i, bridges[0][1]])
            letters[i] = "Y" if bonds.is_bonded(pair, pair[::-1]).all() else "Z"


def _find_ladders(bonds: HydrogenBonds) -> list[_Ladder]:
    """Returns the runs of consecutive bridges, in the order of their first residues."""
    ladders: list[_Ladder] = []
    ladder_by_next_bridge: dict[tuple[int, int, bool], _Ladder] = {}
    for i, j, is_parallel in bonds.find_bridges():
        ladder = ladder_by_next_bridge.pop((i, j, is_parallel), None)
        if ladder is None:
            ladder = _Ladder(is_parallel, [])
            ladders.append(ladder)
        ladder.bridges.append((i, j))
        ladder_by_next_bridge[i + 1, j + 1 if is_parallel else j - 1, is_parallel] = ladder
    return ladders


def _merge_across_bulges(ladders: list[_Ladder], bonds: HydrogenBonds) -> list[_Ladder]:
    """A bulge has at most one extra residue on one strand and four on the other."""
    merged: list[_Ladder] = []
    for ladder in ladders:
        next_i, next_j = ladder.bridges[0]
        for previous in merged:
            i, j = previous.bridges[-1]
            steps = next_i - i, next_j - j if ladder.is_parallel else j - next_j
            if (
                previous.is_parallel == ladder.is_parallel
                and (steps[0] > 0 and 0 <= min(steps) < 3 and max(steps) < 6)
                and bonds.is_contiguous(i, next_i)
                and bonds.is_contiguous(min(j, next_j), max(j, next_j))
            ):
                previous.bridges += ladder.bridges
                break
        else:
            merged.append(ladder)
    return merged
