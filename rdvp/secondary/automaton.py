"""Compiles a model's terms into a finite automaton that reads a string letter by letter.

A state holds the longest suffix of the string that is a prefix of some longer k-mer, and the
length of the current segment. With every k-mer these are Madera et al.'s "sticky ends". With
only the k-mers that occur, far fewer states give the same exact sums.
"""

import functools
import itertools
from collections.abc import Callable, Hashable
from typing import Final, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rdvp.core.errors import InputError
from rdvp.core.kmers import Terms
from rdvp.secondary.primitives import IncomingTransitions, group_incoming_transitions

MAX_STATES: Final = 50_000
"""The limit on an automaton's size, which bounds the CRF's memory."""


class Graph(NamedTuple):
    """States and the transitions between them. A chain starts in state 0."""

    successor: Int[Array | np.ndarray, "letters states"]
    """The state that follows each state after each letter."""
    letter: Int[Array | np.ndarray, " states"]
    """The one letter that leads to each state."""
    incoming: IncomingTransitions
    """The inverse of `successor`."""


class Lattice(NamedTuple):
    """A graph with a score, in nats, for each transition."""

    graph: Graph
    score: Float[Array | np.ndarray, "letters states"]


class Automaton(NamedTuple):
    """A graph with the terms that each transition completes."""

    graph: Graph
    term_indices: Int[np.ndarray, "slots letters states"]
    """An empty slot holds the number of terms."""

    def weigh(self, scores: Float[Array | np.ndarray, " terms"]) -> Lattice:
        """Sums the terms' `scores` for each transition. Uses JAX only for a JAX array."""
        array_module = np if isinstance(scores, np.ndarray) else jnp
        padded_scores = array_module.pad(scores, (0, 1))
        return Lattice(self.graph, padded_scores[self.term_indices].sum(0))

    def count_terms(
        self, transition_counts: Float[np.ndarray, "letters states"], term_count: int
    ) -> Float[np.ndarray, " terms"]:
        """Returns the count of each term, given the count of each transition."""
        weights = np.broadcast_to(transition_counts, self.term_indices.shape)
        counts = np.bincount(self.term_indices.ravel(), weights.ravel(), term_count + 1)
        return counts[:term_count]


def build_automaton[State: Hashable](
    alphabet: str,
    initial_state: State,
    read_letter: Callable[[State, str], tuple[State, list[int]]],
    term_count: int,
) -> Automaton:
    """Enumerates the reachable states, breadth first.

    `read_letter` returns the next state and the indices of the terms that the letter completes.
    """
    states = [initial_state]
    state_indices = {initial_state: 0}
    entry_codes = [0]
    successors, completed_terms = [], []
    for state in states:
        for code, letter in enumerate(alphabet):
            next_state, term_indices = read_letter(state, letter)
            if next_state not in state_indices:
                state_indices[next_state] = len(states)
                states.append(next_state)
                entry_codes.append(code)
            successors.append(state_indices[next_state])
            completed_terms.append(term_indices)
        if len(states) > MAX_STATES:
            raise InputError(f"the k-mer model needs more than {MAX_STATES:,} states")

    shape = len(states), len(alphabet)
    successor = np.array(successors, np.int32).reshape(shape).T.copy()
    graph = Graph(successor, np.array(entry_codes, np.int32), group_incoming_transitions(successor))
    slots = np.array([*itertools.zip_longest(*completed_terms, fillvalue=term_count)], np.int32)
    return Automaton(graph, slots.reshape(-1, *shape).swapaxes(1, 2))


@functools.lru_cache(maxsize=8)
def compile_terms(terms: Terms) -> Automaton:
    """Returns the automaton whose transitions complete each occurrence of each term once."""
    kmer_indices = {kmer: index for index, kmer in enumerate(terms.kmers)}
    contexts = {kmer[:length] for kmer in terms.kmers for length in range(1, len(kmer))}
    contexts.update(terms.alphabet)
    segment_by_letter: dict[str, tuple[str, int, int]] = {}
    term_offset = len(terms.kmers)
    for letters, limit in terms.segments:
        segment_by_letter |= dict.fromkeys(letters, (letters, limit, term_offset))
        term_offset += limit

    def read_letter(state: tuple[str, int], letter: str) -> tuple[tuple[str, int], list[int]]:
        context, previous_length = state
        suffixes = [context[start:] + letter for start in range(len(context) + 1)]
        term_indices = [kmer_indices[suffix] for suffix in suffixes if suffix in kmer_indices]
        run_length = 0
        if letter in segment_by_letter:
            letters, limit, offset = segment_by_letter[letter]
            run_length = previous_length + 1 if context and context[-1] in letters else 1
            term_indices.append(offset + run_length - 1)
            run_length = min(run_length, limit - 1)
        next_context = next(suffix for suffix in suffixes if suffix in contexts)
        return (next_context, run_length), term_indices

    return build_automaton(terms.alphabet, ("", 0), read_letter, len(terms))
