"""Predicted distributions of one `GeometryType`, for every residue pair.

Distances are in Å and angles in radians. The distribution of an angle is conditional on a
CB-CB distance below `DISTANCE_CAP`.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Final, Self

import numpy as np
from jaxtyping import Bool, Float

from rdvp.core.pair_geometry import (
    CONTACT_DISTANCE,
    DISTANCE_CAP,
    NON_LOCAL_SEPARATION,
    GeometryType,
)

PairMap = Float[np.ndarray, "*pairs"]
"""One value for each pair: an L x L matrix, or a list of selected pairs."""

UNPREDICTED_SIGMA: Final = DISTANCE_CAP
"""Marks a distance that has no prediction. That of a capped distance is at most half of it."""


def normal_cdf(z: np.ndarray) -> np.ndarray:
    """Returns the cumulative distribution function of the standard normal distribution."""
    from scipy import special  # Imported here to keep `--help` and input errors fast.

    return special.ndtr(z)


def wrap_angle(angle: Any) -> Any:
    """Maps a NumPy or JAX array of angles into [-π, π)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A normal distribution, as in Li & Xu (2021). Distances are capped at `DISTANCE_CAP`."""

    mean: PairMap
    sigma: PairMap

    @property
    def is_predicted(self) -> Bool[np.ndarray, "*pairs"]:
        """False for the pairs that `mark_unpredicted` has marked."""
        return self.sigma < UNPREDICTED_SIGMA

    def mark_unpredicted(self, pair_mask: Bool[np.ndarray, "*pairs"]) -> Self:
        """Returns a copy in which the distances of `pair_mask` give no restraint."""
        sigma = np.where(pair_mask, np.float32(UNPREDICTED_SIGMA), self.sigma)
        return dataclasses.replace(self, sigma=sigma)

    def compute_cdf(self, limits: Float[np.ndarray, " limits"]) -> Float[np.ndarray, "... limits"]:
        """Returns the probability that the value is less than each of `limits`."""
        limits = limits.astype(np.float32)
        return normal_cdf((limits - self.mean[..., None]) / self.sigma[..., None])

    def compute_contact_probability(self) -> PairMap:
        """Returns the probability that a distance is less than `CONTACT_DISTANCE`."""
        return np.clip(self.compute_cdf(np.array([CONTACT_DISTANCE]))[..., 0], 0, 1)

    def compute_bin_probabilities(
        self, geometry_type: GeometryType, edges: Float[np.ndarray, " edges"]
    ) -> Float[np.ndarray, "... bins"]:
        """Returns the histogram over `edges`. A distance has a bin beyond the last edge."""
        if geometry_type.is_distance:
            return np.diff(self.compute_cdf(edges[1:]), prepend=0, append=1).astype(np.float32)
        periods = (-2 * np.pi, 0, 2 * np.pi) if geometry_type.is_dihedral else (0,)
        mass = np.sum([np.diff(self.compute_cdf(edges + period)) for period in periods], 0) + 1e-12
        return mass / mass.sum(-1, keepdims=True)

    def get_pair_arrays(self) -> dict[str, np.ndarray]:
        """Returns the fields whose leading axes run over the pairs, by name."""
        return {name: array for name, array in vars(self).items() if name != "edges"}

    def select_pairs(self, i: np.ndarray, j: np.ndarray) -> Self:
        """Returns the estimate of the pairs (i, j)."""
        arrays = {name: array[i, j] for name, array in self.get_pair_arrays().items()}
        return dataclasses.replace(self, **arrays)


@dataclasses.dataclass(frozen=True)
class Censored(Estimate):
    """A distance that is below the cap with probability `near`, and log-normal there.

    `mean` and `sigma` are the moments of the capped distance under this distribution.
    """

    near: PairMap
    log_mean: PairMap
    log_sigma: PairMap

    @classmethod
    def from_log_normal(cls, near: PairMap, log_mean: PairMap, log_sigma: PairMap) -> Self:
        """Derives `mean` and `sigma` from the moments of the truncated log-normal."""
        z = (np.float32(np.log(DISTANCE_CAP)) - log_mean) / log_sigma
        first_moment, second_moment = (
            near
            * np.exp(order * log_mean + (order * log_sigma) ** 2 / 2)
            * normal_cdf(z - order * log_sigma)
            / np.maximum(normal_cdf(z), 1e-20)
            + (1 - near) * DISTANCE_CAP**order
            for order in (1, 2)
        )
        sigma = np.sqrt(np.maximum(second_moment - first_moment**2, 1e-4))
        return cls(np.minimum(first_moment, DISTANCE_CAP), sigma, near, log_mean, log_sigma)

    def compute_cdf(self, limits: Float[np.ndarray, " limits"]) -> Float[np.ndarray, "... limits"]:
        """Returns the probability that the distance is less than each limit and than the cap."""
        log_limits = np.log(np.clip(np.r_[limits, DISTANCE_CAP], 1e-3, DISTANCE_CAP))
        cdf = Estimate(self.log_mean, self.log_sigma).compute_cdf(log_limits)
        return self.near[..., None] * cdf[..., :-1] / np.maximum(cdf[..., -1:], 1e-20)


@dataclasses.dataclass(frozen=True)
class Binned(Estimate):
    """A histogram. A distance has one bin beyond the last edge."""

    bins: Float[np.ndarray, "*pairs bins"]
    edges: Float[np.ndarray, " edges"]

    @classmethod
    def from_histogram(
        cls,
        geometry_type: GeometryType,
        bins: Float[np.ndarray, "*pairs bins"],
        edges: Float[np.ndarray, " edges"],
    ) -> Self:
        """Derives `mean` and `sigma`, on the circle for a dihedral. `bins` is kept as float16."""
        centres = ((edges[1:] + edges[:-1]) / 2).astype(np.float32)
        if geometry_type.is_distance:
            centres = np.r_[centres, np.float32(DISTANCE_CAP)]
        if geometry_type.is_dihedral:
            mean = np.arctan2(bins @ np.sin(centres), bins @ np.cos(centres))
            variance = (bins * wrap_angle(centres - mean[..., None]) ** 2).sum(-1)
        else:
            mean = bins @ centres
            variance = np.maximum(bins @ centres**2 - mean**2, 0)
        within_bin_variance = np.float32(np.diff(edges).min() ** 2 / 12)
        return cls(mean, np.sqrt(variance + within_bin_variance), bins.astype(np.float16), edges)

    def compute_cdf(self, limits: Float[np.ndarray, " limits"]) -> Float[np.ndarray, "... limits"]:
        """Returns the probability below each limit, with a uniform density inside each bin."""
        fractions = np.clip((limits - self.edges[:-1, None]) / np.diff(self.edges)[:, None], 0, 1)
        return self.bins[..., : len(fractions)].astype(np.float32) @ fractions.astype(np.float32)


def pool_estimates(geometry_type: GeometryType, estimates: Sequence[Estimate]) -> Estimate:
    """Returns the equally weighted mixture, whose sigma includes the members' disagreement."""
    if len(estimates) == 1:
        return estimates[0]
    binned = [estimate for estimate in estimates if isinstance(estimate, Binned)]
    if len(binned) == len(estimates):
        bins = np.array([estimate.bins for estimate in binned], np.float32).mean(0)
        return Binned.from_histogram(geometry_type, bins, binned[0].edges)
    censored = [estimate for estimate in estimates if isinstance(estimate, Censored)]
    if len(censored) == len(estimates):
        near = np.array([estimate.near for estimate in censored]) + 1e-12
        log = _match_moments(_get_log_normals(censored), near / near.sum(0), is_circular=False)
        return Censored.from_log_normal(near.mean(0), log.mean, log.sigma)
    return _match_moments(estimates, 1 / len(estimates), geometry_type.is_dihedral)


