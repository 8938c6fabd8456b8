"""The one form of restraints that folding reads, and its construction from each source."""

import dataclasses
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import ndimage

from rdvp.core.distances import ContactList, Distances, PairRestraints
from rdvp.core.estimates import Estimate
from rdvp.core.evidence import DistanceBound
from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES, ORIENTATION_NAMES, PairPotential
from rdvp.folding import potentials
from rdvp.folding.config import DEFAULT_CONFIG, FoldingConfig
from rdvp.geometry.bounds import approximate_bound

Pairs = Int[np.ndarray, "2 pairs"]
"""Residue indices, with i < j in each column."""

_CLOSENESS_LIMITS: Final = np.array([7.0, 10, 14, 20])
"""The closeness of a predicted pair is the sum of its CB-CB CDF at these distances, in Å."""
_HELIX_SEPARATION: Final = 4
_UNPREDICTED_LOCAL_CLOSENESS: Final = 3.5
_SIDE_CHAIN_EXTENSION: Final = 0.6
"""The fraction of their maximum length by which two side chains can point at each other."""


class Bounds(NamedTuple):
    """Flat-bottomed distance restraints of unlimited range, on CA or CB. It is a pytree."""

    pairs: Int[Array | np.ndarray, "2 bounds"]
    is_on_cb: Bool[Array | np.ndarray, " bounds"]
    lower: Float[Array | np.ndarray, " bounds"]
    upper: Float[Array | np.ndarray, " bounds"]
    """With `lower`, the penalty-free range, in Å."""
    weight: Float[Array | np.ndarray, " bounds"]
    """On the Cauchy loss."""


class Orientations(NamedTuple):
    """The predicted relative positions of selected pairs, which include all bonded pairs."""

    pairs: Pairs
    distance: Float[np.ndarray, " pairs"]
    near: Float[np.ndarray, " pairs"]
    omega: Estimate
    theta: tuple[Estimate, Estimate]
    phi: tuple[Estimate, Estimate]
    """For (i, j) and for (j, i)."""


@dataclasses.dataclass(frozen=True)
class RestraintSet:
    """Everything that initialisation and the energy need, independent of its source."""

    sequence: str
    ranked_pairs: Pairs
    """All pairs, in descending probability of being close."""
    cb_potential: PairPotential
    """One row for each of the first `listed_count` ranked pairs, then the shared rows."""
    cb_row: Int[np.ndarray, " pairs"]
    """The row of `cb_potential` for each ranked pair."""
    listed_count: int
    close_potentials: list[PairPotential]
    """The other geometry types at the top ranked pairs: for (i, j), then (j, i) if it differs."""
    bounds: Bounds
    expected_distances: Float[np.ndarray, "residues residues"]
    """CB-CB distances in Å, for initialisation. Infinite where unknown."""
    orientations: Orientations | None


def build_restraint_set(
    source: PairRestraints | RestraintSet,
    potential: str = "spline",
    config: FoldingConfig = DEFAULT_CONFIG,
) -> RestraintSet:
    """Converts `Distances` or a `ContactList`, with its bounds. A `RestraintSet` passes through."""
    match source:
        case RestraintSet():
            return source
        case Distances():
            return _convert_distances(source, potential, config)
        case ContactList():
            return _convert_contacts(source, config)
    raise TypeError(f"source must be Distances or a ContactList, got {type(source).__name__}")


def _convert_distances(distances: Distances, potential: str, config: FoldingConfig) -> RestraintSet:
    length, estimates = len(distances.sequence), distances.estimates
    i, j = all_pairs = np.array(np.triu_indices(length, 1))
    cb_estimate = estimates["cb"].select_pairs(i, j)
    closeness = cb_estimate.compute_cdf(_CLOSENESS_LIMITS).sum(-1)
    # Without a prediction, the pairs of a helical turn still need their hydrogen bonds.
    is_local = j - i <= _HELIX_SEPARATION
    closeness[~cb_estimate.is_predicted & is_local] = _UNPREDICTED_LOCAL_CLOSENESS
    ranked_pairs, row_pairs, cb_row, listed_count = _rank_pairs(
        all_pairs, closeness, length, config
    )

    weights = config.geometry_weights._asdict()
    # CB-CB takes the weight of absent distance types. N-O counts once in each direction.
    weights["cb"] += weights["ca"] * ("ca" not in estimates)
    weights["cb"] += 2 * weights["no"] * ("no" not in estimates)

    def build_potential(name: str, first: np.ndarray, second: np.ndarray) -> PairPotential:
        geometry_type = GEOMETRY_TYPES[name]
        estimate = estimates[name].select_pairs(first, second)
        table = weights[name] * potentials.tabulate_estimate(potential, geometry_type, estimate)
        if not geometry_type.is_distance:
            table *= distances.near[first, second, None]
        knots = potentials.compute_knots(geometry_type)
        return PairPotential(geometry_type, first, second, knots, table)

    close_pairs = ranked_pairs[:, : config.close_pairs_per_residue * length]
    close_potentials = []
    for name, geometry_type in GEOMETRY_TYPES.items():
        if name != "cb" and name in estimates:
            close_potentials.append(build_potential(name, *close_pairs))
            if not geometry_type.is_symmetric:
                close_potentials.append(build_potential(name, *close_pairs[::-1]))
    oriented_pairs = ranked_pairs[:, : config.orientation_pairs_per_residue * length]
    return RestraintSet(
        sequence=distances.sequence,
        ranked_pairs=ranked_pairs,
        cb_potential=build_potential("cb", *row_pairs),
        cb_row=cb_row,
        listed_count=listed_count,
        close_potentials=close_potentials,
        bounds=_convert_bounds(distances.bounds, config),
        expected_distances=np.where(distances.near > 0.4, distances.cb_mean, np.inf),
        orientations=_select_orientations(distances, oriented_pairs),
    )


