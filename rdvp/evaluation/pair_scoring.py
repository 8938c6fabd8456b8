"""Scores predicted distances and contacts against a native structure."""

import itertools
from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from rdvp.core.distances import Distances
from rdvp.core.pair_geometry import (
    CONTACT_DISTANCE,
    DISTANCE_CAP,
    GEOMETRY_TYPES,
    compute_sequence_separation,
)
from rdvp.core.records import Backbone
from rdvp.folding.native import derive_distances
from rdvp.geometry import measures
from rdvp.metrics import pairs

SIGMA_MULTIPLES: Final = (0.5, 1, 1.5, 2, 3)
PROBABILITY_EDGES: Final = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1.01)
"""The bins of the contact probabilities' reliability table."""
_MIN_SEPARATION: Final = 6
_MAX_PREDICTED_DISTANCE: Final = 15.0
"""In Å. Sigma is assessed on the pairs predicted to be closer, as in Li & Xu's Table 2."""


class PairOutcomes(NamedTuple):
    """The CB-CB predictions for the resolved pairs at a sequence separation of 6 or more."""

    absolute_errors: Float[np.ndarray, " pairs"]
    """In Å, against the native distance capped at DISTANCE_CAP."""
    standardised_errors: Float[np.ndarray, " near_pairs"]
    """In multiples of sigma, for the pairs predicted under 15 Å."""
    contact_probabilities: Float[np.ndarray, " pairs"]
    is_contact: Bool[np.ndarray, " pairs"]


def compute_pair_outcomes(distances: Distances, native: Backbone) -> PairOutcomes:
    """Compares each pair's prediction with its native distance."""
    native_map = measures.compute_pair_map(native)
    separation = compute_sequence_separation(len(native_map))
    pair_mask = np.triu(np.isfinite(native_map) & (separation >= _MIN_SEPARATION))
    native_distances = native_map[pair_mask]
    means, sigmas = distances.cb_mean[pair_mask], distances.cb_sigma[pair_mask]
    errors = np.abs(native_distances.clip(max=DISTANCE_CAP) - means)
    return PairOutcomes(
        absolute_errors=errors,
        standardised_errors=(errors / sigmas)[means < _MAX_PREDICTED_DISTANCE],
        contact_probabilities=distances.contact[pair_mask],
        is_contact=native_distances < CONTACT_DISTANCE,
    )


def compute_pair_scores(distances: Distances, native: Backbone) -> pairs.Scores:
    """Returns scores named like `long_L/5_precision`, `ca_absolute_error` and `within_2_sigma`."""
    scores: pairs.Scores = {}
    native_map = measures.compute_pair_map(native)
    for span, by_top in pairs.compute_contact_scores(distances.contact, native_map).items():
        for top, values in by_top.items():
            scores |= {f"{span}_{top}_{measure}": value for measure, value in values.items()}
    for name, geometry_type in GEOMETRY_TYPES.items():
        if geometry_type.is_distance:
            native_map = measures.compute_pair_map(native, name)
            values = pairs.compute_distance_scores(distances.estimates[name].mean, native_map)
            scores |= {f"{name}_{measure}": value for measure, value in values.items()}
    return scores | _summarise_outcomes(compute_pair_outcomes(distances, native))


def list_pair_score_names() -> list[str]:
    """Returns the keys of `compute_pair_scores`."""
    dipeptide = Backbone("AA", np.arange(30, dtype=np.float32).reshape(2, 5, 3) ** 2)
    return list(compute_pair_scores(derive_distances(dipeptide), dipeptide))


def _summarise_outcomes(outcomes: PairOutcomes) -> pairs.Scores:
    # Unlike the paper's errors, capped_error counts the same pairs for every network.
    scores = {"capped_error": _compute_mean(outcomes.absolute_errors)}
    for multiple in SIGMA_MULTIPLES:
        scores[f"within_{multiple}_sigma"] = _compute_mean(outcomes.standardised_errors < multiple)
    probabilities = outcomes.contact_probabilities
    for lower, upper in itertools.pairwise(PROBABILITY_EDGES):
        bin_mask = (probabilities >= lower) & (probabilities < upper)
        scores[f"contacts_from_{lower}_expected"] = float(probabilities[bin_mask].sum())
        scores[f"contacts_from_{lower}_true"] = int(outcomes.is_contact[bin_mask].sum())
        scores[f"contacts_from_{lower}"] = int(bin_mask.sum())
    return scores


def _compute_mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None
