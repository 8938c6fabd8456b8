"""The folding energy, in nats: restraints, backbone geometry, clashes and hydrogen bonds.

It is a pure function, usable under a caller's own `jax.jit`, `vmap` and `grad`.
"""

from typing import Final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rdvp.core.pair_geometry import GEOMETRY_TYPES, GeometryType
from rdvp.core.records import CA, CB, N, O
from rdvp.folding import potentials, primitives
from rdvp.folding.chain import CA_STEP, Atoms, Chain, build_atoms, get_ca_trace
from rdvp.folding.primitives import materialise
from rdvp.folding.restraint_set import Bounds
from rdvp.folding.restraints import NEIGHBOUR_CUTOFF, PackedRestraints
from rdvp.geometry import ramachandran
from rdvp.geometry.vectors import Vec, compute_sine_cosine

Energies = Float[Array, " decoys"]
Scalar = float | Array

_H: Final = Atoms._fields.index("h")
# Distances in Å. That from N to C corresponds to an angle of 111 degrees at CA.
_N_C_DISTANCE: Final = 2.459
_MIN_CA_CA, _MIN_O_O, _MIN_N_O, _MIN_CB_O = 4.2, 3.1, 2.75, 3.4
_H_O_DISTANCE: Final = 1.95


def energy(
    chain: Chain, restraints: PackedRestraints, force_constant_scale: Scalar = 1.0
) -> Energies:
    """Returns the energy of each decoy of a padded `chain`.

    `force_constant_scale` multiplies the geometry and clash terms, and its square root the
    Ramachandran and hydrogen-bond terms. Well below 1, the chain can pass through itself.
    """
    restraints = jax.tree.map(jnp.asarray, restraints)
    atoms = materialise(build_atoms(jnp.asarray(chain)))
    beta = atoms.ca + (atoms.cb - atoms.ca) * restraints.has_cb
    total = (
        _compute_backbone_energy(chain, atoms, restraints, force_constant_scale)
        + _compute_cb_energy(beta, restraints, force_constant_scale)
        + _compute_close_pair_energy(atoms, restraints, force_constant_scale)
    )
    if restraints.bounds is None:
        return total
    width = restraints.weights.bound_width
    return total + _compute_bound_energy(atoms.ca, beta, restraints.bounds, width)


def _compute_backbone_energy(
    chain: Chain, atoms: Atoms, restraints: PackedRestraints, scale: Scalar
) -> Energies:
    """Sums the terms of single residues: CA spacing, the angle at CA, and phi and psi."""
    weights = restraints.weights
    trace = get_ca_trace(chain)
    spacing = ((trace.take(np.s_[:, 1:]) - trace.take(np.s_[:, :-1])).norm() - CA_STEP) ** 2
    angle = ((atoms.n - atoms.c).norm() - _N_C_DISTANCE) ** 2
    geometry = weights.ca_spacing * (spacing[:, 1:] + spacing[:, :-1]) + weights.ca_angle * angle

    phi = primitives.arctan2(*compute_sine_cosine(atoms.previous_c, atoms.n, atoms.ca, atoms.c))
    psi = primitives.arctan2(*compute_sine_cosine(atoms.n, atoms.ca, atoms.c, atoms.next_n))
    tables = np.pad(ramachandran.compute_energies(), ((0, 0), (1, 2), (1, 2)), "wrap")
    cells = ((torsion / (2 * np.pi) + 0.5) * ramachandran.CELL_COUNT + 1 for torsion in (phi, psi))
    torsion = primitives.evaluate_surfaces(tables, jnp.asarray(restraints.torsion_class), *cells)
    # The table's barriers would trap a flipped peptide plane. This term has no barrier.
    positive_phi = restraints.has_cb * (1 + jnp.sin(phi))
    torsion = weights.ramachandran * scale**0.5 * torsion + weights.positive_phi * positive_phi
    return (scale * geometry + torsion) @ restraints.residue_mask


