"""The losses of the two training stages, over a sample of residue pairs."""

from typing import Final

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from rdvp.core.estimates import wrap_angle
from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES, LDDT_RADIUS, LDDT_THRESHOLDS
from rdvp.network import targets
from rdvp.network.labels import Labels
from rdvp.network.model import RealOutputs

_TYPE_WEIGHTS: Final = {"cb": 1.0, "ca": 0.5, "no": 0.5, "omega": 0.5, "theta": 0.7, "phi": 0.5}
_DISTANCE_SMOOTHING: Final = 0.01
_ANGLE_SMOOTHING: Final = 0.05
"""The squared errors at which the robust loss turns from quadratic to linear."""


def _get_labels(labels: Labels, name: str) -> tuple[Array, Array, Array]:
    """Returns a geometry type's values, each pair's weight, and whether it is within the cap."""
    value = labels.values[name]
    within_cap = (value if GEOMETRY_TYPES[name].is_distance else labels.values["cb"]) < DISTANCE_CAP
    weight = _TYPE_WEIGHTS[name] * labels.weight * jnp.isfinite(value)
    return jnp.nan_to_num(value), weight, within_cap


def compute_mean_loss(
    outputs: RealOutputs, labels: Labels, censored: bool, robust: bool
) -> Float[Array, ""]:
    """Stage one: the squared error, which is the paper's normal likelihood at a fixed sigma.

    With `robust` it is the pseudo-Huber loss, which is dominated less by the pairs that cannot be
    predicted, and so rewards small errors on the others.
    """
    total = jnp.zeros(())
    for name, (first, second) in outputs.values.items():
        value, weight, within_cap = _get_labels(labels, name)
        is_distance = GEOMETRY_TYPES[name].is_distance
        if is_distance:
            loss = (first - targets.normalise_distance(value, censored)) ** 2
        else:
            loss = (first - jnp.sin(value)) ** 2 + (second - jnp.cos(value)) ** 2
        if robust:
            loss = jnp.sqrt(loss + (_DISTANCE_SMOOTHING if is_distance else _ANGLE_SMOOTHING))
        if censored or not is_distance:
            loss *= within_cap
        if censored and is_distance:
            loss += optax.sigmoid_binary_cross_entropy(second, 1.0 * within_cap)
        total += (weight * loss).sum()
    return total


def compute_sigma_loss(outputs: RealOutputs, labels: Labels, censored: bool) -> Float[Array, ""]:
    """Stage two: the normal negative log-likelihood, e² / 2σ² + ln σ."""
    total = jnp.zeros(())
    for name, (first, second) in outputs.values.items():
        value, weight, within_cap = _get_labels(labels, name)
        is_distance = GEOMETRY_TYPES[name].is_distance
        if is_distance:
            error = first - targets.normalise_distance(value, censored)
        else:
            error = wrap_angle(jnp.arctan2(first, second) - value)
        if censored or not is_distance:
            weight *= within_cap
        log_sigma = outputs.log_sigma[name]
        total += (weight * (0.5 * error**2 * jnp.exp(-2 * log_sigma) + log_sigma)).sum()
    return total


def compute_bins_loss(
    logits: dict[str, Float[Array, "bins pairs"]], labels: Labels
) -> Float[Array, ""]:
    """The discrete head's cross-entropy. An angle counts only within the cap."""
    total = jnp.zeros(())
    for name, geometry_type in GEOMETRY_TYPES.items():
        value, weight, within_cap = _get_labels(labels, name)
        bin_index = (value >= geometry_type.edges[1 : geometry_type.bins, None]).sum(0)
        one_hot = jax.nn.one_hot(bin_index, geometry_type.bins, axis=0)
        loss = -(one_hot * jax.nn.log_softmax(logits[name], 0)).sum(0)
        total += (weight * loss * (True if geometry_type.is_distance else within_cap)).sum()
    return total


def estimate_lddt(outputs: RealOutputs, labels: Labels, censored: bool) -> Float[Array, ""]:
    """Returns the lDDT of the predicted CA-CA distances, estimated from the sample. Not a loss."""
    mean, cap_logit = outputs.values["ca"]
    predicted = targets.denormalise_distance(mean, censored)
    if censored:
        predicted = jnp.where(cap_logit > 0, jnp.exp(predicted), DISTANCE_CAP)
    value = labels.values["ca"]
    weight = labels.weight * (value < LDDT_RADIUS)
    is_preserved = jnp.abs(predicted - value) < jnp.array(LDDT_THRESHOLDS)[:, None]
    return (weight * is_preserved.mean(0)).sum() / (weight.sum() + 1e-9)
