"""Initial structures from distances alone, by classical multidimensional scaling."""

from typing import Final

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage
from scipy.sparse import csgraph

from rdvp.core.distances import PairRestraints
from rdvp.folding.chain import Chain, build_chain
from rdvp.folding.restraint_set import RestraintSet, build_restraint_set

_DIMENSION_COUNT: Final = 8
_MAX_NODE_COUNT: Final = 768
"""Scaling takes cubic time, so a longer chain is subsampled to this many residues."""
_MAX_EDGE_LENGTH: Final = 40.0
_BOUND_FRACTION: Final = 0.9
"""The expected distance of a bounded pair, as a fraction of its maximum."""
_PROJECTION_SIGMA, _SMOOTH_NOISE_SIGMA, _WHITE_NOISE_SIGMA = 0.35, 6.0, 0.3


def initialise_by_mds(
    source: PairRestraints | RestraintSet, count: int, rng: np.random.Generator
) -> Chain:
    """Returns `count` initial structures, in pairs of mirror images and with increasing noise."""
    restraints = build_restraint_set(source)
    length = len(restraints.sequence)
    nodes = np.linspace(0, length - 1, min(length, _MAX_NODE_COUNT)).round().astype(int)
    squared = _complete_distances(restraints, nodes) ** 2
    gram = -0.5 * (squared - squared.mean(0) - squared.mean(1)[:, None] + squared.mean())
    values, vectors = (array[..., -_DIMENSION_COUNT:] for array in np.linalg.eigh(gram))
    axes = (vectors * np.sqrt(np.maximum(values, 1))).T[::-1]
    points = np.stack([np.interp(np.arange(length), nodes, axis) for axis in axes], 1)

    # Each pair of decoys has its own random projection near the three leading axes.
    pair_count, dimension_count = (count + 1) // 2, points.shape[1]
    noise_scale = np.linspace(0.2, 1.8, pair_count)[:, None, None]
    projection_noise = rng.normal(size=(pair_count, dimension_count, 3))
    projection = np.eye(dimension_count, 3) + _PROJECTION_SIGMA * noise_scale * projection_noise
    smooth_noise = ndimage.gaussian_filter1d(rng.normal(size=(pair_count, length, 3)), 3, axis=1)
    traces = points @ np.linalg.qr(projection)[0] + _SMOOTH_NOISE_SIGMA * noise_scale * smooth_noise
    traces = np.stack([traces, -traces], 1).reshape(-1, length, 3)[:count]
    traces += _WHITE_NOISE_SIGMA * rng.normal(size=traces.shape)
    return build_chain(traces, rng.normal(size=(count, length, 3)))


def _complete_distances(
    restraints: RestraintSet, nodes: Int[np.ndarray, " nodes"]
) -> Float[np.ndarray, "nodes nodes"]:
    """Returns shortest paths over the expected, the bounded and random-coil distances, in Å."""
    coil = 5.5 * np.abs(nodes - nodes[:, None]) ** 0.6
    expected = restraints.expected_distances[np.ix_(nodes, nodes)]
    edges = np.where(expected < _MAX_EDGE_LENGTH, np.minimum(expected, coil), coil)
    i, j = np.searchsorted(nodes, restraints.bounds.pairs)
    np.minimum.at(edges, (i, j), _BOUND_FRACTION * restraints.bounds.upper)
    return csgraph.shortest_path(edges, "FW", False)
