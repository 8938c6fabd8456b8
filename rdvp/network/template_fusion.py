"""Multiplies templates into the estimates of a network that has no `templates` input."""

from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np

from rdvp.core import estimates
from rdvp.core.estimates import Binned, Censored, Estimate, PairMap
from rdvp.core.evidence import Template
from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES
from rdvp.core.records import Backbone
from rdvp.geometry import measures

# By sequence identity: the exponent of a template's distribution, and its sigma of a log distance.
_IDENTITY_KNOTS: Final = (0.18, 0.27, 0.5, 1.0)
_EXPONENTS: Final = (0.0, 0.35, 0.8, 0.9)
_LOG_SIGMAS: Final = (0.16, 0.14, 0.08, 0.04)
_ANGLE_SIGMA_FACTOR: Final = 4.0
"""The sigma of an angle in radians, as a multiple of that of a log distance."""
_MIN_PROBABILITY: Final = 0.001
"""Of lying on the other side of DISTANCE_CAP than the template's distance."""


def fuse_templates(
    predicted: Mapping[str, Estimate], sequence: str, templates: Sequence[Template]
) -> dict[str, Estimate]:
    """Returns the weighted geometric mean of `predicted` and the templates' geometry.

    Each pair is taken from the first template that covers both of its residues. A pair that none
    covers keeps its prediction.
    """
    length = len(sequence)
    values = {name: np.full((length, length), np.nan, np.float32) for name in GEOMETRY_TYPES}
    identity = np.zeros((length, length), np.float32)
    for template in reversed(templates):
        backbone = Backbone(sequence, template.coords)
        covered = np.ix_(*2 * [backbone.resolved_mask])
        identity[covered] = _compute_identity(sequence, template)
        for name, pair_map in values.items():
            pair_map[covered] = measures.compute_pair_map(backbone, name)[covered]
    exponent = np.interp(identity, _IDENTITY_KNOTS, _EXPONENTS).astype(np.float32)
    log_sigma = np.interp(identity, _IDENTITY_KNOTS, _LOG_SIGMAS).astype(np.float32)

    fused = {}
    for name, geometry_type in GEOMETRY_TYPES.items():
        if geometry_type.is_distance:
            valid_mask = values[name] > 0
            estimate: Estimate = _build_distance_estimate(values[name], log_sigma)
        else:
            valid_mask = np.isfinite(values[name]) & (values["cb"] < DISTANCE_CAP)
            estimate = Estimate(np.nan_to_num(values[name]), _ANGLE_SIGMA_FACTOR * log_sigma)
        if isinstance(own := predicted[name], Binned):
            bins = estimate.compute_bin_probabilities(geometry_type, own.edges)
            floor = _MIN_PROBABILITY / bins.shape[-1]
            estimate = Binned.from_histogram(geometry_type, bins + floor, own.edges)
        weight = exponent * valid_mask
        fused[name] = estimates.multiply_estimates(
            geometry_type, (own, estimate), (1 - weight, weight)
        )
    return fused


def _compute_identity(sequence: str, template: Template) -> float:
    """Returns the identity over the covered residues of `sequence`, which may be one window."""
    matches = [a == b for a, b in zip(sequence, template.sequence, strict=True) if b != "-"]
    return sum(matches) / max(len(matches), 1)


def _build_distance_estimate(distance: PairMap, log_sigma: PairMap) -> Censored:
    log_distance = np.log(np.nan_to_num(distance).clip(1))
    log_cap = np.float32(np.log(DISTANCE_CAP))
    near = estimates.normal_cdf((log_cap - log_distance) / log_sigma)
    near = near.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return Censored.from_log_normal(near, log_distance.clip(max=log_cap), log_sigma)
