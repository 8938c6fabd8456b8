"""The numerical primitives of the folding energy, in forms that XLA vectorises on a CPU.

Custom derivatives, bit packing and memory layout are confined to this module. Each function is
tested against a plain implementation.
"""

from collections.abc import Callable, Mapping
from typing import Final, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from rdvp.geometry.vectors import Vec

TILE_SIZE: Final = 8
"""The consecutive residues that a neighbour list treats as a unit."""
_TILE_PAIRS_PER_CHUNK: Final = 128

PairFunction = Callable[..., tuple[Array, Array]]
"""Maps distances and per-pair parameters to energies and their derivatives by the distance."""


def materialise[T](values: T) -> T:
    """Returns `values` unchanged. XLA stores them and their gradients instead of recomputing."""
    return jax.lax.optimization_barrier(values)


def take_rows(table: Array | np.ndarray, index: Array) -> Array:
    """Returns `table[index]` without a bounds check."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


@jax.custom_jvp
def arctan2(y: Float[Array, "..."], x: Float[Array, "..."]) -> Float[Array, "..."]:
    """Approximates arctan2 to 1e-5 (Abramowitz & Stegun 4.4.47). XLA's own is scalar code."""
    large, small = jnp.maximum(abs(x), abs(y)), jnp.minimum(abs(x), abs(y))
    ratio = small / (large + 1e-12)
    polynomial = jnp.zeros(())
    for coefficient in (0.0208351, -0.0851330, 0.1801410, -0.3302995, 0.9998660):
        polynomial = polynomial * ratio**2 + coefficient
    angle = jnp.where(abs(y) > abs(x), np.pi / 2 - polynomial * ratio, polynomial * ratio)
    return jnp.copysign(jnp.where(x < 0, np.pi - angle, angle), y)


