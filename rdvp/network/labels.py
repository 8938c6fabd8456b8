"""What the losses compare with: the native's geometry at a sample of residue pairs."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES
from rdvp.core.records import BETA
from rdvp.geometry import measures


class Labels(NamedTuple):
    """A weighted sample of the pairs (i, j)."""

    i: Int[Array, " pairs"]
    j: Int[Array, " pairs"]
    weight: Float[Array, " pairs"]
    values: Mapping[str, Float[Array, " pairs"]]
    """By geometry type, in Å and radians; NaN where an atom is missing."""


def sample_labels(
    atom_positions: Float[Array, "residues 6 3"], count: int, key: PRNGKeyArray
) -> Labels:
    """Samples `count` pairs, close ones more often, with importance weights.

    A weighted sum over the sample estimates the sum over all pairs, divided by 100 times the number
    of resolved residues.
    """
    size, beta = len(atom_positions), atom_positions[:, BETA]
    distance = measures.measure_points(beta[:, None], beta)
    density = 1.0 * jnp.isfinite(distance) + 2.0 * (distance < DISTANCE_CAP) + 4.0 * (distance < 10)
    density *= 1 - jnp.eye(size)
    cumulative = jnp.cumsum(density)
    # Stratified draws repeat a pair less often than independent ones.
    quantiles = (jnp.arange(count) + jax.random.uniform(key, (count,))) / count
    # The unrolled search stalls LLVM for minutes.
    flat_indices = jnp.searchsorted(cumulative, quantiles * cumulative[-1], method="scan")
    i, j = jnp.divmod(jnp.minimum(flat_indices, density.size - 1), size)
    resolved_count = jnp.maximum(jnp.isfinite(beta[:, 0]).sum(), 1)
    weight = cumulative[-1] / jnp.maximum(density[i, j], 1) / (count * 100.0 * resolved_count)
    values = {
        name: measures.measure_pairs(geometry_type, atom_positions, i, j)
        for name, geometry_type in GEOMETRY_TYPES.items()
    }
    return Labels(i, j, weight * (i != j), values)
