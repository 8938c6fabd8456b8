"""Simulates an alignment's pair maps for a chain that has none.

A network overfits when few training proteins have an alignment. So each pair of a chain takes the
values of a random pair of such a donor, from the same class of distance and sequence separation.
"""

from typing import Any, Final, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float16, Int, PRNGKeyArray

from rdvp.core.pair_geometry import compute_sequence_separation
from rdvp.core.records import BETA
from rdvp.features.coevolution import PAIR_MAPS, Coevolution
from rdvp.geometry import measures

_DISTANCE_EDGES: Final = (5.0, 6.5, 8.0, 10.0, 13.0)
_SEPARATION_EDGES: Final = (0, 1, 2, 4, 11)
_DISTANCE_BINS: Final = len(_DISTANCE_EDGES) + 1
_CLASS_COUNT: Final = _DISTANCE_BINS * (len(_SEPARATION_EDGES) + 1)
_SAMPLE_COUNT: Final = 512


class CouplingSamples(NamedTuple):
    """Values of a donor's pair maps, for each class of pairs."""

    is_present: Bool[Any, ""]
    values: Float16[Any, "classes samples 4"]


NO_SAMPLES: Final = CouplingSamples(
    np.array(False), np.zeros((_CLASS_COUNT, _SAMPLE_COUNT, PAIR_MAPS), np.float16)
)


def collect_samples(
    donor: Coevolution, atom_positions: Float[np.ndarray, "residues 6 3"]
) -> CouplingSamples:
    """Samples the donor's maps in each class. An empty class takes the nearest distance's."""
    separation = compute_sequence_separation(len(atom_positions))
    classes = _classify_pairs(atom_positions, separation).ravel()
    order = np.argsort(classes.astype(np.uint8), kind="stable")
    counts = np.bincount(classes, minlength=_CLASS_COUNT)
    occupied, requested = np.flatnonzero(counts), np.arange(_CLASS_COUNT)[:, None]
    other_separation = requested // _DISTANCE_BINS != occupied // _DISTANCE_BINS
    cost = np.abs(requested - occupied) + _CLASS_COUNT * other_separation
    source = occupied[cost.argmin(1), None]
    offsets = np.random.default_rng(0).integers(0, counts[source], (_CLASS_COUNT, _SAMPLE_COUNT))
    flat_indices = order[(counts.cumsum() - counts)[source] + offsets]
    return CouplingSamples(np.array(True), donor.maps.reshape(-1, PAIR_MAPS)[flat_indices])


def simulate_pair_maps(
    samples: CouplingSamples,
    atom_positions: Float[Array, "residues 6 3"],
    positions: Int[Array, " residues"],
    key: PRNGKeyArray,
) -> Float16[Array, "residues residues 4"]:
    """Returns symmetric maps, in which each pair has a random sample of its class."""
    classes = _classify_pairs(atom_positions, jnp.abs(positions[:, None] - positions))
    bits = jax.random.bits(key, classes.shape).astype(int)
    return jnp.asarray(samples.values)[classes, (bits + bits.T) % _SAMPLE_COUNT]


def _classify_pairs(
    atom_positions: Float[Any, "residues 6 3"], separation: Int[Any, "residues residues"]
) -> Int[Any, "residues residues"]:
    """A pair with an unresolved residue counts as distant."""
    distance = measures.measure_points(atom_positions[:, None, BETA], atom_positions[:, BETA])
    distance_bin = sum(1 * (distance < edge) for edge in _DISTANCE_EDGES)
    return distance_bin + _DISTANCE_BINS * sum(1 * (separation > e) for e in _SEPARATION_EDGES)
