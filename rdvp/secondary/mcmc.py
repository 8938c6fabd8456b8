"""Metropolis and Gibbs sampling of a CRF, which need no partition function.

The arguments are those of `crf`. `max_span` is that of the model's terms, and `sweeps` the
number of mutations for each column. Each row is one Markov chain, so repeat rows for more samples.
"""

import functools
from collections.abc import Callable
from typing import Final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rdvp.secondary.automaton import Lattice
from rdvp.secondary.crf import Strings
from rdvp.secondary.forward_backward import Emissions, Mask

_MAX_UNROLLED_LETTERS: Final = 3
"""Enough for k = 4. XLA's compile time grows steeply with a chain of dependent gathers."""

_StateAndScore = tuple[Array, Array]
_Scorer = Callable[[Int[Array, "candidates batch"]], Float[Array, "candidates batch"]]
_Kernel = Callable[[_Scorer, Int[Array, " batch"], PRNGKeyArray], Int[Array, " batch"]]


@functools.partial(jax.jit, static_argnames="max_span")
def sample_metropolis(
    lattice: Lattice,
    emissions: Emissions,
    mask: Mask,
    key: PRNGKeyArray,
    max_span: int,
    sweeps: int,
) -> Strings:
    """Proposes uniform letters, and returns the last state. Madera et al. use 1,000 sweeps."""

    def update_letter(score_letters: _Scorer, current: Array, key: PRNGKeyArray) -> Array:
        letter_uniform, acceptance_uniform = jax.random.uniform(key, (2, len(current)))
        proposal = (letter_uniform * emissions.shape[-1]).astype(current.dtype)
        current_score, proposal_score = score_letters(jnp.stack([current, proposal]))
        is_accepted = acceptance_uniform < jnp.exp(proposal_score - current_score)
        return jnp.where(is_accepted, proposal, current)

    return _run_markov_chains(update_letter, lattice, emissions, mask, key, max_span, sweeps)


@functools.partial(jax.jit, static_argnames="max_span")
def sample_gibbs(
    lattice: Lattice,
    emissions: Emissions,
    mask: Mask,
    key: PRNGKeyArray,
    max_span: int,
    sweeps: int,
) -> Strings:
    """Samples letters from their distribution given all others, and returns the last state."""

    def update_letter(score_letters: _Scorer, current: Array, key: PRNGKeyArray) -> Array:
        candidates = jnp.arange(emissions.shape[-1])[:, None]
        return jax.random.categorical(key, score_letters(candidates), 0)

    return _run_markov_chains(update_letter, lattice, emissions, mask, key, max_span, sweeps)


def estimate_posterior(
    samples: Int[Array | np.ndarray, "count ..."], letter_count: int
) -> Float[Array, "... letters"]:
    """Returns each letter's frequency in `samples`. Its argmax is the paper's sampled posterior."""
    return jax.nn.one_hot(samples, letter_count).mean(0)


def _run_markov_chains(
    update_letter: _Kernel,
    lattice: Lattice,
    emissions: Emissions,
    mask: Mask,
    key: PRNGKeyArray,
    max_span: int,
    sweeps: int,
) -> Strings:
    """Starts from a sample of the profile. Each step mutates one random column of every row."""
    row_count, length, letter_count = emissions.shape
    margin = max_span - 1
    # An extra letter marks a chain break: it scores 0 and leads to the initial state.
    break_letter = letter_count
    successor = jnp.pad(lattice.graph.successor, ((0, 1), (0, 0)))
    score = jnp.pad(lattice.score, ((0, 1), (0, 0)))
    column_emissions = jnp.transpose(emissions, (1, 2, 0))
    initial_key, key = jax.random.split(key)
    initial = jnp.where(mask, jax.random.categorical(initial_key, emissions), break_letter).T

    def read_letters(start: _StateAndScore, letters: Array) -> _StateAndScore:
        def read_letter(carry: _StateAndScore, letter: Array) -> tuple[_StateAndScore, None]:
            state, total = carry
            return (successor[letter, state], total + score[letter, state]), None

        return jax.lax.scan(read_letter, start, letters, unroll=_MAX_UNROLLED_LETTERS)[0]

    def mutate_column(step: int, strings: Array) -> Array:
        column_key, letter_key = jax.random.split(jax.random.fold_in(key, step))
        column = jax.random.randint(column_key, (), 0, length)
        window = jax.lax.dynamic_slice_in_dim(strings, column, 2 * margin + 1)
        initial_state = jnp.zeros(row_count, jnp.int32), jnp.zeros(row_count, score.dtype)
        prefix_state, _ = read_letters(initial_state, window[:margin])

        def score_letters(candidates: Array) -> Array:
            total = column_emissions[column, candidates, jnp.arange(row_count)]
            total += score[candidates, prefix_state]
            return read_letters((successor[candidates, prefix_state], total), window[max_span:])[1]

        current = window[margin]
        updated = update_letter(score_letters, current, letter_key)
        return strings.at[column + margin].set(jnp.where(current == break_letter, current, updated))

    padded = jnp.pad(initial, ((margin, margin), (0, 0)), constant_values=break_letter)
    final = jax.lax.fori_loop(0, sweeps * length, mutate_column, padded)
    return jnp.where(mask, final[margin : margin + length].T, -1)
