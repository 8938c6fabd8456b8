"""The protein chains of a structure file, and their correspondence to a sequence."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from rdvp.core import residues
from rdvp.core.records import CA, Backbone, fill_chain_breaks

MIN_IDENTITY: Final = 0.8
"""The sequence identity from which a chain counts as a structure of a sequence."""
MAX_BONDED_CA_DISTANCE: Final = 4.5
"""In Å. Consecutive residues that are further apart have a chain break between them."""

_BREAK_MARKER: Final = "?"
_JOINED_CHAIN_WEIGHT: Final = 0.9
"""A joined chain is preferred to its parts only if it matches clearly more residues."""

type IndexPairs = tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]


@dataclasses.dataclass(frozen=True)
class Chain:
    """The resolved residues of one protein chain."""

    chain_id: str
    segment_id: str
    backbone: Backbone
    numbers: Int[np.ndarray, " residues"]
    """The author's residue numbers."""
    b_factors: Float[np.ndarray, "residues 5"]
    """Of the BACKBONE_ATOMS. NaN for a missing atom."""
    is_joined: bool = False
    """True if this concatenates other chains of the file, which may be fragments of one."""

    @property
    def name(self) -> str:
        """The chain ID, or else the segment ID."""
        return self.chain_id or self.segment_id

    @property
    def description(self) -> str:
        """The name and the residue range, for a log."""
        return f"chain {self.name or 'without ID'}, residues {self.numbers[0]}-{self.numbers[-1]}"

    @property
    def break_mask(self) -> Bool[np.ndarray, " residues-1"]:
        """True for each residue that is not bonded to the next."""
        distances = np.linalg.norm(np.diff(self.backbone.coords[:, CA], axis=0), axis=-1)
        return distances > MAX_BONDED_CA_DISTANCE

    def fill_breaks(self, max_gap_length: int = 10) -> Backbone:
        """Returns the backbone with up to `max_gap_length` unknown residues in each break."""
        steps = np.where(self.break_mask, np.maximum(np.diff(self.numbers), 2), 1)
        return fill_chain_breaks(self.backbone, np.r_[0, np.cumsum(steps)], max_gap_length)[0]


class ChainMatch(NamedTuple):
    """A correspondence between the residues of a sequence and those of a chain."""

    sequence: str
    chain: Chain
    sequence_indices: Int[np.ndarray, " pairs"]
    chain_indices: Int[np.ndarray, " pairs"]

    def count_residues(self) -> tuple[int, int]:
        """Returns the counts of identical pairs, and of pairs in which neither residue is X."""
        expected = residues.encode_sequence(self.sequence)[self.sequence_indices]
        actual = residues.encode_sequence(self.chain.backbone.sequence)[self.chain_indices]
        known_mask = (expected != residues.GAP) & (actual != residues.GAP)
        return int((known_mask & (expected == actual)).sum()), int(known_mask.sum())

    def build_backbone(self, append_unmatched: bool = False) -> Backbone:
        """Returns the chain's coordinates at the positions of the sequence.

        `append_unmatched` appends the chain's other residues, so that a partial model is
        scored against the whole chain.
        """
        source = self.chain.backbone
        coords = np.full((len(self.sequence), 5, 3), np.nan, np.float32)
        coords[self.sequence_indices] = source.coords[self.chain_indices]
        if not append_unmatched:
            return Backbone(self.sequence, coords)
        unmatched = np.setdiff1d(np.arange(len(source.sequence)), self.chain_indices)
        suffix = "".join(source.sequence[index] for index in unmatched)
        return Backbone(self.sequence + suffix, np.r_[coords, source.coords[unmatched]])


def match_by_sequence(sequence: str, chains: Sequence[Chain]) -> ChainMatch | None:
    """Returns the match with the most identical residues, or None below MIN_IDENTITY.

    X, in the sequence or in a chain, pairs with any residue and is excluded from the identity.
    """
    best_match, best_score = None, 0.0
    for chain in chains:
        pairs = _pair_by_number(sequence, chain) or _pair_by_alignment(sequence, chain)
        match = ChainMatch(sequence, chain, *pairs)
        identical_count, known_count = match.count_residues()
        known_lengths = (len(s) - s.count("X") for s in (sequence, chain.backbone.sequence))
        min_known_count = max(3, min(min(known_lengths) / 2, 30))
        if known_count < min_known_count or identical_count < MIN_IDENTITY * known_count:
            continue
        score = identical_count * (_JOINED_CHAIN_WEIGHT if chain.is_joined else 1)
        if score > best_score:
            best_match, best_score = match, score
    return best_match


def is_clearly_better(joined_match: ChainMatch, match: ChainMatch) -> bool:
    """Returns whether a joined chain's match is preferable to that of one of its parts."""
    return _JOINED_CHAIN_WEIGHT * joined_match.count_residues()[0] > match.count_residues()[0]


def match_by_position(sequence: str, chains: Sequence[Chain]) -> ChainMatch | None:
    """Pairs residues in order with the first chain that has the length of `sequence`.

    A chain's length is the span of its numbering, or its residue count. Returns None if no
    chain has that length.
    """
    for chain in chains:
        chain_indices = np.arange(len(chain.numbers))
        for indices in (chain.numbers - chain.numbers[0], chain_indices):
            if indices[-1] == len(sequence) - 1 and (np.diff(indices) > 0).all():
                return ChainMatch(sequence, chain, indices, chain_indices)
    return None


def _pair_by_number(sequence: str, chain: Chain) -> IndexPairs | None:
    """Returns the pairs if each residue number is a position of `sequence` with that letter."""
    indices = chain.numbers - 1
    if indices[0] < 0 or indices[-1] >= len(sequence) or not (np.diff(indices) > 0).all():
        return None
    expected = residues.encode_sequence(sequence)[indices]
    actual = residues.encode_sequence(chain.backbone.sequence)
    agrees = (expected == actual) | (expected == residues.GAP) | (actual == residues.GAP)
    return (indices, np.arange(len(indices))) if agrees.all() else None


def _pair_by_alignment(sequence: str, chain: Chain) -> IndexPairs:
    # A neutral marker at each break makes the alignment place its gap there.
    letters = chain.backbone.sequence
    marked_letters = letters[0] + "".join(
        _BREAK_MARKER + letter if is_break else letter
        for is_break, letter in zip(chain.break_mask, letters[1:], strict=True)
    )
    sequence_indices, marked_indices = _create_aligner().align(sequence, marked_letters)[0].indices
    residue_mask = np.array(list(marked_letters)) != _BREAK_MARKER
    pair_mask = (sequence_indices >= 0) & (marked_indices >= 0) & residue_mask[marked_indices]
    chain_indices = np.cumsum(residue_mask) - 1
    return sequence_indices[pair_mask], chain_indices[marked_indices[pair_mask]]


@functools.cache
def _create_aligner() -> Any:
    """Returns a global aligner for near-identical sequences, with free end gaps."""
    from Bio import Align
    from Bio.Align import substitution_matrices

    alphabet = "ABCDEFGHIJKLMNOPQRSTUVWYZX" + _BREAK_MARKER
    scores = 4 * np.eye(len(alphabet)) - 2
    scores[-2], scores[:, -2] = 0.05, 0.05  # X pairs with a residue rather than with an end gap.
    scores[-1], scores[:, -1] = 0, 0
    aligner = Align.PairwiseAligner(mode="global")
    aligner.substitution_matrix = substitution_matrices.Array(alphabet, 2, scores)
    aligner.open_gap_score, aligner.extend_gap_score, aligner.end_gap_score = -8, -0.1, 0
    return aligner
