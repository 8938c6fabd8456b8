"""Writes Rosetta constraint files: one inline spline for each pair of each potential."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from rdvp.core.pair_geometry import PairPotential
from rdvp.core.records import BACKBONE_ATOMS, BETA

_CONSTRAINT_TYPES: Final = {2: "AtomPair", 3: "Angle", 4: "Dihedral"}
"""By the number of atoms."""
_MIN_WELL_DEPTH, _MIN_ENERGY_RANGE = 0.2, 1.0


def format_constraints(
    potentials: Sequence[PairPotential], sequence: str, first_residue_number: int = 1
) -> str:
    """Returns the file's text, in Å and radians, without flat rows and angles at a glycine's CB.

    Rosetta's splines are 0 outside their range, which matches the end of a distance table. With
    a `first_residue_number` other than 1, residues have PDB numbers (`94A`), not pose numbers.
    """
    chain_suffix = "" if first_residue_number == 1 else "A"

    def format_atom(atom: int, index: int) -> str:
        name = ("CA" if sequence[index] == "G" else "CB") if atom == BETA else BACKBONE_ATOMS[atom]
        return f"{name} {index + first_residue_number}{chain_suffix}"

    lines = []
    for potential in potentials:
        geometry_type, x_axis = potential.geometry_type, _format_axis(potential.knots)
        spacing = potential.knots[1] - potential.knots[0]
        for i, j, row in zip(potential.i, potential.j, potential.table, strict=True):
            if row.min() > -_MIN_WELL_DEPTH and row.max() - row.min() < _MIN_ENERGY_RANGE:
                continue
            if not geometry_type.is_distance and "G" in (sequence[i], sequence[j]):
                continue
            atoms = [format_atom(atom, i) for atom in geometry_type.first]
            atoms += [format_atom(atom, j) for atom in geometry_type.second]
            lines.append(
                f"{_CONSTRAINT_TYPES[len(atoms)]} {' '.join(atoms)} SPLINE {geometry_type.name} "
                f"NONE 0 1 {spacing:.4f} x_axis {x_axis} y_axis {_format_axis(row)}\n"
            )
    return "".join(lines)


def _format_axis(values: np.ndarray) -> str:
    return " ".join(f"{value:.3f}" for value in values.tolist())
