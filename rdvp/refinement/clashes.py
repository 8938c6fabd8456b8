"""MolProbity's clashscore (Word et al. 1999), with hydrogens at ideal positions."""

from typing import Final

import numpy as np
from scipy import sparse, spatial

from rdvp.core.records import Structure
from rdvp.refinement import topology

# Van der Waals radii and overlaps, in Å.
_RADII: Final = {"C": 1.75, "N": 1.55, "O": 1.4, "S": 1.8, "H": 1.17}
_CARBONYL_RADIUS, _POLAR_OR_AROMATIC_H_RADIUS = 1.65, 1.0
_MIN_OVERLAP, _MIN_HYDROGEN_BOND_OVERLAP = 0.4, 0.8


def compute_clashscore(structure: Structure) -> float:
    """Returns the number of overlaps of 0.4 Å or more per 1,000 atoms.

    MolProbity first rotates hydroxyl and thiol hydrogens and flips amides to relieve overlaps.
    Here those hydrogens are excluded, and nothing is flipped.
    """
    molecule = topology.build_molecule(structure)
    element = np.array([atom.name[0] for atom in molecule.topology.atoms()])
    first, second = np.array([(a.index, b.index) for a, b in molecule.topology.bonds()]).T
    atom_count = len(element)
    indices = np.r_[first, second], np.r_[second, first]
    adjacency = sparse.csr_array((np.ones(2 * len(first)), indices), (atom_count, atom_count))
    degree = adjacency.sum(0)

    def is_bonded_to(atom_mask: np.ndarray) -> np.ndarray:
        return adjacency @ atom_mask > 0

    is_hydrogen, is_planar_carbon = element == "H", (element == "C") & (degree == 3)
    is_polar_hydrogen = is_hydrogen & is_bonded_to(element == "N")
    is_aromatic_hydrogen = is_hydrogen & is_bonded_to(is_planar_carbon)
    is_excluded = is_hydrogen & is_bonded_to(np.isin(element, ("O", "S")))
    radii = np.array([_RADII[symbol] for symbol in element])
    radii[is_planar_carbon & is_bonded_to((element == "O") & (degree == 1))] = _CARBONYL_RADIUS
    radii[is_polar_hydrogen | is_aromatic_hydrogen] = _POLAR_OR_AROMATIC_H_RADIUS

    i, j = spatial.KDTree(molecule.coords).query_pairs(3.6, output_type="ndarray").T
    within_one_bond = adjacency + sparse.eye_array(atom_count)
    within_three_bonds = (within_one_bond @ within_one_bond @ within_one_bond).tocsr()
    within_four_bonds = within_three_bonds @ within_one_bond
    is_skipped = (within_three_bonds[i, j] > 0) | is_excluded[i] | is_excluded[j]
    is_skipped |= (within_four_bonds[i, j] > 0) & (is_hydrogen[i] | is_hydrogen[j])

    is_acceptor = (element == "O") | ((element == "N") & (degree == 2))
    is_donor = is_polar_hydrogen | ((element == "O") & is_bonded_to(is_excluded))
    is_hydrogen_bond = is_donor[i] & is_acceptor[j] | is_donor[j] & is_acceptor[i]
    min_overlap = np.where(is_hydrogen_bond, _MIN_HYDROGEN_BOND_OVERLAP, _MIN_OVERLAP)
    overlap = radii[i] + radii[j] - np.linalg.norm(molecule.coords[i] - molecule.coords[j], axis=1)
    return float(1000 * ((overlap >= min_overlap) & ~is_skipped).sum() / atom_count)
