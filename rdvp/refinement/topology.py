"""Builds the OpenMM topology of a structure, with hydrogens at ideal positions.

`Modeller.addHydrogens` is avoided: it runs its own minimisation from unseeded random positions.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float
from openmm import app

from rdvp.core.evidence import DistanceBound
from rdvp.core.records import Structure
from rdvp.formats.models import get_residue_name
from rdvp.refinement.disulfides import find_disulfides

FORCE_FIELD: Final = Path(app.__file__).parent / "data" / "amber14" / "protein.ff14SB.xml"
"""Its residue templates give the bonds and the hydrogens."""
_HYDROGEN_DISTANCE: Final = 1.05

AtomKey = tuple[int, str]
"""A residue index and an atom name."""


class Molecule(NamedTuple):
    """All atoms of a structure, hydrogens included, with `coords` in Å."""

    topology: app.Topology
    coords: Float[np.ndarray, "atoms 3"]
    atom_index: dict[AtomKey, int]


def build_molecule(structure: Structure, bounds: Sequence[DistanceBound] = ()) -> Molecule:
    """Protonates as at pH 7, with neutral histidines, and bonds the pairs of `find_disulfides`."""
    disulfides, last = find_disulfides(structure.backbone, bounds), len(structure.sequence) - 1
    bonds = [((i, "SG"), (j, "SG")) for i, j in disulfides]
    bonds += [((i, "C"), (i + 1, "N")) for i in range(last)]
    cystines = set(itertools.chain(*disulfides))
    for i, letter in enumerate(structure.sequence):
        name = "CYX" if i in cystines else "HIE" if letter == "H" else get_residue_name(letter)
        template = {0: "N", last: "C"}.get(i, "") + name
        bonds += [((i, first), (i, second)) for first, second in _load_template_bonds()[template]]
    positions = structure.get_coords_by_atom()
    positions |= _build_hydrogens(positions, bonds)

    topology, atoms = app.Topology(), {}
    chain = topology.addChain()
    for i, keys in itertools.groupby(sorted(positions), key=lambda key: key[0]):
        residue = topology.addResidue(get_residue_name(structure.sequence[i]), chain)
        for key in keys:
            atoms[key] = topology.addAtom(key[1], app.Element.getBySymbol(key[1][0]), residue)
    for first_key, second_key in bonds:
        topology.addBond(atoms[first_key], atoms[second_key])
    coords = np.array([positions[key] for key in atoms])
    return Molecule(topology, coords, {key: atom.index for key, atom in atoms.items()})


@functools.cache
def _load_template_bonds() -> dict[str, list[tuple[str, str]]]:
    """Returns the bonds of each residue template. A hydrogen is always the second atom."""
    templates = {}
    for residue in ElementTree.parse(FORCE_FIELD).iterfind("Residues/Residue"):
        attributes = [bond.attrib for bond in residue.iterfind("Bond")]
        bonds = [(bond["atomName1"], bond["atomName2"]) for bond in attributes]
        templates[residue.attrib["name"]] = [(b, a) if a[0] == "H" else (a, b) for a, b in bonds]
    return templates


def _normalise(vector: np.ndarray) -> np.ndarray:
    return vector / (np.sqrt(vector @ vector) + 1e-9)


def _build_hydrogens(
    positions: Mapping[AtomKey, np.ndarray], bonds: Sequence[tuple[AtomKey, AtomKey]]
) -> dict[AtomKey, np.ndarray]:
    """Distributes each heavy atom's hydrogens on a cone opposite its heavy neighbours."""
    neighbours: dict[AtomKey, list[AtomKey]] = {key: [] for key in positions}
    hydrogens: dict[AtomKey, list[AtomKey]] = {}
    for first, second in bonds:
        if second in positions:
            neighbours[first].append(second)
            neighbours[second].append(first)
        else:
            hydrogens.setdefault(first, []).append(second)
    hydrogen_positions = {}
    for parent, keys in hydrogens.items():
        origin, count = positions[parent], len(keys)
        directions = [_normalise(positions[key] - origin) for key in neighbours[parent]]
        axis = -_normalise(np.sum(directions, 0))
        if len(directions) > 1:
            x_axis, cone_angle = np.cross(directions[0], directions[1]), 0.95 * (count - 1)
        else:  # Staggered relative to an atom two bonds away.
            reference = next(key for key in neighbours[neighbours[parent][0]] if key != parent)
            x_axis, cone_angle = origin - positions[reference], 1.05 if count == 2 else 1.23
        x_axis = _normalise(x_axis - axis * (x_axis @ axis))
        y_axis = np.cross(axis, x_axis)
        for k, key in enumerate(keys):
            azimuth = 2 * np.pi * k / count
            radial = np.cos(azimuth) * x_axis + np.sin(azimuth) * y_axis
            direction = np.cos(cone_angle) * axis + np.sin(cone_angle) * radial
            hydrogen_positions[key] = origin + _HYDROGEN_DISTANCE * direction
    return hydrogen_positions
