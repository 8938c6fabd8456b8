"""Aligns a query, or the profile of its alignment, to template sequences with HMMER."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

import numpy as np
from jaxtyping import Int

from rdvp.core import residues
from rdvp.core.records import Alignment

MAX_EVALUE: Final = 0.01
"""A sequence with a larger E-value, over all searched sequences, counts as unrelated."""

_MAX_PROFILE_ROWS: Final = 1000
_MAX_UNFILTERED_TARGETS: Final = 50
"""Up to this many sequences are searched without HMMER's heuristic filters."""
_MAX_EXTENSION: Final = 10
"""A local alignment is extended without gaps by up to this many residues at each end."""

type TargetIndices = Int[np.ndarray, " residues"]
"""For each query residue, the index of the aligned residue of a target, or -1."""


def encode_targets(sequences: Sequence[str]) -> Any:
    """Returns pyhmmer's digital block of `sequences`, each named by its index."""
    from pyhmmer import easel

    targets = (easel.TextSequence(name=str(i), sequence=s) for i, s in enumerate(sequences))
    return easel.TextSequenceBlock(targets).digitize(easel.Alphabet.amino())


def align_targets(alignment: Alignment, targets: Any) -> Iterator[tuple[int, TargetIndices]]:
    """Yields the index of each homologous target, with one alignment for each repeat."""
    from pyhmmer import plan7

    options: dict[str, Any] = {"E": MAX_EVALUE, "domE": MAX_EVALUE}
    if len(targets) <= _MAX_UNFILTERED_TARGETS:
        options |= {"F1": 1.0, "F2": 1.0, "F3": 1.0, "bias_filter": False}
    hits = plan7.Pipeline(targets.alphabet, **options).search_hmm(_build_hmm(alignment), targets)
    length = len(alignment.sequence)
    for hit in hits.reported:
        domains = sorted(hit.domains.reported, key=lambda domain: -domain.score)
        for indices in _merge_domains([_convert_domain(domain, length) for domain in domains]):
            _extend_ends(indices, hit.length)
            yield int(hit.name), indices


def _build_hmm(alignment: Alignment) -> Any:
    """Returns a profile HMM with one match state for each residue of the query."""
    from pyhmmer import easel, plan7

    alphabet = easel.Alphabet.amino()
    background = plan7.Background(alphabet)
    if alignment.depth == 1:
        query = easel.TextSequence(name="query", sequence=alignment.sequence).digitize(alphabet)
        return plan7.Builder(alphabet).build(query, background)[0]
    states = alignment.sample(_MAX_PROFILE_ROWS, np.random.default_rng(0)).rows[1:]
    rows = [alignment.sequence, *residues.decode_rows(states[states.min(1) < residues.GAP])]
    sequences = [easel.TextSequence(name=str(i), sequence=row) for i, row in enumerate(rows)]
    msa = easel.TextMSA(name="query", sequences=sequences)
    msa.reference = len(alignment.sequence) * "x"
    builder = plan7.Builder(alphabet, architecture="hand")
    return builder.build_msa(msa.digitize(alphabet), background)[0]


def _convert_domain(domain: Any, length: int) -> TargetIndices:
    """Converts one of HMMER's local alignments of a query of `length` residues."""
    alignment = domain.alignment
    query_mask = np.array([letter != "." for letter in alignment.hmm_sequence])
    target_mask = np.array([letter != "-" for letter in alignment.target_sequence])
    query_indices = alignment.hmm_from - 2 + np.cumsum(query_mask)
    target_indices = alignment.target_from - 2 + np.cumsum(target_mask)
    pair_mask = query_mask & target_mask
    indices = np.full(length, -1)
    indices[query_indices[pair_mask]] = target_indices[pair_mask]
    return indices


def _merge_domains(domains: list[TargetIndices]) -> list[TargetIndices]:
    """Merges local alignments, given best first, that are in the same order in both sequences.

    A long insertion splits an alignment, whereas a repeat gives alternative ones.
    """
    merged: list[TargetIndices] = []
    for domain in domains:
        for indices in merged:
            previous = np.maximum.accumulate(indices)
            following = np.minimum.accumulate(np.where(indices < 0, np.inf, indices)[::-1])[::-1]
            colinear_mask = (previous < domain) & (domain < following)
            if 2 * colinear_mask.sum() > (domain >= 0).sum():
                indices[colinear_mask] = domain[colinear_mask]
                break
        else:
            merged.append(domain)
    return merged


def _extend_ends(indices: TargetIndices, target_length: int) -> None:
    """Extends the alignment in place over the terminal residues that a local one omits."""
    first, last = np.flatnonzero(indices >= 0)[[0, -1]]
    leading_count = min(first, indices[first])
    trailing_count = min(len(indices) - 1 - last, target_length - 1 - indices[last])
    # If both sequences continue for longer, the alignment has ended at a domain boundary.
    if leading_count <= _MAX_EXTENSION:
        indices[first - leading_count : first] = indices[first] + np.arange(-leading_count, 0)
    if trailing_count <= _MAX_EXTENSION:
        offsets = np.arange(1, trailing_count + 1)
        indices[last + offsets] = indices[last] + offsets
