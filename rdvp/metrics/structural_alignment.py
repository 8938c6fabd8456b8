"""Aligns two CA traces without their sequences, after TM-align (Zhang & Skolnick 2005)."""

from typing import Final

import numpy as np
from jaxtyping import Float, Int

from rdvp.geometry import superposition

_MAX_SHIFT_COUNT: Final = 400
_START_COUNT: Final = 8
_MAX_ITERATIONS: Final = 10

type Trace = Float[np.ndarray, "residues 3"]
type Pairs = Int[np.ndarray, "2 pairs"]


def align_traces(moving: Trace, fixed: Trace) -> Pairs:
    """Returns ascending index pairs at a local maximum of the TM-score, normalised by `fixed`.

    It starts from the best gapless alignments, and alternates superposition with dynamic
    programming. TM-align has more starts, so it can score dissimilar folds higher.
    """
    min_overlap = max(3, min(len(moving), len(fixed)) // 2)
    first_shift, last_shift = min_overlap - len(moving), len(fixed) - min_overlap
    step = 1 + (last_shift - first_shift) // _MAX_SHIFT_COUNT
    starts = []
    for shift in range(first_shift, last_shift + 1, step):
        indices = np.arange(max(0, -shift), min(len(moving), len(fixed) - shift))
        pairs = np.stack([indices, indices + shift])
        starts.append((_superpose(moving, fixed, pairs)[0], pairs))
    starts.sort(key=lambda start: -start[0])
    results = [_refine_pairs(moving, fixed, pairs) for _, pairs in starts[:_START_COUNT]]
    return max(results, key=lambda result: result[0])[1]


def _superpose(moving: Trace, fixed: Trace, pairs: Pairs) -> tuple[float, Trace]:
    """Returns the sum of the TM-score's terms, and `moving` superposed on `fixed`."""
    paired = moving[pairs[0]], fixed[pairs[1]]
    is_first_half = np.arange(pairs.shape[1]) < pairs.shape[1] / 2
    seeds = np.array([np.ones(pairs.shape[1]), is_first_half, ~is_first_half])
    deviations = superposition.maximise_tm_score(*paired, seeds, len(fixed))
    terms = max(superposition.compute_tm_terms(deviations, len(fixed)), key=np.sum)
    rotation, translation = superposition.compute_superposition(*paired, terms**2)
    return float(terms.sum()), moving @ rotation + translation


def _refine_pairs(moving: Trace, fixed: Trace, pairs: Pairs) -> tuple[float, Pairs]:
    best_score, best_pairs = -1.0, pairs
    for _ in range(_MAX_ITERATIONS):
        score, superposed = _superpose(moving, fixed, pairs)
        if score < best_score + 1e-3:
            break
        best_score, best_pairs = score, pairs
        distances = np.linalg.norm(superposed[:, None] - fixed, axis=-1)
        pairs = _find_best_path(superposition.compute_tm_terms(distances, len(fixed)))
        if pairs.shape[1] < 3:
            break
    return best_score, best_pairs


def _find_best_path(similarity: Float[np.ndarray, "moving fixed"]) -> Pairs:
    """Needleman-Wunsch without a gap penalty, for which a row is a cumulative maximum."""
    row, column = similarity.shape
    totals = np.zeros((row + 1, column + 1))
    for index, scores in enumerate(similarity):
        diagonal_or_above = np.maximum(totals[index, :-1] + scores, totals[index, 1:])
        totals[index + 1, 1:] = np.maximum.accumulate(diagonal_or_above)
    pairs = []
    while row and column:
        if totals[row, column] == totals[row - 1, column]:
            row -= 1
        elif totals[row, column] == totals[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            pairs.append((row, column))
    return np.array(pairs[::-1]).T
