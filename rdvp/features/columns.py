"""Statistics of an alignment's columns: sequence weights, profile, mutual information."""

import logging
from collections.abc import Callable
from typing import Final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from rdvp.core.padding import pad_array, round_up_size
from rdvp.core.records import Alignment
from rdvp.core.residues import GAP, STATE_COUNT

PADDING: Final = STATE_COUNT
"""A state whose one-hot code is all zeros."""
_TILE: Final = 32

Tile = Float[Array, "states tile states tile"]

_log = logging.getLogger(__name__)


def subsample_rows(alignment: Alignment, max_rows: int) -> Alignment:
    """Returns at most `max_rows` rows, drawn with a fixed seed."""
    if alignment.depth > max_rows:
        _log.info("Thinning the alignment from %d to %d rows", alignment.depth, max_rows)
    return alignment.sample(max_rows, np.random.default_rng(0))


def pad_rows(alignment: Alignment) -> UInt8[np.ndarray, "rows columns"]:
    """The rows at one of few shapes. Padding changes none of the statistics."""
    depth, length = alignment.rows.shape
    return pad_array(
        alignment.rows, round_up_size(depth, 128), round_up_size(length, _TILE), value=PADDING
    )


@jax.jit
def compute_row_weights(
    rows: UInt8[Array | np.ndarray, "rows columns"], percent: int = 80
) -> Float[Array, " rows"]:
    """One over the number of rows that equal a row in over `percent` of the columns.

    The weights sum to Meff. CCMpred weighs at 80%; Li & Xu quote Meff at 70%.
    """
    one_hot = jax.nn.one_hot(rows, STATE_COUNT).reshape(len(rows), -1)
    length = (rows[0] != PADDING).sum()
    min_matches = jnp.minimum(-(-percent * length // 100), length - 1)
    neighbour_counts = jax.lax.map(
        lambda row: (one_hot @ row > min_matches).sum(), one_hot, batch_size=512
    )
    return jnp.where(neighbour_counts > 0, 1 / neighbour_counts, 0)


def compute_meff(alignment: Alignment, percent: int = 70) -> float:
    """Returns Meff, the effective number of sequences at `percent` identity."""
    return float(compute_row_weights(pad_rows(alignment), percent).sum())


@jax.jit
def compute_frequencies(
    rows: UInt8[Array | np.ndarray, "rows columns"], weights: Float[Array, " rows"]
) -> Float[Array, "columns 21"]:
    """Returns the weighted frequency of each state in each column."""
    return jnp.einsum("n,nia->ia", weights, jax.nn.one_hot(rows, STATE_COUNT)) / weights.sum()


@jax.jit
def compute_mutual_information(
    rows: UInt8[Array | np.ndarray, "rows columns"], weights: Float[Array, " rows"]
) -> Float[Array, "columns columns"]:
    """In nats, over the rows that have a residue in both columns."""
    one_hot = jax.nn.one_hot(rows.T, GAP, axis=1)

    def compute_x_log_x(counts: Array) -> Array:
        return counts * jnp.log(counts + 1e-12)

    def compute_information(joint: Tile) -> Float[Array, "tile tile"]:
        total = joint.sum((0, 2))
        summed = (
            compute_x_log_x(joint).sum((0, 2))
            - compute_x_log_x(joint.sum(0)).sum(1)
            - compute_x_log_x(joint.sum(2)).sum(0)
            + compute_x_log_x(total)
        )
        return jnp.maximum(summed, 0) / (total + 1e-6)

    return map_pair_tiles(compute_information, one_hot, one_hot * weights)


def map_pair_tiles(
    reduce_tile: Callable[[Tile], Float[Array, "tile tile"]],
    left: Float[Array, "columns states rows"],
    right: Float[Array, "columns states rows"],
) -> Float[Array, "columns columns"]:
    """Returns a symmetric score of each block of left @ rightᵀ, computed tile by tile."""
    columns, states, rows = left.shape
    count = columns // _TILE
    left, right = (
        a.reshape(count, _TILE, states, rows).swapaxes(1, 2).reshape(count, -1, rows)
        for a in (left, right)
    )

    def compute_tile(pair: tuple[Array, Array]) -> Array:
        product = jnp.einsum("an,bn->ab", left[pair[0]], right[pair[1]])
        return reduce_tile(product.reshape(states, _TILE, states, _TILE))

    upper = np.triu_indices(count)
    tiles = jnp.zeros((count, count, _TILE, _TILE)).at[upper].set(jax.lax.map(compute_tile, upper))
    half = jnp.triu(tiles.swapaxes(1, 2).reshape(columns, columns), 1)
    return half + half.T
