"""Relaxes a packed structure in Amber ff14SB with OpenMM, restrained to its folded backbone.

OpenMM's units are nm and kJ/mol.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Final

import numpy as np
import openmm
from openmm import app, unit

from rdvp.core.errors import RdvpError
from rdvp.core.evidence import DistanceBound
from rdvp.core.records import Backbone, Structure
from rdvp.geometry import ramachandran
from rdvp.geometry.bounds import approximate_bound, find_bound_atoms, measure_bound
from rdvp.refinement import packing, stereo, topology
from rdvp.refinement.topology import Molecule

_NM_PER_ANGSTROM: Final = 0.1
_NONBONDED_CUTOFF: Final = 0.55
_RAMACHANDRAN_WEIGHT: Final = 6.0
_ATTEMPTS: Final = ((400.0, 1), (80.0, 1), (8.0, 1), (0.0, 3), (0.0, 3))
"""The force constant of the CA restraint, and the factor on the iteration counts."""
_SOFT_CORE_GROUP, _LENNARD_JONES_GROUP = 1, 2
_STAGES: Final = ((_SOFT_CORE_GROUP, 50), (_LENNARD_JONES_GROUP, 100))
"""The nonbonded force group, and the iteration count."""
_SOFT_CORE_RADII: Final = {"H": 0.09, "O": 0.135, "N": 0.15}
_DEFAULT_SOFT_CORE_RADIUS: Final = 0.18
_MAX_BOND_STRETCH: Final = 0.25
"""In Å. A bond that passes through a ring stays longer than its rest length by more."""
_MAX_BOUND_VIOLATION, _BOUND_MARGIN = 1.0, 0.3
"""In Å: a bound that the backbone violates by more is dropped, and the wall lies inside."""


def refine_backbone(backbone: Backbone, bounds: Sequence[DistanceBound] = ()) -> Structure:
    """Returns all heavy atoms, or raises RdvpError if a stereochemistry violation persists.

    After a violation, the side chains are repacked and the CA restraint is weakened. The last
    two attempts have no restraint and 3x the iterations, so an overpacked model can expand.
    """
    for force_constant, iteration_factor in _ATTEMPTS:
        packed = packing.pack_side_chains(backbone)
        structure, violations = _relax_structure(packed, bounds, force_constant, iteration_factor)
        if not violations:
            return structure
        if np.isfinite(structure.coords).all():
            backbone = structure.backbone
    raise RdvpError(f"the relaxed model still has {violations[0]}")


def _relax_structure(
    structure: Structure,
    bounds: Sequence[DistanceBound],
    force_constant: float,
    iteration_factor: int,
) -> tuple[Structure, list[str]]:
    molecule = topology.build_molecule(structure, bounds)
    heavy_atoms = [molecule.atom_index[key] for key in structure.get_coords_by_atom()]
    system = _build_system(molecule, structure.sequence, force_constant)
    if bounds:
        system.addForce(_build_bound_force(structure, bounds, heavy_atoms))
    integrator = openmm.VerletIntegrator(0.001)
    # A single thread makes the result deterministic.
    platform = openmm.Platform.getPlatformByName("CPU")
    context = openmm.Context(system, integrator, platform, {"Threads": "1"})
    context.setPositions(molecule.coords * _NM_PER_ANGSTROM)
    # Soft cores resolve overlaps first. Lennard-Jones forces would trap a bond in a ring.
    for force_group, iteration_count in _STAGES:
        integrator.setIntegrationForceGroups({0, force_group})
        openmm.LocalEnergyMinimizer.minimize(context, 10, iteration_factor * iteration_count)
    state = context.getState(getPositions=True)
    coords = state.getPositions(asNumpy=True).value_in_unit(unit.angstrom)
    relaxed = dataclasses.replace(structure, coords=coords[heavy_atoms])
    return relaxed, stereo.find_violations(relaxed) + _find_stretched_bonds(molecule, coords)


@functools.cache
def _load_force_field() -> app.ForceField:
    return app.ForceField(str(topology.FORCE_FIELD))


def _find_stretched_bonds(molecule: Molecule, coords: np.ndarray) -> list[str]:
    violations = []
    for first, second in molecule.topology.bonds():
        max_rest_length = 1.53 + 0.3 * (first.name + second.name).count("S")
        length = np.linalg.norm(coords[first.index] - coords[second.index])
        if length > max_rest_length + _MAX_BOND_STRETCH:
            violations.append(f"a stretched bond in residue {first.residue.index + 1}")
    return violations


def _build_system(molecule: Molecule, sequence: str, force_constant: float) -> openmm.System:
    """Builds the force field. A reaction field with a short cutoff models solvent screening."""
    system = _load_force_field().createSystem(
        molecule.topology,
        nonbondedMethod=app.CutoffNonPeriodic,
        nonbondedCutoff=_NONBONDED_CUTOFF,
        removeCMMotion=False,
    )
    for force in system.getForces():
        if isinstance(force, openmm.NonbondedForce):
            force.setForceGroup(_LENNARD_JONES_GROUP)
    system.addForce(_build_soft_core_force(molecule))
    system.addForce(_build_ca_restraint(molecule, len(sequence), force_constant))
    system.addForce(_build_stereo_restraints(molecule, sequence))
    system.addForce(_build_ramachandran_force(molecule, sequence))
    return system


def _build_soft_core_force(molecule: Molecule) -> openmm.Force:
    force = openmm.CustomNonbondedForce("2000 * max(0, radius1 + radius2 - r)^2")
    force.setNonbondedMethod(force.CutoffNonPeriodic)
    force.setCutoffDistance(_NONBONDED_CUTOFF)
    force.setForceGroup(_SOFT_CORE_GROUP)
    force.addPerParticleParameter("radius")
    for atom in molecule.topology.atoms():
        force.addParticle([_SOFT_CORE_RADII.get(atom.name[0], _DEFAULT_SOFT_CORE_RADIUS)])
    bonds = [(first.index, second.index) for first, second in molecule.topology.bonds()]
    force.createExclusionsFromBonds(bonds, 3)
    return force


def _build_ca_restraint(molecule: Molecule, length: int, force_constant: float) -> openmm.Force:
    force = openmm.CustomExternalForce("k * ((x-x0)^2 + (y-y0)^2 + (z-z0)^2)")
    force.addGlobalParameter("k", force_constant)
    for name in ("x0", "y0", "z0"):
        force.addPerParticleParameter(name)
    for residue in range(length):
        atom = molecule.atom_index[residue, "CA"]
        force.addParticle(atom, molecule.coords[atom] * _NM_PER_ANGSTROM)
    return force


def _build_stereo_restraints(molecule: Molecule, sequence: str) -> openmm.Force:
    """Keeps clashes from inverting a chiral centre or twisting a peptide bond.

    The energy k (1 + cos(angle - phase)) has its minimum 180 degrees from the phase.
    """
    index, force = molecule.atom_index, openmm.PeriodicTorsionForce()
    for atoms in stereo.list_chiral_centres(sequence):
        force.addTorsion(*(index[key] for key in atoms), 1, np.radians(34 + 180), 3000)
    for i in range(len(sequence) - 1):
        peptide = index[i, "CA"], index[i, "C"], index[i + 1, "N"], index[i + 1, "CA"]
        force.addTorsion(*peptide, 1, 0, 300)
    return force


def _build_ramachandran_force(molecule: Molecule, sequence: str) -> openmm.Force:
    index, force = molecule.atom_index, openmm.CMAPTorsionForce()
    for table in np.roll(ramachandran.compute_energies(), ramachandran.CELL_COUNT // 2, (1, 2)):
        force.addMap(ramachandran.CELL_COUNT, (_RAMACHANDRAN_WEIGHT * table.T).ravel().tolist())
    classes = ramachandran.classify_residues(sequence).tolist()
    for i in range(1, len(sequence) - 1):
        atoms = [index[i - 1, "C"], index[i, "N"], index[i, "CA"], index[i, "C"], index[i + 1, "N"]]
        force.addTorsion(classes[i], *atoms[:4], *atoms[1:])
    return force


def _build_bound_force(
    structure: Structure, bounds: Sequence[DistanceBound], heavy_atoms: Sequence[int]
) -> openmm.Force:
    """Applies a Cauchy loss to the atoms of each bound that the backbone nearly satisfies."""
    force = openmm.CustomBondForce("40 * log(1 + 100 * (max(0, r - upper) + max(0, lower - r))^2)")
    force.addPerBondParameter("lower")
    force.addPerBondParameter("upper")
    for bound in bounds:
        atoms = find_bound_atoms(structure, bound)
        implied = approximate_bound(bound)
        distance = measure_bound(structure, implied).distance
        violation = max(distance - implied.max_distance, implied.min_distance - distance)
        if atoms and bound.atom != "SG" and violation < _MAX_BOUND_VIOLATION:
            margin = min(_BOUND_MARGIN, (bound.max_distance - bound.min_distance) / 2)
            walls = np.array([bound.min_distance + margin, bound.max_distance - margin])
            force.addBond(*(heavy_atoms[atom] for atom in atoms), walls * _NM_PER_ANGSTROM)
    return force
