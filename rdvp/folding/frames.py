"""Initial structures from the predicted angles between residues, by rotation synchronisation.

A pair's omega, theta and phi give the relative rotation of its residues. The absolute rotations
that best fit all pairs are the leading eigenvectors of one sparse matrix (Singer 2011). The
positions then follow by least squares. The result has no mirror ambiguity.

A residue's frame has its origin at CB, z pointing away from CA, and N on the positive x side.
"""

import warnings
from typing import Final

import numpy as np
from jaxtyping import Float
from scipy import linalg, sparse
from scipy.sparse.linalg import lobpcg
from scipy.spatial.transform import Rotation

from rdvp.core.distances import PairRestraints
from rdvp.folding.chain import CA_STEP, Chain, build_chain
from rdvp.folding.restraint_set import Orientations, RestraintSet, build_restraint_set
from rdvp.geometry.superposition import find_nearest_rotation

_MIN_VARIANCE, _MIN_WEIGHT = 0.5, 1e-6
_LOCAL_N, _LOCAL_CA, _LOCAL_C = np.array([[1.37, 0, -2.04], [0, 0, -1.53], [-0.77, 1.22, -2.05]])
_BLOCK_SIZE: Final = 8
"""The pairs between two blocks of this many residues share one random weight factor."""
_MAX_LOG_WEIGHT_SIGMA: Final = 3.0
_MAX_EIGENSOLVER_STEPS: Final = 150


class _PoseGraph:
    """Residues as nodes, and their predicted relative rotations and directions as edges."""

    def __init__(self, orientations: Orientations, length: int) -> None:
        self.length = length
        self.i, self.j = i, j = orientations.pairs
        # Each rotates the z axis of a residue to the direction of the other residue.
        forward, backward = (
            Rotation.from_euler("ZY", np.c_[theta.mean, np.pi - phi.mean])
            for theta, phi in zip(orientations.theta, orientations.phi, strict=True)
        )
        torsion = Rotation.from_euler("ZX", np.c_[orientations.omega.mean, np.full(len(i), np.pi)])
        self.rotations = (forward * torsion * backward.inv()).as_matrix()
        self.directions = forward.apply([0, 0, 1]), backward.apply([0, 0, 1])
        self.distances = np.minimum(orientations.distance, CA_STEP * (j - i + 1))
        variance = orientations.omega.sigma**2 + sum(
            forward_angle.sigma**2 + backward_angle.sigma**2
            for forward_angle, backward_angle in (orientations.theta, orientations.phi)
        )
        self.weights = (orientations.near / (variance + _MIN_VARIANCE)) ** 2

    def solve_axes(
        self, weights: Float[np.ndarray, " pairs"], initial_value: Float[np.ndarray, "rows 3"]
    ) -> Float[np.ndarray, "rows 3"]:
        """Returns three axes per residue, up to a scale per residue and one global reflection."""
        degree = np.bincount(np.r_[self.i, self.j], np.tile(weights, 2))
        normalised_weights = weights / np.sqrt(degree[self.i] * degree[self.j])
        blocks = self.rotations * normalised_weights[:, None, None]
        block_offsets = 3 * np.array([self.i, self.j])[..., None, None]
        rows, columns = np.indices((3, 3))[:, None] + block_offsets
        shape = 2 * (3 * self.length,)
        upper = sparse.csr_array((blocks.ravel(), (rows.ravel(), columns.ravel())), shape)
        # A block method, since the three eigenvalues can be equal. Convergence is not required.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            _, axes = lobpcg(
                upper + upper.T, initial_value, tol=1e-4, maxiter=_MAX_EIGENSOLVER_STEPS
            )
        return axes

    def solve_positions(
        self, weights: Float[np.ndarray, " pairs"], frames: Float[np.ndarray, "residues 3 3"]
    ) -> Float[np.ndarray, "residues 3"]:
        """Returns the CB positions that best fit the edges' directions and distances, in Å."""
        forward = np.einsum("pxy,py->px", frames[self.i], self.directions[0])
        backward = np.einsum("pxy,py->px", frames[self.j], self.directions[1])
        offsets = forward - backward
        offsets *= (self.distances / (np.linalg.norm(offsets, axis=1) + 1e-6))[:, None]
        identity = sparse.eye_array(self.length, format="csr")
        incidence = identity[self.j] - identity[self.i]
        laplacian = (incidence.T * weights) @ incidence + 1e-3 * _MIN_WEIGHT * identity
        return linalg.solve(laplacian.toarray(), (incidence.T * weights) @ offsets, assume_a="pos")


def framed_starts(
    source: PairRestraints | RestraintSet, count: int, rng: np.random.Generator
) -> Chain:
    """Returns `count` initial structures: the best fit, then fits with ever noisier weights."""
    restraints = build_restraint_set(source)
    if restraints.orientations is None:
        raise ValueError("source must have estimates of omega, theta and phi")
    length = len(restraints.sequence)
    graph = _PoseGraph(restraints.orientations, length)
    best_axes = graph.solve_axes(graph.weights + _MIN_WEIGHT, rng.normal(size=(3 * length, 3)))
    traces, to_oxygen = [], []
    for sigma in np.linspace(0, _MAX_LOG_WEIGHT_SIGMA, count):
        noise = rng.lognormal(0, sigma, 2 * (length // _BLOCK_SIZE + 1,))
        factors = noise[graph.i // _BLOCK_SIZE, graph.j // _BLOCK_SIZE]
        weights = graph.weights * factors + _MIN_WEIGHT
        axes = graph.solve_axes(weights, best_axes.copy()).reshape(-1, 3, 3).swapaxes(1, 2)
        frames = find_nearest_rotation(axes * np.copysign(1, np.linalg.det(axes).sum()))
        cb = graph.solve_positions(weights, frames)
        next_n = np.roll(cb + frames @ _LOCAL_N, -1, 0)
        traces.append(cb + frames @ _LOCAL_CA)
        to_oxygen.append(cb + frames @ _LOCAL_C - next_n)
    return build_chain(np.array(traces), np.array(to_oxygen))
