"""Restraints derived from a known structure, to test folding independently of prediction."""

import numpy as np

from rdvp.core.distances import Distances
from rdvp.core.estimates import Censored, Estimate
from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES
from rdvp.core.records import Backbone
from rdvp.geometry import measures

_LOG_DISTANCE_SIGMA, _ANGLE_SIGMA = 0.04, 0.2


def derive_distances(native: Backbone) -> Distances:
    """Returns its distances to 4% and angles to 0.2 radians. Missing atoms give no restraint."""
    estimates: dict[str, Estimate] = {}
    for name, geometry_type in GEOMETRY_TYPES.items():
        value = measures.compute_pair_map(native, name).astype(np.float32)
        valid_mask, value = np.isfinite(value), np.nan_to_num(value)
        if geometry_type.is_distance:
            near = valid_mask * np.where(value < DISTANCE_CAP, 0.999, 0.001).astype(np.float32)
            log_mean = np.log(np.clip(value, 1e-3, DISTANCE_CAP))
            log_sigma = np.full_like(value, _LOG_DISTANCE_SIGMA)
            estimate = Censored.from_log_normal(near, log_mean, log_sigma)
            estimates[name] = estimate.mark_unpredicted(~valid_mask)
        else:
            estimates[name] = Estimate(value, np.full_like(value, _ANGLE_SIGMA))
    return Distances.from_estimates(native.sequence, estimates)
