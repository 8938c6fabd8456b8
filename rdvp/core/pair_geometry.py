"""The six distances and angles of a residue pair that are predicted and restrained."""

import dataclasses
from typing import Final

import numpy as np
from jaxtyping import Float, Int

from rdvp.core.records import BETA, CA, CB, N, O

DISTANCE_CAP: Final = 20.0
"""The maximum predicted distance, in Å. Angles are defined only where CB-CB is shorter."""
CONTACT_DISTANCE: Final = 8.0
"""The CB-CB distance below which a pair is a contact, in Å."""
MAX_DISULFIDE_LENGTH: Final = 2.5
"""Two SG atoms within this distance are bonded, in Å."""
NON_LOCAL_SEPARATION: Final = 12
"""The minimum |i - j| of a pair that depends on the fold rather than on secondary structure."""
LDDT_RADIUS: Final = 15.0
"""The inclusion radius of lDDT, in Å (Mariani et al. 2013)."""
LDDT_THRESHOLDS: Final = (0.5, 1.0, 2.0, 4.0)
"""The distance tolerances over which lDDT is averaged, in Å."""


@dataclasses.dataclass(frozen=True)
class GeometryType:
    """A distance, angle or dihedral through atoms `first` of residue i, then `second` of j."""

    name: str
    first: tuple[int, ...]
    second: tuple[int, ...]

    @property
    def is_distance(self) -> bool:
        """Whether two atoms define it."""
        return len(self.first + self.second) == 2

    @property
    def is_dihedral(self) -> bool:
        """Whether four atoms define it, so that it is periodic."""
        return len(self.first + self.second) == 4

    @property
    def is_symmetric(self) -> bool:
        """Whether the pairs (i, j) and (j, i) have the same value."""
        return self.first == self.second[::-1]

    @property
    def edges(self) -> Float[np.ndarray, " edges"]:
        """The bin edges of the discrete head, in Å or radians."""
        if self.is_distance:
            return np.r_[0, np.linspace(2, DISTANCE_CAP, 46)]
        if self.is_dihedral:
            return np.linspace(-np.pi, np.pi, 25)
        return np.linspace(0, np.pi, 13)

    @property
    def bins(self) -> int:
        """The bin count of the discrete head. A distance has a bin beyond the last edge."""
        return len(self.edges) - (not self.is_distance)


GEOMETRY_TYPES: Final = {
    geometry_type.name: geometry_type
    for geometry_type in (
        GeometryType("cb", (BETA,), (BETA,)),
        GeometryType("ca", (CA,), (CA,)),
        GeometryType("no", (N,), (O,)),
        GeometryType("omega", (CA, CB), (CB, CA)),
        GeometryType("theta", (N, CA, CB), (CB,)),
        GeometryType("phi", (CA, CB), (CB,)),
    )
}
"""By name. The angles are those of trRosetta (Yang et al. 2020)."""
ORIENTATION_NAMES: Final = ("omega", "theta", "phi")
"""The angles that together fix the relative orientation of two residues."""


@dataclasses.dataclass(frozen=True)
class PairPotential:
    """The energies of one geometry type for the pairs (i, j), at evenly spaced knots."""

    geometry_type: GeometryType
    i: Int[np.ndarray, " pairs"]
    j: Int[np.ndarray, " pairs"]
    knots: Float[np.ndarray, " knots"]
    table: Float[np.ndarray, "pairs knots"]


def compute_sequence_separation(length: int) -> Int[np.ndarray, "length length"]:
    """Returns |i - j| for every pair of `length` residues."""
    return np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
