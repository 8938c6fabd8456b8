"""Exact inference in a CRF over strings, in pure JAX.

    P(string) = exp(sum of its emissions + sum of its transitions' scores) / Z

`emissions` are log-scores, such as the logarithm of a profile. Where `mask` is false there is no
residue and the chain breaks, so a row may hold padding or several chains. The length is
unlimited; but float32 underflows on a path about 80 nats below the best, and overflows on a
transition that scores as much.
"""

import functools
from collections.abc import Callable
from typing import Any, Final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rdvp.secondary import forward_backward, primitives
from rdvp.secondary.automaton import Lattice
from rdvp.secondary.forward_backward import Emissions, Mask
from rdvp.secondary.primitives import StateWeights

Strings = Int[Array | np.ndarray, "batch residues"]
"""Indices into the alphabet, and -1 where there is no residue."""
_CHUNK_ROWS: Final = 64


def log_partition(lattice: Lattice, emissions: Emissions, mask: Mask) -> Float[Array, " batch"]:
    """Returns ln Z of each row. It is differentiable in reverse mode."""
    return forward_backward.compute_log_partition(lattice, emissions, mask)


@jax.jit
def log_probability(
    lattice: Lattice, emissions: Emissions, mask: Mask, strings: Strings
) -> Float[Array, " batch"]:
    """Returns ln P of each row's string."""
    emission_scores, term_scores = score_strings(lattice, emissions, mask, strings)
    return emission_scores + term_scores - log_partition(lattice, emissions, mask)


@jax.jit
def score_strings(
    lattice: Lattice, emissions: Emissions, mask: Mask, strings: Strings
) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
    """Returns the two parts of each string's score, in nats: its emissions, and its terms."""
    emission_scores = jnp.take_along_axis(emissions, strings[..., None], -1)[..., 0]
    term_scores = jnp.asarray(lattice.score)[strings, trace_states(lattice, strings, mask)]
    return jnp.where(mask, emission_scores, 0).sum(1), jnp.where(mask, term_scores, 0).sum(1)


@functools.partial(jax.jit, static_argnames="rows")
def posteriors(
    lattice: Lattice, emissions: Emissions, mask: Mask, rows: int = _CHUNK_ROWS
) -> Float[Array, "batch residues letters"]:
    """Returns each letter's probability at each residue, and zeros where `mask` is false.

    At most `rows` rows are computed at a time, which bounds the memory.
    """

    def compute_chunk(emissions: Array, mask: Array) -> Array:
        backward, _ = forward_backward.run_backward_pass(lattice, emissions, mask)
        return forward_backward.run_forward_pass(lattice, emissions, mask, backward)[0]

    return primitives.map_row_chunks(compute_chunk, rows, emissions, mask)


@jax.jit
def count_expected_transitions(
    lattice: Lattice, emissions: Emissions, mask: Mask
) -> Float[Array, "letters states"]:
    """Returns the expected count of each transition, summed over the batch."""

    def sum_log_partitions(score: Array) -> Array:
        return log_partition(Lattice(lattice.graph, score), emissions, mask).sum()

    return jax.grad(sum_log_partitions)(lattice.score)


@jax.jit
def viterbi(lattice: Lattice, emissions: Emissions, mask: Mask) -> Strings:
    """Returns the string of the highest score, with -1 where `mask` is false."""
    columns = forward_backward.split_into_columns(emissions, mask)
    graph = lattice.graph

    def read_column(suffix: StateWeights, column: tuple[Array, Array]) -> tuple[Array, Array]:
        column_emissions, has_next = column
        best = primitives.gather_rows(column_emissions, graph.letter)
        best += jnp.where(has_next, suffix, 0)
        best -= best.max(0)
        return primitives.maximise_scored_rows(best, graph.successor, lattice.score), best

    def select_letter(state: Array, best: StateWeights) -> Array:
        scores, successor_scores = _look_up_successors(lattice, state, best)
        return (scores + successor_scores).argmax(0)

    zeros = jnp.zeros((len(graph.letter), len(mask)), columns.emissions.dtype)
    inputs = columns.emissions, columns.has_next
    _, best_suffix_scores = jax.lax.scan(read_column, zeros, inputs, reverse=True)
    return _run_automaton(lattice, mask, select_letter, best_suffix_scores)[0]


@functools.partial(jax.jit, static_argnames="count")
def sample(
    lattice: Lattice, emissions: Emissions, mask: Mask, key: PRNGKeyArray, count: int
) -> Int[Array, "count batch residues"]:
    """Returns `count` exact, independent samples for each row."""

    def sample_letter(state: Array, column: tuple[StateWeights, PRNGKeyArray]) -> Array:
        column_backward, column_key = column
        scores, successor_weights = _look_up_successors(lattice, state, column_backward)
        cumulative = jnp.cumsum(jnp.exp(scores) * successor_weights, 0)
        threshold = cumulative[-1] * jax.random.uniform(column_key, state.shape)
        return (cumulative[:-1] <= threshold).sum(0)

    backward, _ = forward_backward.run_backward_pass(lattice, emissions, mask)
    columns = backward, jax.random.split(key, mask.shape[1])
    return _run_automaton(lattice, mask, sample_letter, columns, (count,))[0]


@jax.jit
def trace_states(lattice: Lattice, strings: Strings, mask: Mask) -> Int[Array, "batch residues"]:
    """Returns the state in which each letter is read."""
    return _run_automaton(lattice, mask, lambda _, letter: letter, jnp.asarray(strings).T)[1]


def _run_automaton(
    lattice: Lattice,
    mask: Mask,
    select_letter: Callable[[Array, Any], Array],
    columns: Any,
    sample_shape: tuple[int, ...] = (),
) -> tuple[Int[Array, "... batch residues"], Int[Array, "... batch residues"]]:
    """Returns the letters that `select_letter(state, column)` emits, and the states passed."""
    successor = jnp.asarray(lattice.graph.successor)

    def read_column(state: Array, inputs: Any) -> tuple[Array, Any]:
        is_residue, column = inputs
        letter = select_letter(state, column)
        next_state = jnp.where(is_residue, successor[letter, state], 0)
        return next_state, (jnp.where(is_residue, letter, -1), state)

    start = jnp.zeros((*sample_shape, len(mask)), jnp.int32)
    _, (letters, states) = jax.lax.scan(read_column, start, (jnp.asarray(mask).T, columns))
    return jnp.moveaxis(letters, 0, -1), jnp.moveaxis(states, 0, -1)


def _look_up_successors(
    lattice: Lattice, state: Array, values: StateWeights
) -> tuple[Float[Array, "letters ... batch"], Float[Array, "letters ... batch"]]:
    """For each letter read in `state`: the transition's score, and `values` at its target."""
    targets = jnp.asarray(lattice.graph.successor)[:, state]
    return jnp.asarray(lattice.score)[:, state], values[targets, jnp.arange(values.shape[1])]
