"""Finds stereochemistry violations in a full-atom structure."""

from typing import Final

import numpy as np

from rdvp.core.records import C, N, Structure
from rdvp.geometry import measures

_ALPHA_CENTRE: Final = ("CA", "N", "C", "CB")
_BETA_CENTRES: Final = {"I": ("CB", "CA", "CG1", "CG2"), "T": ("CB", "CA", "OG1", "CG2")}
_PEPTIDE_LENGTH, _PEPTIDE_TOLERANCE = 1.335, 0.08
_MIN_OMEGA: Final = np.radians(150)


def list_chiral_centres(sequence: str) -> list[list[tuple[int, str]]]:
    """Returns four (residue index, atom name) keys per centre, with a dihedral near +35 degrees."""
    centres = []
    for index, letter in enumerate(sequence):
        if letter != "G":
            centres.append([(index, name) for name in _ALPHA_CENTRE])
        if letter in _BETA_CENTRES:
            centres.append([(index, name) for name in _BETA_CENTRES[letter]])
    return centres


def find_violations(structure: Structure) -> list[str]:
    """Returns a description of each inverted centre and each stretched or twisted peptide bond."""
    positions = structure.get_coords_by_atom()
    violations = [
        f"wrong chirality at {atoms[0][1]} {atoms[0][0] + 1}"
        for atoms in list_chiral_centres(structure.sequence)
        if not measures.measure_points(*(positions[key] for key in atoms)) > 0
    ]
    backbone = structure.backbone
    length = measures.measure_points(backbone.coords[:-1, C], backbone.coords[1:, N])
    is_trans = np.abs(measures.compute_torsions(backbone)[2, 1:]) > _MIN_OMEGA
    is_valid = is_trans & (np.abs(length - _PEPTIDE_LENGTH) < _PEPTIDE_TOLERANCE)
    for index in np.flatnonzero(~is_valid):
        violations.append(f"a stretched or twisted peptide after residue {index + 1}")
    return violations