@arctan2.defjvp
def _differentiate_arctan2(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    (y, x), (dy, dx) = primals, tangents
    scale = 1 / (x**2 + y**2 + 1e-4)
    return arctan2(y, x), (x * scale) * dy - (y * scale) * dx


class Curves(NamedTuple):
    """Quadratic B-splines, stored as the initial value and both end slopes of each piece.

    The two slopes are packed as bfloat16 into one word, so a gradient costs one lookup.
    """

    values: Float[Array | np.ndarray, "curves pieces"]
    slopes: UInt32[Array | np.ndarray, "curves pieces"]

    @classmethod
    def from_table(cls, table: Float[np.ndarray, "curves knots"]) -> Self:
        """Builds the splines. Piece k runs from position k + 0.5 to k + 1.5, counted in knots."""
        rounded = np.diff(table).astype(jnp.bfloat16)
        bits, slopes = rounded.view(np.uint16).astype(np.uint32), rounded.astype(np.float32)
        increments = (slopes[..., :-1] + slopes[..., 1:]) / 2
        # Summing from the last knot, where distance tables are zero, keeps rounding errors small.
        last_value = table[..., -2:].mean(-1, keepdims=True)
        values = last_value - increments[..., ::-1].cumsum(-1)[..., ::-1]
        return cls(values.astype(np.float32), bits[..., :-1] << 16 | bits[..., 1:])


def evaluate_curves_with_slopes(
    curves: Curves,
    position: Float[Array, "decoys *rows"],
    curve_index: Int[Array, "*rows"] | None = None,
) -> tuple[Float[Array, "decoys *rows"], Float[Array, "decoys *rows"]]:
    """Returns the value and the slope at `position`, which is counted in knots.

    Row k uses curve `curve_index[k]`, or curve k by default. Outside the outermost pieces, value
    and slope are those of the nearer end.
    """
    curve_count, piece_count = curves.slopes.shape
    if curve_index is None:
        curve_index = jnp.arange(curve_count)
    clipped = jnp.clip(position - 0.5, 0, piece_count - 1e-3)
    piece = clipped.astype(jnp.int32)
    fraction = clipped - piece
    index = piece + piece_count * curve_index
    word = take_rows(curves.slopes.ravel(), index)
    first_slope = jax.lax.bitcast_convert_type(word >> 16 << 16, jnp.float32)
    last_slope = jax.lax.bitcast_convert_type(word << 16, jnp.float32)
    slope = first_slope + fraction * (last_slope - first_slope)
    return take_rows(curves.values.ravel(), index) + fraction * (first_slope + slope) / 2, slope


@jax.custom_jvp
def evaluate_curves(
    curves: Curves, position: Float[Array, "decoys rows"]
) -> Float[Array, "decoys rows"]:
    """Returns the value of curve k at row k of `position`, differentiable by `position`."""
    return evaluate_curves_with_slopes(curves, position)[0]


@evaluate_curves.defjvp
def _differentiate_curves(primals: tuple[Curves, Array], tangents: tuple[Curves, Array]) -> tuple:
    value, slope = evaluate_curves_with_slopes(*primals)
    return value, slope * tangents[1]


def evaluate_surfaces(
    tables: Float[np.ndarray, "tables knots knots"],
    table_index: Int[Array, " rows"],
    first_position: Float[Array, "decoys rows"],
    second_position: Float[Array, "decoys rows"],
) -> Float[Array, "decoys rows"]:
    """Returns the biquadratic B-spline of `tables[table_index]` at positions counted in knots."""
    piece_count = tables.shape[1] - 2
    patches = np.lib.stride_tricks.sliding_window_view(tables, (3, 3), (1, 2))
    index, weights = table_index, []
    for position in (first_position, second_position):
        piece = jnp.clip((position - 0.5).astype(jnp.int32), 0, piece_count - 1)
        t = position - 0.5 - piece
        index = index * piece_count + piece
        weights.append((0.5 * (1 - t) ** 2, 0.5 + t * (1 - t), 0.5 * t**2))
    patch = take_rows(patches.reshape(-1, 3, 3), index)
    row_weights, column_weights = weights
    rows = [sum(column_weights[k] * patch[..., row, k] for k in range(3)) for row in range(3)]
    return row_weights[0] * rows[0] + row_weights[1] * rows[1] + row_weights[2] * rows[2]


def gather_pair_atoms(
    atoms: Mapping[int, Vec], pairs: Int[Array, "2 pairs"]
) -> list[dict[int, Vec]]:
    """Returns `atoms` at the first and at the second residues of `pairs`.

    The atoms of all decoys are transposed into one row per residue, so one copy gathers them.
    """
    stacked = jnp.stack([coordinate for atom in atoms.values() for coordinate in atom])
    rows = materialise(stacked.reshape(-1, stacked.shape[-1]).T)
    gathered = []
    for index in pairs:
        columns = materialise(materialise(take_rows(rows, index)).T)
        coordinates = materialise(jnp.unstack(columns.reshape(*stacked.shape[:2], -1)))
        gathered.append({key: Vec(*coordinates[3 * k : 3 * k + 3]) for k, key in enumerate(atoms)})
    return gathered


def sum_all_pairs(
    points: Vec, pair_function: PairFunction, *parameters: Array
) -> Float[Array, " decoys"]:
    """Returns the sum over i < j of `pair_function(distance, *parameters)`.

    `points` are decoys x residues. `parameters` are symmetric L x L matrices that give no energy
    on the diagonal. The gradient is one matrix product, several times faster than autodiff's.
    """
    stacked = jnp.stack(points, 1)
    constant = jax.lax.stop_gradient(stacked)
    vectors = Vec(*jnp.unstack(constant, axis=1))
    distance = (vectors.take(np.s_[:, :, None]) - vectors.take(np.s_[:, None])).norm()
    value, slope = pair_function(distance, *parameters)
    sums = jnp.pad(constant, ((0, 0), (0, 1), (0, 0)), constant_values=1) @ (slope / distance)
    gradient = sums[:, 3:] * constant - sums[:, :3]
    return _attach_gradient(value.sum((1, 2)) / 2, gradient, stacked)


def split_into_tiles(matrix: np.ndarray) -> np.ndarray:
    """Reshapes L x L to tiles x tiles x TILE_SIZE x TILE_SIZE."""
    tile_count = len(matrix) // TILE_SIZE
    return matrix.reshape(tile_count, TILE_SIZE, tile_count, TILE_SIZE).swapaxes(1, 2)


def find_neighbour_tiles(
    points: Float[Array, "decoys 3 residues"], cutoff: float | Array
) -> Bool[Array, "tiles tiles"]:
    """Returns the pairs of tiles whose bounding boxes are within `cutoff` in any decoy."""
    tiles = points.reshape(*points.shape[:2], -1, TILE_SIZE)
    lower, upper = materialise((tiles.min(-1), tiles.max(-1)))
    gap = jnp.maximum(lower[..., None] - upper[:, :, None], lower[:, :, None] - upper[..., None])
    gaps = Vec(*jnp.unstack(jnp.maximum(gap, 0), axis=1))
    return (gaps.dot(gaps) < cutoff**2).any(0)


def sum_neighbour_pairs(
    points: Vec,
    pair_function: PairFunction,
    *tiled_parameters: Array,
    cutoff: float | Array,
    long_range_mask: Bool[Array, "tiles tiles"],
) -> Float[Array, " decoys"]:
    """Equals `sum_all_pairs` if `pair_function` is 0 beyond `cutoff` outside `long_range_mask`.

    `tiled_parameters` come from `split_into_tiles`. The list of neighbouring tiles is rebuilt in
    every call and the loop runs over its actual length, so it is never stale and cannot overflow.
    """
    stacked = jnp.stack(points, 1)
    constant = jax.lax.stop_gradient(stacked)
    decoy_count, tile_count = len(stacked), len(long_range_mask)
    tile_mask = jnp.triu(find_neighbour_tiles(constant, cutoff) | long_range_mask)
    capacity = tile_count * (tile_count + 1) // 2 + _TILE_PAIRS_PER_CHUNK
    tile_pairs, pair_count = jnp.flatnonzero(tile_mask, size=capacity), tile_mask.sum()
    tiles = constant.reshape(decoy_count, 3, tile_count, TILE_SIZE).transpose(2, 1, 0, 3)

    def gather_chunk(rows: Array, index: Array) -> Array:
        # The chunk becomes the last axis, along which the arithmetic is vectorised.
        return materialise(jnp.moveaxis(materialise(take_rows(rows, index)), 0, -1))

    def add_chunk(chunk: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        total, gradient = state
        offset = chunk * _TILE_PAIRS_PER_CHUNK
        index = jax.lax.dynamic_slice_in_dim(tile_pairs, offset, _TILE_PAIRS_PER_CHUNK)
        row, column = jnp.divmod(index, tile_count)
        is_valid = offset + jnp.arange(_TILE_PAIRS_PER_CHUNK) < pair_count
        weight = is_valid * jnp.where(row == column, 0.5, 1)
        first, second = Vec(*gather_chunk(tiles, row)), Vec(*gather_chunk(tiles, column))
        difference = first.take(np.s_[:, :, None]) - second.take(np.s_[:, None])
        distance = difference.norm()
        parameters = [
            gather_chunk(parameter.reshape(-1, TILE_SIZE, TILE_SIZE), index)
            for parameter in tiled_parameters
        ]
        value, slope = pair_function(distance, *parameters)
        pair_gradient = difference * materialise(weight * slope / distance)
        for tile, axis, sign in ((row, 2, 1), (column, 1, -1)):
            # Adding slices fuses with the products, where a reduction would store them all.
            sums = [sum(jnp.unstack(coordinate, axis=axis)) for coordinate in pair_gradient]
            updates = jnp.moveaxis(materialise(sign * jnp.stack(sums)), -1, 0)
            gradient = gradient.at[tile].add(updates, mode="promise_in_bounds")
        return total + (weight * value).sum((1, 2, 3)), gradient

    chunk_count = -(-pair_count // _TILE_PAIRS_PER_CHUNK)
    initial_state = jnp.zeros(decoy_count), jnp.zeros_like(tiles)
    total, gradient = jax.lax.fori_loop(0, chunk_count, add_chunk, initial_state)
    return _attach_gradient(total, gradient.transpose(2, 1, 0, 3).reshape(stacked.shape), stacked)


def _attach_gradient(value: Array, gradient: Array, points: Array) -> Array:
    """Returns `value`, with `gradient` as its derivative by `points`."""
    return value + (gradient * (points - jax.lax.stop_gradient(points))).sum((1, 2))
