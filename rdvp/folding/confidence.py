"""Predicts a model's accuracy from the predicted distributions and from the other decoys."""

from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage, special

from rdvp.core.distances import Calibration, Distances
from rdvp.core.estimates import compute_contact_confidence
from rdvp.core.pair_geometry import LDDT_RADIUS, LDDT_THRESHOLDS, NON_LOCAL_SEPARATION
from rdvp.core.records import BETA, CA, Backbone
from rdvp.geometry import measures, superposition

_GRID_STEP: Final = 0.5
_DISTANCE_GRID: Final = np.arange(0, LDDT_RADIUS + _GRID_STEP / 2, _GRID_STEP)
_MIN_NEAR_PROBABILITY: Final = 0.02
_MIN_CALIBRATED_LENGTH: Final = 20
"""Shorter peptides are absent from the calibration data, and their decoys always agree."""


class ConfidenceFeatures(NamedTuple):
    """The inputs of the two regressions of a `Calibration`, each ending in a constant 1."""

    residue: Float[np.ndarray, "residues features"]
    chain: Float[np.ndarray, " features"]


def compute_decoy_agreement(
    coords: Float[np.ndarray, "decoys residues 5 3"],
) -> Float[np.ndarray, "decoys decoys residues"]:
    """Returns each residue's term in the TM-score of each pair of decoys."""
    traces, length = coords[:, :, CA].astype(float), coords.shape[1]
    terms = np.ones((len(traces), len(traces), length), np.float32)
    for index in range(1, len(traces)):
        deviations = superposition.maximise_tm_score(
            traces[index], traces[:index], np.ones((index, length)), length, iteration_count=4
        )
        terms[index, :index] = superposition.compute_tm_terms(deviations, length)
        terms[:index, index] = terms[index, :index]
    return terms


class ConfidenceFeatureExtractor:
    """Computes the `ConfidenceFeatures` of any number of models of one prediction."""

    def __init__(self, distances: Distances) -> None:
        cb_estimate = distances.estimates["cb"]
        self._i, self._j = np.nonzero(np.triu(distances.near > _MIN_NEAR_PROBABILITY, 1))
        self._cdf = cb_estimate.select_pairs(self._i, self._j).compute_cdf(_DISTANCE_GRID)
        self._is_non_local = self._j - self._i >= NON_LOCAL_SEPARATION
        contact = cb_estimate.compute_contact_probability()
        self._contact_confidence = compute_contact_confidence(contact)

    def extract_features(
        self, model: Backbone, agreement: Float[np.ndarray, " residues"]
    ) -> ConfidenceFeatures:
        """Returns the features, given the mean `compute_decoy_agreement` with the other decoys."""
        length = len(agreement)
        preserved, included = self._compute_preserved_probability(model), self._cdf[:, -1]
        residue_index = np.r_[self._i, self._j]

        def compute_expected_lddt(pair_mask: np.ndarray | bool) -> np.ndarray:
            preserved_count, included_count = (
                np.bincount(residue_index, np.tile(probability * pair_mask, 2), length)
                for probability in (preserved, included)
            )
            return preserved_count / (included_count + 1)

        lddt = compute_expected_lddt(True)
        non_local_lddt = compute_expected_lddt(self._is_non_local)
        smoothed_lddt = ndimage.gaussian_filter1d(lddt, 3)
        means = [lddt.mean(), non_local_lddt.mean(), agreement.mean()]
        residue = np.broadcast_arrays(lddt, smoothed_lddt, non_local_lddt, agreement, *means, 1.0)
        chain = [*means, self._contact_confidence, np.log(min(length, 300) / 100), 1.0]
        return ConfidenceFeatures(np.stack(residue, 1), np.array(chain))

    def _compute_preserved_probability(self, model: Backbone) -> Float[np.ndarray, " pairs"]:
        """Returns the predicted probability that lDDT includes a pair and finds it preserved."""
        beta = measures.compute_atom_positions(model)[:, BETA]
        distance = measures.measure_points(beta[self._i], beta[self._j])
        probabilities = [
            self._interpolate_cdf(distance + limit) - self._interpolate_cdf(distance - limit)
            for limit in LDDT_THRESHOLDS
        ]
        return np.mean(probabilities, 0)

    def _interpolate_cdf(self, distance: np.ndarray) -> np.ndarray:
        position = np.clip(distance / _GRID_STEP, 0, len(_DISTANCE_GRID) - 1 - 1e-3)
        cell, fraction = np.divmod(position, 1)
        rows, columns = np.arange(len(cell)), cell.astype(int)
        lower, upper = self._cdf[rows, columns], self._cdf[rows, columns + 1]
        return lower + fraction * (upper - lower)


def predict_accuracy(
    features: ConfidenceFeatures, calibration: Calibration
) -> tuple[Float[np.ndarray, " residues"], float]:
    """Returns the predicted lDDT of each residue, from 0 to 100, and the predicted TM-score."""
    lddt = 100 * special.expit(features.residue @ calibration.residue)
    tm_score = float(special.expit(features.chain @ calibration.chain))
    return lddt, tm_score * min(1, len(lddt) / _MIN_CALIBRATED_LENGTH)
