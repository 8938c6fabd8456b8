"""Converts estimates to energy tables, with one row per pair and one column per knot.

The minimiser and the Rosetta export both read these tables. A quadratic B-spline gives the
energy between knots. Energies are in nats, and distance tables are 0 at the last knot.
"""

from typing import Final

import numpy as np
from jaxtyping import Float

from rdvp.core.estimates import Estimate, wrap_angle
from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES, GeometryType
from rdvp.geometry.vectors import Values

Table = Float[np.ndarray, "pairs knots"]

CONTACT_WELL_WEIGHT: Final = 12
"""The weight of the Cauchy loss of a listed contact of probability 1."""
_CONTACT_WELL_WIDTH: Final = 2.0
_NON_CONTACT_WEIGHT, _NON_CONTACT_RANGE = 25, 11.0
_KNOT_SPACING: Final = 0.5
_KNOTS_BELOW_CAP: Final = round(DISTANCE_CAP / _KNOT_SPACING)
_KNOTS_BEYOND_CAP: Final = 10
_HARMONIC_CUTOFF: Final = 19.0
"""The distance beyond which the harmonic and Gaussian forms are constant, in Å."""
_REFERENCE_EXPONENT: Final = 1.6
_MIN_DISTANCE_ODDS, _MIN_ANGLE_ODDS = 1e-4, 0.1
_TAIL_WEIGHT, _TAIL_SIGMA = 0.05, 3.0
_EFFECTIVE_BINS_BEYOND_CAP: Final = 9.0
"""Divides the probability beyond the cap. Larger values give more compact models."""
_MIN_UPPER_WALL: Final = 3.0
_WALL_MARGIN: Final = 1.0
"""How far inside a distance range its penalty starts, in Å."""


def compute_knots(geometry_type: GeometryType) -> Float[np.ndarray, " knots"]:
    """Returns evenly spaced bin centres. An angle has an extra knot on each side of its range."""
    if geometry_type.is_distance:
        knot_count = _KNOTS_BELOW_CAP + _KNOTS_BEYOND_CAP
        return (np.arange(knot_count, dtype=np.float32) + 0.5) * _KNOT_SPACING
    first_edge, second_edge = geometry_type.edges[:2]
    offsets = np.arange(geometry_type.bins + 2) - 0.5
    return (first_edge + (second_edge - first_edge) * offsets).astype(np.float32)


def tabulate_estimate(potential: str, geometry_type: GeometryType, estimate: Estimate) -> Table:
    """Returns the `spline`, `harmonic` or `gaussian` potentials of a list of pairs.

    The row of an unpredicted distance is 0.
    """
    if potential != "spline":
        table = _tabulate_normal(potential, geometry_type, estimate)
    elif geometry_type.is_distance:
        table = _tabulate_distance_log_odds(geometry_type, estimate)
    else:
        table = _tabulate_angle_log_odds(geometry_type, estimate)
    if geometry_type.is_distance:
        return (table - table[:, -1:]) * estimate.is_predicted[:, None]
    return table


def tabulate_contacts(
    probability: Float[np.ndarray, " pairs"],
    min_distance: Float[np.ndarray, " pairs"],
    max_distance: Float[np.ndarray, " pairs"],
) -> Table:
    """Returns the CB-CB potentials of a contact list: flat-bottomed wells and a weak repulsion."""
    knots = compute_knots(GEOMETRY_TYPES["cb"])
    lower, upper = compute_walls(min_distance[:, None], max_distance[:, None])
    well = compute_cauchy_loss(knots, lower, upper, _CONTACT_WELL_WIDTH)
    # Without repulsion between the other pairs, the contacts would make the chain too compact.
    repulsion = np.maximum(1 - knots / _NON_CONTACT_RANGE, 0) ** 2
    attraction = CONTACT_WELL_WEIGHT * probability[:, None] * (well - well[:, -1:])
    return attraction + _NON_CONTACT_WEIGHT * (1 - probability[:, None]) * repulsion


