"""Evaluates a user's distance bounds on a model, with or without side chains."""

import dataclasses
from typing import Final, NamedTuple

import numpy as np

from rdvp.core.evidence import DistanceBound
from rdvp.core.pair_geometry import MAX_DISULFIDE_LENGTH
from rdvp.core.records import Structure

MAX_DISULFIDE_CB_DISTANCE: Final = 5.0
"""Two cysteines whose CB atoms are within this distance can be bonded, in Å."""

# Maximum distances in Å: from CA by atom name, and from CB by the remoteness letter of the name.
_CA_OFFSETS: Final = {"CA": 0.0, "N": 1.5, "C": 1.5, "HA": 1.1}
_DEFAULT_CA_OFFSET: Final = 2.4
_CB_OFFSETS: Final = {"B": 0.0, "G": 1.5, "D": 2.8, "E": 4.2, "Z": 5.1, "H": 6.3}
_HYDROGEN_OFFSET: Final = 1.1


class BoundMeasurement(NamedTuple):
    """The state of one bound in a model."""

    distance: float
    """In Å."""
    satisfied: bool
    atom: str
    """The measured atom: that of the bound, or CA or CB if the model lacks it."""


def approximate_bound(bound: DistanceBound, offset_fraction: float = 1.0) -> DistanceBound:
    """Returns the bound on CA or CB that `bound` implies.

    The range widens at both ends by twice the atom's maximum distance from CA or CB, times
    `offset_fraction`. A disulfide becomes a CB-CB bound of `MAX_DISULFIDE_CB_DISTANCE`.
    """
    if bound.atom == "SG":
        return DistanceBound(
            bound.first_index, bound.second_index, MAX_DISULFIDE_CB_DISTANCE, atom="CB"
        )
    if (remoteness := bound.atom[1:2]) in _CB_OFFSETS:
        atom = "CB"
        offset = _CB_OFFSETS[remoteness] + _HYDROGEN_OFFSET * bound.atom.startswith("H")
    else:
        atom = "CA"
        offset = _CA_OFFSETS.get(bound.atom, _DEFAULT_CA_OFFSET)
    slack = 2 * offset * offset_fraction
    return dataclasses.replace(
        bound,
        max_distance=bound.max_distance + slack,
        min_distance=max(bound.min_distance - slack, 0.0),
        atom=atom,
    )


def find_bound_atoms(structure: Structure, bound: DistanceBound) -> tuple[int, int] | None:
    """Returns the indices of the two atoms of `bound`, or None if `structure` lacks either.

    The CB of a glycine is its CA.
    """
    indices = []
    for residue in (bound.first_index, bound.second_index):
        name = "CA" if (bound.atom, structure.sequence[residue]) == ("CB", "G") else bound.atom
        candidates = np.flatnonzero(structure.residue == residue).tolist()
        indices += [index for index in candidates if structure.names[index] == name]
    return (indices[0], indices[1]) if len(indices) == 2 else None


def measure_bound(structure: Structure, bound: DistanceBound) -> BoundMeasurement:
    """Returns the distance of `bound` in `structure`, and whether it lies within the range.

    If the structure lacks the atom, `approximate_bound` is measured. If it lacks that atom
    too, the distance is NaN. A disulfide of any normal bond length satisfies an SG bound.
    """
    if (atoms := find_bound_atoms(structure, bound)) is None:
        bound = approximate_bound(bound)
        atoms = find_bound_atoms(structure, bound)
    if atoms is None:
        return BoundMeasurement(np.nan, False, bound.atom)
    distance = float(np.linalg.norm(structure.coords[atoms[0]] - structure.coords[atoms[1]]))
    is_bonded = bound.atom == "SG" and distance <= MAX_DISULFIDE_LENGTH
    is_in_range = bound.min_distance <= distance <= bound.max_distance
    return BoundMeasurement(distance, bool(is_bonded or is_in_range), bound.atom)
