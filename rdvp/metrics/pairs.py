"""Li & Xu's contact and distance metrics. Pairs with an unresolved residue are excluded."""

from typing import Final

import numpy as np
from jaxtyping import Bool

from rdvp.core.estimates import PairMap
from rdvp.core.pair_geometry import CONTACT_DISTANCE, compute_sequence_separation

SEPARATION_RANGES: Final = {
    "short": (6, 11),
    "medium": (12, 23),
    "long": (24, np.inf),
    "extra_long": (48, np.inf),
}
"""The minimum and maximum sequence separation of each range."""
_LENGTH_DIVISORS: Final = {"L": 1, "L/2": 2, "L/5": 5}
_MAX_SCORED_DISTANCE: Final = 15.0
"""In Å."""

Scores = dict[str, float | None]
"""None stands for a ratio whose denominator is 0."""


def compute_contact_scores(ranking: PairMap, native: PairMap) -> dict[str, dict[str, Scores]]:
    """Returns the precision, recall and F1 of the top L, L/2 and L/5 pairs of each range.

    `native` holds CB-CB distances in Å, and L is its number of resolved residues. A pair whose
    `ranking` is NaN was not predicted, so a list with too few pairs loses precision.
    """
    length = int(np.isfinite(native).any(0).sum())
    scores: dict[str, dict[str, Scores]] = {}
    for range_name in SEPARATION_RANGES:
        pair_mask = _select_pairs(native, range_name)
        is_contact = native[pair_mask] < CONTACT_DISTANCE
        pair_scores = ranking[pair_mask]
        order = np.argsort(-pair_scores, kind="stable")
        is_correct = (is_contact & ~np.isnan(pair_scores))[order]
        scores[range_name] = {}
        for top_name, divisor in _LENGTH_DIVISORS.items():
            count = min(max(length // divisor, 1), len(is_contact))
            scores[range_name][top_name] = _compute_retrieval_scores(
                is_correct[:count].sum(), count, is_contact.sum()
            )
    return scores


def compute_distance_scores(predicted: PairMap, native: PairMap) -> Scores:
    """Scores the long-range pairs whose predicted distance is below 15 Å.

    `absolute_error` is the mean of |predicted - native| in Å, and `relative_error` the mean of
    that over (predicted + native) / 2. `pdt` and `pha` are the mean fractions of errors below
    1, 2, 4 and 8 Å, and below 0.5, 1, 2 and 4 Å.
    """
    pair_mask = _select_pairs(native, "long")
    native_count = (native[pair_mask] < _MAX_SCORED_DISTANCE).sum()
    pair_mask &= predicted < _MAX_SCORED_DISTANCE
    predicted, native = predicted[pair_mask], native[pair_mask]
    errors = np.abs(predicted - native)
    count = len(errors)

    def compute_fraction_within(*thresholds: float) -> float | None:
        total = sum((errors < threshold).sum() for threshold in thresholds)
        return _divide(total, len(thresholds) * count)

    return {
        "absolute_error": _divide(errors.sum(), count),
        "relative_error": _divide((2 * errors / (predicted + native)).sum(), count),
        **_compute_retrieval_scores((native < _MAX_SCORED_DISTANCE).sum(), count, native_count),
        "pdt": compute_fraction_within(1, 2, 4, 8),
        "pha": compute_fraction_within(0.5, 1, 2, 4),
    }


def _select_pairs(native: PairMap, range_name: str) -> Bool[np.ndarray, "residues residues"]:
    """Returns the mask of the resolved pairs i < j in a separation range."""
    separation = compute_sequence_separation(len(native))
    min_separation, max_separation = SEPARATION_RANGES[range_name]
    range_mask = (separation >= min_separation) & (separation <= max_separation)
    return np.triu(range_mask & np.isfinite(native))


def _compute_retrieval_scores(correct_count: int, predicted_count: int, true_count: int) -> Scores:
    return {
        "precision": _divide(correct_count, predicted_count),
        "recall": _divide(correct_count, true_count),
        "f1": _divide(2 * correct_count, predicted_count + true_count),
    }


def _divide(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