def compute_walls(
    min_distance: np.ndarray, max_distance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ends of the penalty-free range, in Å.

    They lie inside the given range, as a soft wall exerts no force until it is crossed.
    """
    margin = np.minimum((max_distance - min_distance) / 2, _WALL_MARGIN)
    lower = min_distance + margin * (min_distance > 0)
    return lower, np.maximum(max_distance - margin, _MIN_UPPER_WALL)


def compute_cauchy_loss(distance: Values, lower: Values, upper: Values, width: Values) -> Values:
    """Returns log(1 + (v / width)²) of the violation v of a range, for NumPy or JAX arrays.

    The force peaks at v = `width` and then decays as 1 / v, so a false restraint has little effect.
    """
    namespace = distance.__array_namespace__()
    violation = namespace.maximum(distance - upper, 0) + namespace.maximum(lower - distance, 0)
    return namespace.log1p((violation / width) ** 2)


def _tabulate_normal(potential: str, geometry_type: GeometryType, estimate: Estimate) -> Table:
    """Returns ((x - mean) / sigma)² / 2 (Li & Xu 2021), or the negative normal density."""
    knots = compute_knots(geometry_type)
    if geometry_type.is_distance:
        knots = np.minimum(knots, _HARMONIC_CUTOFF)
    error = knots - estimate.mean[:, None]
    if geometry_type.is_dihedral:
        error = wrap_angle(error)
    sigma = np.maximum(estimate.sigma[:, None], 0.5 if geometry_type.is_distance else 0.15)
    harmonic = (error / sigma) ** 2 / 2
    if potential == "harmonic":
        return harmonic
    depth = (4 if geometry_type.is_distance else 0.8) / sigma
    return -depth * np.exp(-harmonic)


def _tabulate_distance_log_odds(geometry_type: GeometryType, estimate: Estimate) -> Table:
    """Returns -log(predicted density / reference density) (Zhou & Zhou 2002)."""
    knots = compute_knots(geometry_type)
    edges = np.arange(_KNOTS_BELOW_CAP + 1) * _KNOT_SPACING
    probabilities = np.maximum(estimate.compute_bin_probabilities(geometry_type, edges), 0)
    below_cap, beyond_cap = probabilities[:, :-1], probabilities[:, -1:]
    # A smoothed copy of the prediction is a heavy tail, which gives a force far from the mode.
    kernel = np.exp(-0.5 * ((knots - knots[:_KNOTS_BELOW_CAP, None]) / _TAIL_SIGMA) ** 2)
    density = below_cap @ (_TAIL_WEIGHT * kernel / kernel.sum(1, keepdims=True))
    density[:, :_KNOTS_BELOW_CAP] += below_cap
    # Around the cap, the last bin is blended into the probability beyond it.
    blend = np.clip((knots - DISTANCE_CAP) / 4 + 0.125, 0, 1)
    density[:, _KNOTS_BELOW_CAP:] += below_cap[:, -1:] * (1 - blend[_KNOTS_BELOW_CAP:])
    ramp = np.clip((knots - DISTANCE_CAP + 4) / 8, 0, 1) ** 2
    density += beyond_cap / _EFFECTIVE_BINS_BEYOND_CAP * ramp
    reference = np.minimum(knots / DISTANCE_CAP, 1) ** np.float32(_REFERENCE_EXPONENT)
    energy = -np.log(density / reference + _MIN_DISTANCE_ODDS)
    # A probability of exactly 0 below the cap is a rounded or omitted value, not a prediction.
    return energy * (below_cap.sum(1, keepdims=True) > 0)


def _tabulate_angle_log_odds(geometry_type: GeometryType, estimate: Estimate) -> Table:
    """Returns -log(predicted density / uniform density), with zero mean."""
    probabilities = estimate.compute_bin_probabilities(geometry_type, geometry_type.edges)
    energy = -np.log(probabilities * geometry_type.bins + _MIN_ANGLE_ODDS)
    energy -= energy.mean(1, keepdims=True)
    return np.pad(energy, ((0, 0), (1, 1)), "wrap" if geometry_type.is_dihedral else "edge")