def _compute_cb_energy(beta: Vec, restraints: PackedRestraints, scale: Scalar) -> Energies:
    """Sums the CB-CB potentials and clashes of all pairs, with CA for glycine."""
    stiffness = scale * restraints.weights.clash

    def evaluate_pairs(
        distance: Array, curve_index: Array, clash_distance: Array
    ) -> tuple[Array, Array]:
        position, knots_per_angstrom = _convert_to_knots(GEOMETRY_TYPES["cb"], distance)
        value, slope = primitives.evaluate_curves_with_slopes(
            restraints.cb_curves, position, curve_index
        )
        overlap = jnp.maximum(clash_distance - distance, 0)
        return value + stiffness * overlap**2, slope * knots_per_angstrom - 2 * stiffness * overlap

    parameters = jnp.asarray(restraints.curve_index), jnp.asarray(restraints.clash_distance)
    if restraints.long_range_mask is None:
        return primitives.sum_all_pairs(beta, evaluate_pairs, *parameters)
    return primitives.sum_neighbour_pairs(
        beta,
        evaluate_pairs,
        *parameters,
        cutoff=NEIGHBOUR_CUTOFF,
        long_range_mask=jnp.asarray(restraints.long_range_mask),
    )


def _compute_close_pair_energy(
    atoms: Atoms, restraints: PackedRestraints, scale: Scalar
) -> Energies:
    """Sums the other potentials, the backbone clashes and the hydrogen bonds of the close pairs."""
    i, j = pairs = jnp.asarray(restraints.close_pairs)
    selected_atoms = {atom: atoms[atom] for atom in (N, CA, O, CB, _H)}
    atoms_i, atoms_j = primitives.gather_pair_atoms(selected_atoms, pairs)
    directions = (atoms_i, atoms_j), (atoms_j, atoms_i)

    total = jnp.zeros(())
    for name, directed_curves in restraints.close_curves.items():
        geometry_type = GEOMETRY_TYPES[name]
        for curves, (first, second) in zip(directed_curves, directions, strict=False):
            position, _ = _convert_to_knots(geometry_type, _measure(geometry_type, first, second))
            total += primitives.evaluate_curves(curves, materialise(position))

    clash = _compute_clash(atoms_i[CA], atoms_j[CA], _MIN_CA_CA)
    clash += _compute_clash(atoms_i[O], atoms_j[O], _MIN_O_O)
    hydrogen_bonds = jnp.zeros(())
    for index, (first, second) in zip((i, j), directions, strict=True):
        clash += _compute_clash(first[N], second[O], _MIN_N_O)
        clash += _compute_clash(first[CB], second[O], _MIN_CB_O * restraints.has_cb[index])
        strength = _compute_hydrogen_bond(first[N], first[_H], second[O])
        hydrogen_bonds += restraints.has_h[index] * (j - i > 2) * strength
    total += scale * restraints.weights.clash * (j - i > 1) * clash
    total -= scale**0.5 * restraints.weights.hydrogen_bond * hydrogen_bonds
    return total.sum(1)


def _compute_bound_energy(ca: Vec, beta: Vec, bounds: Bounds, width: Scalar) -> Energies:
    """Sums the weighted Cauchy losses of the distance bounds."""
    first, second = primitives.gather_pair_atoms({CA: ca, CB: beta}, jnp.asarray(bounds.pairs))
    ca_distance, cb_distance = ((first[atom] - second[atom]).norm() for atom in (CA, CB))
    distance = jnp.where(bounds.is_on_cb, cb_distance, ca_distance)
    loss = potentials.compute_cauchy_loss(distance, bounds.lower, bounds.upper, width)
    return loss @ bounds.weight


def _measure(geometry_type: GeometryType, first: dict[int, Vec], second: dict[int, Vec]) -> Array:
    points = [first[atom] for atom in geometry_type.first]
    points += [second[atom] for atom in geometry_type.second]
    if geometry_type.is_distance:
        return (points[0] - points[1]).norm()
    return primitives.arctan2(*materialise(compute_sine_cosine(*points)))


def _convert_to_knots(geometry_type: GeometryType, value: Array) -> tuple[Array, float]:
    """Returns `value` counted in knots, and the knots per Å or radian."""
    first_knot, second_knot = map(float, potentials.compute_knots(geometry_type)[:2])
    knots_per_unit = 1 / (second_knot - first_knot)
    return (value - first_knot) * knots_per_unit, knots_per_unit


def _compute_clash(first: Vec, second: Vec, min_distance: Scalar | np.ndarray) -> Array:
    return jax.nn.relu(min_distance - (first - second).norm()) ** 2


def _compute_hydrogen_bond(n: Vec, h: Vec, o: Vec) -> Array:
    """Returns a strength from 0 to 1, maximal at the ideal H-O distance with N-H pointing at O."""
    length = (o - h).norm()
    radial = jax.nn.relu(1 - (length - _H_O_DISTANCE) ** 2 * 0.3) ** 2
    return radial * jax.nn.relu((o - h).dot(h - n) / length)