def multiply_estimates(
    geometry_type: GeometryType,
    estimates: Sequence[Estimate],
    weights: Sequence[float] | Sequence[PairMap],
) -> Estimate:
    """Returns the weighted geometric mean, in which the narrower distribution dominates."""
    exponents = np.array([np.atleast_2d(weight) for weight in weights], np.float32)
    binned = [estimate for estimate in estimates if isinstance(estimate, Binned)]
    if len(binned) == len(estimates):
        powers = (
            estimate.bins.astype(np.float32) ** exponent[..., None]
            for estimate, exponent in zip(binned, exponents, strict=True)
        )
        bins = functools.reduce(np.multiply, powers) + 1e-12
        bins /= bins.sum(-1, keepdims=True)
        return Binned.from_histogram(geometry_type, bins, binned[0].edges)
    censored = [estimate for estimate in estimates if isinstance(estimate, Censored)]
    if len(censored) == len(estimates):
        near = np.array([estimate.near for estimate in censored]).clip(1e-6, 1 - 1e-6)
        odds = ((near / (1 - near)) ** exponents).prod(0)
        log = multiply_estimates(geometry_type, _get_log_normals(censored), weights)
        return Censored.from_log_normal(odds / (1 + odds), log.mean, log.sigma)
    means = np.array([estimate.mean for estimate in estimates])
    precisions = exponents / np.array([estimate.sigma for estimate in estimates]) ** 2
    if geometry_type.is_dihedral:
        mean = np.arctan2((precisions * np.sin(means)).sum(0), (precisions * np.cos(means)).sum(0))
    else:
        mean = (precisions * means).sum(0) / precisions.sum(0)
    return Estimate(mean, precisions.sum(0) ** -0.5)


def compute_contact_confidence(contact: Float[np.ndarray, "residues residues"]) -> float:
    """Returns the mean probability of the top L non-local contacts."""
    length = len(contact)
    probabilities = contact[np.triu_indices(length, NON_LOCAL_SEPARATION)]
    return float(np.sort(probabilities)[-length:].sum() / length)


def _get_log_normals(estimates: Sequence[Censored]) -> list[Estimate]:
    return [Estimate(estimate.log_mean, estimate.log_sigma) for estimate in estimates]


def _match_moments(
    estimates: Sequence[Estimate], weights: np.ndarray | float, is_circular: bool
) -> Estimate:
    means = np.array([estimate.mean for estimate in estimates])
    variances = np.array([estimate.sigma for estimate in estimates]) ** 2
    if is_circular:
        mean = np.angle((weights * np.exp(1j * means - variances / 2)).sum(0))
        offsets = wrap_angle(means - mean)
    else:
        mean = (weights * means).sum(0)
        offsets = means - mean
    return Estimate(mean, np.sqrt((weights * (variances + offsets**2)).sum(0)))
