"""Array operations of the CRF and the profile network, written to run fast on a CPU.

Each equals a line or two of NumPy, which its docstring gives and the tests compare it with.
Arrays over states have the batch as their last axis, which keeps gathers contiguous.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

StateWeights = Float[Array, "states batch"]
"""A value for each state of each row of a batch."""
_Indices = Int[Array | np.ndarray, "slots outputs"]
_Values = Float[Array | np.ndarray, "slots outputs"]


def gather_rows(table: Array, indices: Int[Array | np.ndarray, " outputs"]) -> Array:
    """Returns `table[indices]`, without bounds checks."""
    return table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _gather_slots(
    table: StateWeights, indices: _Indices, values: _Values
) -> Iterable[tuple[Array, Array]]:
    """Unrolls the slots, because XLA's CPU back end cannot vectorise over a gathered axis."""
    for slot_indices, slot_values in zip(indices, values, strict=True):
        yield jnp.asarray(slot_values)[:, None], gather_rows(table, slot_indices)


def sum_weighted_rows(
    table: StateWeights, indices: _Indices, weights: _Values
) -> Float[Array, "outputs batch"]:
    """Returns `(weights[..., None] * table[indices]).sum(0)`."""
    products = (weight * rows for weight, rows in _gather_slots(table, indices, weights))
    return functools.reduce(jnp.add, products)


def maximise_scored_rows(
    table: StateWeights, indices: _Indices, scores: _Values
) -> Float[Array, "outputs batch"]:
    """Returns `(scores[..., None] + table[indices]).max(0)`."""
    sums = (score + rows for score, rows in _gather_slots(table, indices, scores))
    return functools.reduce(jnp.maximum, sums)


class IncomingTransitions(NamedTuple):
    """The transitions into each state, in fixed-size groups, so that a scatter becomes a gather."""

    groups: Int[Array | np.ndarray, "slots groups"]
    """Flat indices of a successor table. Group n is the first group of state n. An empty slot
    holds the number of transitions."""
    overflow_states: Int[Array | np.ndarray, " overflow_groups"]
    """The target state of each further group."""


def group_incoming_transitions(successor: Int[np.ndarray, "letters states"]) -> IncomingTransitions:
    """Inverts a successor table."""
    slot_count, state_count = len(successor) + 1, successor.shape[1]
    transitions = np.argsort(successor.ravel(), kind="stable")
    targets = successor.ravel()[transitions]
    rank = np.arange(len(transitions)) - np.searchsorted(targets, targets)
    starts_overflow = (rank % slot_count == 0) & (rank > 0)
    group = np.where(rank < slot_count, targets, state_count + np.cumsum(starts_overflow) - 1)
    groups = np.full((slot_count, state_count + starts_overflow.sum()), len(transitions), np.int32)
    groups[rank % slot_count, group] = transitions
    return IncomingTransitions(groups, targets[starts_overflow])


def build_propagator(
    incoming: IncomingTransitions, transition_weights: Float[Array, "letters states"]
) -> Callable[[StateWeights], StateWeights]:
    """Returns a function of `x` for `np.add.at(zeros, successor, weights[..., None] * x)`."""
    state_count = transition_weights.shape[1]
    sources = incoming.groups % state_count
    weights = jnp.append(transition_weights, 0)[incoming.groups]

    def propagate(state_weights: StateWeights) -> StateWeights:
        sums = sum_weighted_rows(state_weights, sources, weights)
        overflow = sums[:state_count].at[incoming.overflow_states]
        return overflow.add(sums[state_count:], indices_are_sorted=True)

    return propagate


def map_row_chunks(
    function: Callable[..., Array], chunk_size: int, *arrays: Shaped[Array | np.ndarray, "rows ..."]
) -> Shaped[Array, "rows ..."]:
    """Returns `function(*arrays)`, computed on at most `chunk_size` rows at a time.

    That bounds the memory and suits a CPU's cache. Padding rows are zero.
    """
    row_count = len(arrays[0])
    chunk_count = -(-row_count // chunk_size)

    def split_rows(array: Array | np.ndarray) -> Array:
        padding = [(0, -row_count % chunk_count)] + (array.ndim - 1) * [(0, 0)]
        return jnp.pad(array, padding).reshape(chunk_count, -1, *array.shape[1:])

    outputs = jax.lax.map(lambda chunk: function(*chunk), tuple(map(split_rows, arrays)))
    return outputs.reshape(-1, *outputs.shape[2:])[:row_count]


def apply_dropout(values: Array, rate: float, key: PRNGKeyArray) -> Array:
    """Returns `values * (uniform >= rate) / (1 - rate)`, with `rate` resolved to 1/256.

    Eight random bits for each value cost a quarter of a random float.
    """
    words = jax.random.bits(key, (-(-values.size // 4),))
    samples = jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[: values.size]
    return values * (samples.reshape(values.shape) >= round(256 * rate)) / (1 - rate)
