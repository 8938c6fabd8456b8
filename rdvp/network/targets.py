"""The real head's units: how labels are normalised, and how outputs become estimates."""

from typing import Any, Final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rdvp.core.estimates import Censored, Estimate
from rdvp.core.pair_geometry import DISTANCE_CAP, GeometryType

# The centre and the scale that bring a target near zero mean and unit variance.
_LOG_DISTANCE: Final = (2.5, 0.35)
_CAPPED_DISTANCE: Final = (17.0, 4.0)


def normalise_distance(distance: Float[Array, " pairs"], censored: bool) -> Float[Array, " pairs"]:
    """Returns the regression target of a distance in Å: of its logarithm if `censored`."""
    centre, scale = _LOG_DISTANCE if censored else _CAPPED_DISTANCE
    capped = jnp.clip(distance, 1, DISTANCE_CAP)
    return ((jnp.log(capped) if censored else capped) - centre) / scale


def denormalise_distance(output: Float[Any, "..."], censored: bool) -> Float[Any, "..."]:
    """Returns the distance in Å, or its logarithm if `censored`."""
    centre, scale = _LOG_DISTANCE if censored else _CAPPED_DISTANCE
    return centre + scale * output


def build_estimate(
    geometry_type: GeometryType,
    values: Float[np.ndarray, "2 residues residues"],
    log_sigma: Float[np.ndarray, "residues residues"],
    censored: bool,
) -> Estimate:
    """Converts the real head's outputs to Å and radians."""
    sigma = np.exp(log_sigma)
    if not geometry_type.is_distance:
        angle = np.arctan2(*values)
        return Estimate(angle if geometry_type.is_dihedral else np.abs(angle), sigma)
    mean = denormalise_distance(values[0], censored)
    sigma *= (_LOG_DISTANCE if censored else _CAPPED_DISTANCE)[1]
    cap_probability = 0.5 + 0.5 * np.tanh(values[1] / 2)
    if geometry_type.is_symmetric:  # An atom is at distance 0 from itself.
        np.fill_diagonal(mean, -7 if censored else 0)
        np.fill_diagonal(sigma, 0.01)
        np.fill_diagonal(cap_probability, 1)
    if censored:
        log_mean = np.minimum(mean, np.float32(np.log(DISTANCE_CAP)))
        return Censored.from_log_normal(cap_probability, log_mean, sigma)
    return Estimate(np.clip(mean, 0, DISTANCE_CAP), sigma)
