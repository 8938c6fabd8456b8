"""What one folded protein contributes to a calibration, and its `.npz` file."""

import dataclasses
from pathlib import Path
from typing import Final

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from rdvp.core import files
from rdvp.core.distances import Distances
from rdvp.core.errors import InputError, format_one_line
from rdvp.core.records import Backbone
from rdvp.evaluation.pair_scoring import compute_pair_outcomes
from rdvp.folding.confidence import ConfidenceFeatures
from rdvp.folding.ranking import Ranking
from rdvp.metrics import models

LOG_ODDS_EDGES: Final = np.linspace(-7, 7, 57)
"""The bins of `Observation.contact_counts`."""
_QUANTILES: Final = (np.arange(200) + 0.5) / 200


@dataclasses.dataclass(frozen=True)
class Observation:
    """A first model's confidence features and true accuracy, and the unscaled pairs' errors."""

    group: str
    features: ConfidenceFeatures
    lddt: Float[np.ndarray, " residues"]
    """From 0 to 1. NaN where the native has no residue."""
    tm: float
    error_quantiles: Float[np.ndarray, " quantiles"]
    """In multiples of sigma. Empty if no pair is predicted under 15 Å."""
    contact_counts: Int[np.ndarray, "2 bins"]
    """By the predicted log-odds of a contact: the number of pairs, and of true contacts."""


def build_observation(
    group: str, unscaled: Distances, ranking: Ranking, native: Backbone
) -> Observation:
    """`unscaled` is the real head's prediction before scaling, and `ranking` has its decoys."""
    backbone, features = ranking.backbones[0], ranking.extract_features(0)
    assert features is not None
    outcomes = compute_pair_outcomes(unscaled, native)
    log_odds = special.logit(outcomes.contact_probabilities)
    counts = [
        np.histogram(values, LOG_ODDS_EDGES)[0]
        for values in (log_odds, log_odds[outcomes.is_contact])
    ]
    errors = outcomes.standardised_errors
    return Observation(
        group=group,
        features=features,
        lddt=models.compute_residue_lddt(backbone, native),
        tm=models.compute_model_scores(backbone, native)["tm"],
        error_quantiles=np.quantile(errors, _QUANTILES) if errors.size else errors,
        contact_counts=np.array(counts),
    )


def write_observation(path: Path, observation: Observation) -> None:
    """Atomically writes an `.npz` file."""
    with files.write_atomically(path) as temporary_path:
        np.savez(
            temporary_path,
            group=observation.group,
            residue_features=observation.features.residue,
            chain_features=observation.features.chain,
            lddt=observation.lddt,
            tm=observation.tm,
            error_quantiles=observation.error_quantiles,
            contact_counts=observation.contact_counts,
        )


def read_observation(path: Path) -> Observation:
    """Reads a file of `write_observation`."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return Observation(
                group=str(arrays["group"]),
                features=ConfidenceFeatures(arrays["residue_features"], arrays["chain_features"]),
                lddt=arrays["lddt"],
                tm=float(arrays["tm"]),
                error_quantiles=arrays["error_quantiles"],
                contact_counts=arrays["contact_counts"],
            )
    except Exception as error:  # NumPy, zipfile and zlib raise errors of many classes.
        raise InputError(f"{path}: is not an observation ({format_one_line(error)})") from None
