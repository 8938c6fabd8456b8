"""The accuracy of secondary-structure strings. Residues of unknown true state are excluded."""

import re
from typing import Literal

import numpy as np
from jaxtyping import Int

from rdvp.core import alphabets
from rdvp.core.alphabets import UNKNOWN


def compute_accuracy(predicted: str, true: str) -> float:
    """Returns the fraction of correct states: Q3, Q8 or Q13, according to the alphabet."""
    pairs = zip(predicted, true, strict=True)
    return float(np.mean([actual == expected for actual, expected in pairs if expected != UNKNOWN]))


def compute_segment_overlap(
    predicted: str, true: str, definition: Literal[1994, 1999] = 1999
) -> float:
    """Returns SOV: the sum of len(true) * (minov + delta) / maxov over overlapping segments.

    In the `definition` of 1999 (Zemla et al.), the sum is divided by the lengths of the true
    segments, counted once for each partner, and is at most 1. In that of 1994 (Rost et al.),
    each counts once and delta ignores the predicted segment's length, so it can exceed 1.
    """
    pairs = zip(predicted, true, strict=True)
    predicted = "".join(UNKNOWN if expected == UNKNOWN else actual for actual, expected in pairs)
    total, normaliser = 0.0, 0
    for state in set(true) - {UNKNOWN}:
        true_start, true_end = _find_segments(true, state)[..., None]
        predicted_start, predicted_end = _find_segments(predicted, state)
        true_length = true_end - true_start
        min_overlap = np.minimum(true_end, predicted_end) - np.maximum(true_start, predicted_start)
        max_overlap = np.maximum(true_end, predicted_end) - np.minimum(true_start, predicted_start)
        overlap_mask = min_overlap > 0
        delta = np.minimum(np.minimum(max_overlap - min_overlap, min_overlap), true_length // 2)
        multiplicity = np.ones(len(true_length), int)
        if definition == 1999:
            delta = np.minimum(delta, (predicted_end - predicted_start) // 2)
            multiplicity = np.maximum(overlap_mask.sum(1), 1)
        total += (true_length * (min_overlap + delta) / max_overlap)[overlap_mask].sum()
        normaliser += true_length[:, 0] @ multiplicity
    return float(total / normaliser)


def compute_string_scores(predicted: str, true: str, alphabet_size: int = 13) -> dict[str, float]:
    """Returns `sov` and `q3`, and `q8` and `q13` if the prediction's `alphabet_size` allows."""
    three_states = alphabets.to_state3(predicted), alphabets.to_state3(true)
    scores = {"sov": compute_segment_overlap(*three_states), "q3": compute_accuracy(*three_states)}
    if alphabet_size >= 13:
        scores["q13"] = compute_accuracy(predicted, true)
    if alphabet_size >= 8:
        scores["q8"] = compute_accuracy(alphabets.to_dssp8(predicted), alphabets.to_dssp8(true))
    return scores


def _find_segments(string: str, state: str) -> Int[np.ndarray, "2 segments"]:
    """Returns the start and the exclusive end of each run of `state`."""
    spans = [match.span() for match in re.finditer(f"{state}+", string)]
    return np.array(spans, int).reshape(-1, 2).T
