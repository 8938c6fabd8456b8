"""Distances (Å) and angles (radians) of a backbone. A value that needs a missing atom is NaN."""

import numpy as np
from jaxtyping import Float

from rdvp.core import residues
from rdvp.core.pair_geometry import GEOMETRY_TYPES, GeometryType
from rdvp.core.records import CA, CB, Backbone, C, N
from rdvp.geometry.vectors import Values, Vec, compute_sine_cosine, compute_virtual_cb


def measure_points(*points: Values) -> Values:
    """Returns the distance of two points, the angle of three or the dihedral of four.

    The points are NumPy or JAX arrays whose last axis is x, y, z.
    """
    vectors = [Vec.from_array(point) for point in points]
    if len(vectors) == 2:
        return (vectors[0] - vectors[1]).norm()
    return points[0].__array_namespace__().arctan2(*compute_sine_cosine(*vectors))


def compute_atom_positions(backbone: Backbone) -> Float[np.ndarray, "residues 6 3"]:
    """Returns N, CA, C, O, CB and BETA, with a virtual CB where the backbone has none."""
    coords = backbone.coords
    n, ca, c = (Vec.from_array(coords[:, atom]) for atom in (N, CA, C))
    virtual_cb = np.stack(compute_virtual_cb(n, ca, c), -1)
    cb = np.where(np.isnan(coords[:, CB]), virtual_cb, coords[:, CB])
    beta = np.where(residues.is_one_of(backbone.sequence, "G")[:, None], coords[:, CA], cb)
    return np.concatenate([coords[:, :CB], cb[:, None], beta[:, None]], 1)


def measure_pairs(
    geometry_type: GeometryType, atom_positions: Values, i: Values, j: Values
) -> Values:
    """Returns the values of the pairs (i, j), given the output of `compute_atom_positions`."""
    first = [atom_positions[i, atom] for atom in geometry_type.first]
    second = [atom_positions[j, atom] for atom in geometry_type.second]
    return measure_points(*first, *second)


def compute_pair_map(
    backbone: Backbone, type_name: str = "cb"
) -> Float[np.ndarray, "residues residues"]:
    """Returns the values of `GEOMETRY_TYPES[type_name]` for all pairs."""
    index = np.arange(len(backbone.sequence))
    atom_positions = compute_atom_positions(backbone)
    return measure_pairs(GEOMETRY_TYPES[type_name], atom_positions, index[:, None], index[None])


def compute_torsions(backbone: Backbone) -> Float[np.ndarray, "3 residues"]:
    """Returns phi, psi, and omega of the peptide bond before each residue."""
    n, ca, c = (backbone.coords[:, atom] for atom in (N, CA, C))
    angles = np.full((3, len(ca)), np.nan)
    angles[0, 1:] = measure_points(c[:-1], n[1:], ca[1:], c[1:])
    angles[1, :-1] = measure_points(n[:-1], ca[:-1], c[:-1], n[1:])
    angles[2, 1:] = measure_points(ca[:-1], c[:-1], n[1:], ca[1:])
    return angles
