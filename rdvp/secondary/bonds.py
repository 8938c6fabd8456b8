"""Backbone hydrogen bonds and beta bridges, as Kabsch & Sander (1983) define them."""

from typing import Final

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import spatial

from rdvp.core import residues
from rdvp.core.records import CA, CB, Backbone, C, N, O

_CHARGE_PRODUCT: Final = 27.888
"""The product of the partial charges, in Å kcal/mol."""
_MAX_BOND_ENERGY: Final = -0.5
"""In kcal/mol."""
_MAX_CA_DISTANCE: Final = 9.0
"""In Å, between hydrogen-bonded residues."""
_MAX_PEPTIDE_BOND_LENGTH: Final = 2.5
"""In Å. A longer C-N distance is a chain break."""

_Indices = Int[np.ndarray, " pairs"]


def _compute_bond_energies(
    coords: Float[np.ndarray, "residues 4 3"],
    is_linked: Bool[np.ndarray, " residues-1"],
    donors: _Indices,
    acceptors: _Indices,
) -> Float[np.ndarray, " pairs"]:
    """Returns q1 q2 (1/ON + 1/CH - 1/OH - 1/CN), in kcal/mol."""
    nitrogen = coords[:, N]
    carbonyl = coords[:-1, C] - coords[:-1, O]
    carbonyl /= np.linalg.norm(carbonyl, axis=1)[:, None] + 1e-9
    hydrogen = nitrogen.copy()
    hydrogen[1:][is_linked] += carbonyl[is_linked]

    def invert_distance(donor_atoms: np.ndarray, acceptor_atom: int) -> np.ndarray:
        offsets = donor_atoms[donors] - coords[acceptors, acceptor_atom]
        return 1 / np.linalg.norm(offsets, axis=1).clip(0.1)

    attraction = invert_distance(hydrogen, O) + invert_distance(nitrogen, C)
    repulsion = invert_distance(hydrogen, C) + invert_distance(nitrogen, O)
    return _CHARGE_PRODUCT * (repulsion - attraction)


class HydrogenBonds:
    """A backbone's hydrogen bonds. Each N-H keeps its two strongest acceptors, as in DSSP."""

    def __init__(self, backbone: Backbone) -> None:
        coords = backbone.coords[:, :CB].astype(np.float64)
        self.complete_mask = np.isfinite(coords.sum((1, 2)))
        coords[~self.complete_mask] = np.nan
        peptide_lengths = np.linalg.norm(coords[1:, N] - coords[:-1, C], axis=1)
        is_linked = peptide_lengths <= _MAX_PEPTIDE_BOND_LENGTH
        self._fragment_ids = np.r_[0, np.cumsum(~is_linked)]

        complete_indices = np.flatnonzero(self.complete_mask)
        tree = spatial.KDTree(coords[complete_indices, CA])
        self._pairs = complete_indices[tree.query_pairs(_MAX_CA_DISTANCE, output_type="ndarray")]
        donors, acceptors = np.r_[self._pairs, self._pairs[:, ::-1]].T
        energies = _compute_bond_energies(coords, is_linked, donors, acceptors)
        is_bond = (energies.round(3) < _MAX_BOND_ENERGY) & (donors != acceptors + 1)
        is_bond &= ~residues.is_one_of(backbone.sequence, "P")[donors]

        order = np.flatnonzero(is_bond)[np.lexsort((energies[is_bond], donors[is_bond]))]
        donors, acceptors = donors[order], acceptors[order]
        rank = np.arange(len(donors)) - np.searchsorted(donors, donors)
        self._acceptors = np.full((len(coords), 2), -1)
        self._acceptors[donors[rank < 2], rank[rank < 2]] = acceptors[rank < 2]

    def is_bonded(self, donors: _Indices, acceptors: _Indices) -> Bool[np.ndarray, " pairs"]:
        """Whether the N-H of each donor is bonded to the C=O of its acceptor."""
        return (self._acceptors[donors] == acceptors[:, None]).any(1)

    def is_contiguous(
        self, first: _Indices | int, last: _Indices | int
    ) -> Bool[np.ndarray, " pairs"]:
        """Whether the chain has no break from residue index `first` to `last`."""
        fragment_ids = self._fragment_ids
        in_range = np.greater_equal(first, 0) & np.less(last, len(fragment_ids))
        first_ids = fragment_ids.take(first, mode="clip")
        return in_range & (first_ids == fragment_ids.take(last, mode="clip"))

    def find_turns(self, span: int) -> Bool[np.ndarray, " residues"]:
        """Marks each residue i that accepts a bond from residue i + `span`."""
        indices = np.arange(len(self._fragment_ids))
        donors = np.minimum(indices + span, indices[-1])
        return self.is_contiguous(indices, indices + span) & self.is_bonded(donors, indices)

    def find_bridges(self) -> list[tuple[int, int, bool]]:
        """Returns the sorted beta bridges (i, j, is_parallel), with i < j."""
        i, j = self._pairs.T
        has_neighbours = self.is_contiguous(i - 1, i + 1) & self.is_contiguous(j - 1, j + 1)
        i, j = self._pairs[has_neighbours & (j - i >= 3)].T
        is_bonded = self.is_bonded
        is_parallel = is_bonded(i + 1, j) & is_bonded(j, i - 1)
        is_parallel |= is_bonded(j + 1, i) & is_bonded(i, j - 1)
        is_antiparallel = is_bonded(i + 1, j - 1) & is_bonded(j + 1, i - 1)
        is_antiparallel |= is_bonded(i, j) & is_bonded(j, i)
        is_bridge = is_parallel | is_antiparallel
        columns = (column[is_bridge].tolist() for column in (i, j, is_parallel))
        return sorted(zip(*columns, strict=True))
