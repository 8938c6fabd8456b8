"""Counts a model's terms, in strings and in expectation, and selects the frequent ones."""

import collections
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from rdvp.core import alphabets
from rdvp.core.kmers import KmerModel, Terms
from rdvp.core.packing import pack_chains
from rdvp.secondary import chains, crf
from rdvp.secondary.automaton import compile_terms


def count_observed_terms(terms: Terms, strings: chains.Strings) -> Float[np.ndarray, " terms"]:
    """Counts each term's occurrences in `strings` that span no chain break."""
    automaton = compile_terms(terms)
    lattice = automaton.weigh(np.zeros(len(terms)))
    transition_counts = np.zeros(lattice.score.shape)
    for packing in pack_chains(list(map(len, strings)), 256):
        letters = packing.pack(strings, -1)
        mask = letters >= 0
        states = np.asarray(crf.trace_states(lattice, letters, mask))
        np.add.at(transition_counts, (letters[mask], states[mask]), 1)
    return automaton.count_terms(transition_counts, len(terms))


def count_expected_terms(
    model: KmerModel, profiles: chains.Profiles, strings: chains.Strings
) -> Float[np.ndarray, " terms"]:
    """Returns each term's exact expected count, over the residues that `strings` label."""
    lattice = chains.build_lattice(model)
    transition_counts = np.zeros(lattice.score.shape)
    for _, batch in chains.iterate_batches(model, profiles, strings):
        emissions = chains.compute_emissions(model.emission_weights, batch.log_profile)
        batch_counts = crf.count_expected_transitions(lattice, emissions, batch.mask)
        transition_counts += np.asarray(batch_counts)
    return compile_terms(model.terms).count_terms(transition_counts, len(model.terms))


def select_frequent_terms(
    strings: Sequence[str],
    alphabet: str,
    k: int,
    min_frequency: float,
    segments: tuple[tuple[str, int], ...] = (),
) -> Terms:
    """Returns all letters and pairs, and each frequent context extended by every letter.

    A context has under `k` letters, and is frequent if it starts at a fraction `min_frequency` of
    the residues. Only those become states, so `k` can be large. Extensions that never occur get
    terms too, so that the fit can penalise them.
    """
    text = alphabets.UNKNOWN.join(strings)
    kmers = [*Terms.complete(alphabet, min(k, 2)).kmers]
    for length in range(2, k):
        starts = range(len(text) - length + 1)
        counts = collections.Counter(text[start : start + length] for start in starts)
        contexts = sorted(
            context
            for context, count in counts.items()
            if count >= min_frequency * len(text) and alphabets.UNKNOWN not in context
        )
        kmers += [context + letter for context in contexts for letter in alphabet]
    return Terms(alphabet, tuple(kmers), segments)
