"""The folding variables: CA positions, and the rotation of each rigid trans peptide plane.

Bond lengths, planarity and L chirality hold by construction. The energy restrains the CA-CA
distance and the angle at CA. Lengths are in Å.
"""

from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Array, Float
from scipy.spatial.transform import Rotation

from rdvp.geometry.vectors import Vec, compute_virtual_cb

Chain = Float[Array | np.ndarray, "decoys 2 3 residues+2"]
"""Index 0: the CA trace with a dummy at each end. Index 1: a vector to each plane's oxygen."""

CA_STEP: Final = 3.804
"""The distance between consecutive CA atoms."""
# Offsets along the CA-CA axis from the nearer CA, and across it (Engh & Huber 1991).
_C_OFFSET: Final = (1.428, 0.535)
_O_OFFSET: Final = (1.617, 1.751)
_N_OFFSET: Final = (-1.407, -0.381)
_H_OFFSET: Final = (-1.58, -1.365)


class Atoms(NamedTuple):
    """Positions of shape decoys x residues. The first five are in `BACKBONE_ATOMS` order."""

    n: Vec
    ca: Vec
    c: Vec
    o: Vec
    cb: Vec
    h: Vec
    previous_c: Vec
    next_n: Vec


def get_ca_trace(chain: Chain) -> Vec:
    """Returns the CA positions, including both dummies."""
    return Vec(chain[:, 0, 0], chain[:, 0, 1], chain[:, 0, 2])


def build_atoms(chain: Chain) -> Atoms:
    """Returns the backbone atoms of a NumPy or JAX chain, with a virtual CB in glycine."""
    preceding, following = np.s_[:, :-1], np.s_[:, 1:]
    trace = get_ca_trace(chain)
    start, end = trace.take(preceding), trace.take(following)
    to_oxygen = Vec(chain[:, 1, 0], chain[:, 1, 1], chain[:, 1, 2]).take(preceding)
    along = (end - start).normalise()
    across = (to_oxygen - along * to_oxygen.dot(along)).normalise()

    def build_in_plane(offset: tuple[float, float]) -> Vec:
        return (start if offset[0] > 0 else end) + along * offset[0] + across * offset[1]

    plane_c, plane_n = build_in_plane(_C_OFFSET), build_in_plane(_N_OFFSET)
    n, ca, c = plane_n.take(preceding), start.take(following), plane_c.take(following)
    return Atoms(
        n=n,
        ca=ca,
        c=c,
        o=build_in_plane(_O_OFFSET).take(following),
        cb=compute_virtual_cb(n, ca, c),
        h=build_in_plane(_H_OFFSET).take(preceding),
        previous_c=plane_c.take(preceding),
        next_n=plane_n.take(following),
    )


def compute_coordinates(chain: Chain) -> Float[np.ndarray, "decoys residues 5 3"]:
    """Returns the `coords` of a `Backbone` for each decoy, with a virtual CB in glycine."""
    return np.array(build_atoms(np.asarray(chain))[:5]).transpose(2, 3, 0, 1)


def build_chain(
    ca: Float[np.ndarray, "decoys residues 3"], to_oxygen: Float[np.ndarray, "decoys residues 3"]
) -> Chain:
    """Builds the variables. `to_oxygen` lies in the peptide plane after each residue."""
    first_dummy = ca[:, :1] + ca[:, 1:2] - ca[:, 2:3]
    last_dummy = ca[:, -1:] + ca[:, -2:-1] - ca[:, -3:-2]
    trace = np.concatenate([first_dummy, ca, last_dummy], 1)
    to_oxygen = np.pad(to_oxygen, ((0, 0), (1, 1), (0, 0)), "edge")
    return np.array([trace, to_oxygen], np.float32).transpose(1, 0, 3, 2)


def perturb_torsions(chain: Chain, angles: Float[np.ndarray, "2 decoys residues"]) -> Chain:
    """Adds `angles`, in radians, to phi and psi by rotating everything after each bond."""
    n, ca, c = np.moveaxis(compute_coordinates(chain)[:, :, :3], 2, 0)
    phi_rotation = _build_rotation(ca - n, angles[0])
    psi_rotation = _build_rotation(c - ca, angles[1])
    rotations = (phi_rotation * psi_rotation).as_matrix().reshape(*ca.shape, 3)
    for residue in range(1, ca.shape[1]):
        rotations[:, residue] = rotations[:, residue - 1] @ rotations[:, residue]
    perturbed = np.array(chain)
    steps = np.einsum("dixy,dyi->dxi", rotations, np.diff(perturbed[:, 0, :, 1:]))
    perturbed[:, 0, :, 2:] = perturbed[:, 0, :, 1:2] + steps.cumsum(-1)
    perturbed[:, 1, :, 1:-1] = np.einsum("dixy,dyi->dxi", rotations, perturbed[:, 1, :, 1:-1])
    return perturbed


def _build_rotation(axis: np.ndarray, angle: np.ndarray) -> Rotation:
    unit_axis = axis / np.linalg.norm(axis, axis=-1, keepdims=True)
    return Rotation.from_rotvec((unit_axis * angle[..., None]).reshape(-1, 3))