def _convert_contacts(contacts: ContactList, config: FoldingConfig) -> RestraintSet:
    length = len(contacts.sequence)
    # Ranges that end beyond the tables become bounds, weighted by their probability.
    is_long = contacts.max_distance > DISTANCE_CAP
    contact = contacts.contact * ~is_long
    long_pairs = tuple(np.nonzero(np.triu(is_long & (contacts.contact > 0), 1)))
    lower, upper = potentials.compute_walls(
        contacts.min_distance[long_pairs], contacts.max_distance[long_pairs]
    )
    weight = potentials.CONTACT_WELL_WEIGHT * contacts.contact[long_pairs]
    long_bounds = Bounds(np.array(long_pairs), np.ones(len(weight), bool), lower, upper, weight)
    all_bounds = zip(_convert_bounds(contacts.bounds, config), long_bounds, strict=True)

    i, j = all_pairs = np.array(np.triu_indices(length, 1))
    # Hydrogen bonds and clashes also occur next to a contact, and within a helical turn.
    closeness = (ndimage.uniform_filter(contact, 3) + contact)[i, j] + (j - i <= _HELIX_SEPARATION)
    ranked_pairs, row_pairs, cb_row, listed_count = _rank_pairs(
        all_pairs, closeness, length, config
    )
    i, j = row_pairs
    table = potentials.tabulate_contacts(
        contact[i, j],
        contacts.min_distance[i, j].clip(max=DISTANCE_CAP),
        contacts.max_distance[i, j].clip(max=DISTANCE_CAP),
    )
    cb_type = GEOMETRY_TYPES["cb"]
    typical_distance = contacts.max_distance.clip(4) - 1.5
    return RestraintSet(
        sequence=contacts.sequence,
        ranked_pairs=ranked_pairs,
        cb_potential=PairPotential(cb_type, i, j, potentials.compute_knots(cb_type), table),
        cb_row=cb_row,
        listed_count=listed_count,
        close_potentials=[],
        bounds=Bounds(*(np.concatenate(arrays, -1) for arrays in all_bounds)),
        expected_distances=typical_distance / np.maximum(contacts.contact, 1e-6) ** 0.7,
        orientations=None,
    )


def _convert_bounds(bounds: Sequence[DistanceBound], config: FoldingConfig) -> Bounds:
    bounds = [approximate_bound(bound, _SIDE_CHAIN_EXTENSION) for bound in bounds]
    pairs = [[bound.first_index for bound in bounds], [bound.second_index for bound in bounds]]
    lower, upper = potentials.compute_walls(
        np.array([bound.min_distance for bound in bounds]),
        np.array([bound.max_distance for bound in bounds]),
    )
    is_on_cb = np.array([bound.atom == "CB" for bound in bounds], bool)
    weight = np.full(len(bounds), config.bound_weight)
    return Bounds(np.array(pairs, int), is_on_cb, lower, upper, weight)


def _rank_pairs(
    pairs: Pairs, closeness: Float[np.ndarray, " pairs"], length: int, config: FoldingConfig
) -> tuple[Pairs, Pairs, Int[np.ndarray, " pairs"], int]:
    """Returns the ranked pairs, the pair of each table row, each pair's row, and the listed count.

    The unlisted pairs are binned by log closeness, and each bin shares its median pair's row.
    """
    order = np.argsort(-closeness, kind="stable")
    ranked_pairs = pairs[:, order]
    listed_count = min(config.listed_pairs_per_residue * length, len(order))
    listed = np.arange(listed_count)
    if listed_count == len(order):
        return ranked_pairs, ranked_pairs, listed, listed_count
    logs = -np.log(closeness[order[listed_count:]].clip(1e-6))
    bins = (logs - logs[0]) * (config.shared_curve_count - 1) / (logs[-1] - logs[0] + 1e-6)
    _, bin_start, bin_index, bin_size = np.unique(bins.astype(int), True, True, True)
    row_pairs = ranked_pairs[:, np.r_[listed, listed_count + bin_start + bin_size // 2]]
    return ranked_pairs, row_pairs, np.r_[listed, listed_count + bin_index], listed_count


def _select_orientations(distances: Distances, pairs: Pairs) -> Orientations | None:
    if not distances.estimates.keys() >= set(ORIENTATION_NAMES):
        return None
    bonded_pairs = np.arange(len(distances.sequence) - 1) + np.c_[0:2]
    i, j = pairs = np.unique(np.c_[pairs, bonded_pairs], axis=1)
    omega, theta, phi = (distances.estimates[name] for name in ORIENTATION_NAMES)
    return Orientations(
        pairs=pairs,
        distance=distances.cb_mean[i, j],
        near=distances.near[i, j],
        omega=omega.select_pairs(i, j),
        theta=(theta.select_pairs(i, j), theta.select_pairs(j, i)),
        phi=(phi.select_pairs(i, j), phi.select_pairs(j, i)),
    )
