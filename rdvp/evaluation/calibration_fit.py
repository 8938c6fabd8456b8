"""Fits a calibration to observations, and cross-validates it over groups of homologues."""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import optimize, special

from rdvp.core.distances import Calibration, Scaling
from rdvp.core.errors import InputError
from rdvp.data import datasets
from rdvp.evaluation.observation import LOG_ODDS_EDGES, Observation
from rdvp.evaluation.pair_scoring import PROBABILITY_EDGES
from rdvp.folding import confidence

MIN_GROUPS: Final = 10
_FOLD_COUNT: Final = 5
_NORMAL_COVERAGE: Final = {1: 0.6827, 2: 0.9545}
"""The fraction of a normal distribution within each multiple of sigma."""
_RIDGE_WEIGHT: Final = 0.005
_BIN_LOG_ODDS: Final = (LOG_ODDS_EDGES[1:] + LOG_ODDS_EDGES[:-1]) / 2


class CalibrationFit(NamedTuple):
    """The fit to all observations, and the accuracy of fits to the other groups' observations."""

    calibration: Calibration
    scaling: Scaling
    report: dict[str, Any]


def check_group_count(group_count: int) -> None:
    """Raises InputError if there are too few groups of homologues to cross-validate over."""
    if group_count < MIN_GROUPS:
        raise InputError(
            f"calibration needs {MIN_GROUPS} groups of held-out proteins or more, got {group_count}"
        )


def fit_calibration(observations: Sequence[Observation]) -> CalibrationFit:
    """Fits the confidence regressions and the scaling, with five-fold cross-validation."""
    groups = sorted({o.group for o in observations}, key=datasets.hash_to_unit_interval)
    check_group_count(len(groups))
    fits_by_group: dict[str, tuple[Calibration, Scaling]] = {}
    for fold in range(_FOLD_COUNT):
        held_out_groups = set(groups[fold::_FOLD_COUNT])
        training = [o for o in observations if o.group not in held_out_groups]
        fit = _fit_regressions(training), _fit_scaling(training)
        fits_by_group |= dict.fromkeys(held_out_groups, fit)
    calibrations, scalings = zip(*(fits_by_group[o.group] for o in observations), strict=True)
    report = _assess_regressions(calibrations, observations)
    report |= _assess_scalings(scalings, observations)
    return CalibrationFit(_fit_regressions(observations), _fit_scaling(observations), report)


def _fit_regressions(observations: Sequence[Observation]) -> Calibration:
    residue_features = np.concatenate([o.features.residue for o in observations])
    chain_features = np.array([o.features.chain for o in observations])
    return Calibration(
        residue=_fit_logistic(residue_features, np.concatenate([o.lddt for o in observations])),
        chain=_fit_logistic(chain_features, np.array([o.tm for o in observations])),
    )


def _fit_logistic(
    features: Float[np.ndarray, "samples features"], targets: Float[np.ndarray, " samples"]
) -> tuple[float, ...]:
    """Least squares through a logistic function, with a ridge penalty on all but the intercept."""
    valid_mask = np.isfinite(targets)
    features, targets = features[valid_mask], targets[valid_mask]

    def compute_residuals(weights: np.ndarray) -> np.ndarray:
        errors = special.expit(features @ weights) - targets
        return np.r_[errors / np.sqrt(len(targets)), _RIDGE_WEIGHT * weights[:-1]]

    solution = optimize.least_squares(compute_residuals, np.zeros(features.shape[1]))
    return tuple(solution.x.round(5).tolist())


def _fit_scaling(observations: Sequence[Observation]) -> Scaling:
    parameters = [_fit_sigma_factor(observations), *_fit_contact_line(observations)]
    return Scaling(*np.round(parameters, 3).tolist())


def _fit_sigma_factor(observations: Sequence[Observation]) -> float:
    """Returns the factor on sigma that brings the coverage closest to a normal distribution's."""
    errors = np.concatenate([o.error_quantiles for o in observations])
    if not errors.size:
        return 1.0

    def compute_chi_square(factor: float) -> float:
        return sum(
            float(np.mean(errors < multiple * factor) - coverage) ** 2 / (coverage * (1 - coverage))
            for multiple, coverage in _NORMAL_COVERAGE.items()
        )

    return min(np.arange(0.5, 2, 0.01).tolist(), key=compute_chi_square)


def _fit_contact_line(observations: Sequence[Observation]) -> Float[np.ndarray, " 2"]:
    """Platt scaling: returns the maximum-likelihood slope and intercept in the log-odds."""
    pair_counts, contact_counts = np.sum([o.contact_counts for o in observations], 0)

    def compute_cross_entropy(line: np.ndarray) -> float:
        log_odds = line[0] * _BIN_LOG_ODDS + line[1]
        total = pair_counts @ np.logaddexp(0, log_odds) - contact_counts @ log_odds
        return total / max(contact_counts.sum(), 1)

    return optimize.minimize(compute_cross_entropy, [1, 0], bounds=[(0.3, 3), (-3, 3)]).x


def _assess_regressions(
    calibrations: Sequence[Calibration], observations: Sequence[Observation]
) -> dict[str, Any]:
    """Each observation is predicted by its own calibration."""
    features = [o.features for o in observations]
    predictions = map(confidence.predict_accuracy, features, calibrations, strict=True)
    predicted_lddt, predicted_tm = zip(*predictions, strict=True)
    true_tm = np.array([o.tm for o in observations])
    true_lddt = np.concatenate([o.lddt for o in observations])
    return {
        "proteins": len(observations),
        "mean_tm": round(float(true_tm.mean()), 3),
        **_compare_with_truth("tm", np.array(predicted_tm), true_tm),
        **_compare_with_truth("lddt", np.concatenate(predicted_lddt) / 100, true_lddt),
    }


def _compare_with_truth(name: str, predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    valid_mask = np.isfinite(true)
    predicted, true = predicted[valid_mask], true[valid_mask]
    return {
        f"{name}_correlation": round(float(np.corrcoef(predicted, true)[0, 1]), 3),
        f"{name}_mean_error": round(float(np.abs(predicted - true).mean()), 3),
        f"{name}_bias": round(float((predicted - true).mean()), 3),
    }


def _assess_scalings(
    scalings: Sequence[Scaling], observations: Sequence[Observation]
) -> dict[str, Any]:
    """Each observation is corrected by its own scaling."""
    errors = np.concatenate(
        [o.error_quantiles / s.sigma for o, s in zip(observations, scalings, strict=True)]
    )
    report: dict[str, Any] = {
        f"within_{multiple}_sigma": round(float(np.mean(errors < multiple)), 3)
        for multiple in _NORMAL_COVERAGE
    }
    pair_counts, contact_counts = np.stack([o.contact_counts for o in observations], 1)
    probabilities = np.array([s.scale_contacts(special.expit(_BIN_LOG_ODDS)) for s in scalings])
    bin_indices = np.digitize(probabilities, PROBABILITY_EDGES) - 1
    reliability = {}
    for index, lower_edge in enumerate(PROBABILITY_EDGES[:-1]):
        bin_mask = bin_indices == index
        if pair_count := pair_counts[bin_mask].sum():
            predicted = (probabilities * pair_counts)[bin_mask].sum() / pair_count
            true = contact_counts[bin_mask].sum() / pair_count
            reliability[str(lower_edge)] = [round(float(predicted), 3), round(float(true), 3)]
    return report | {"contacts_predicted_and_true": reliability}
