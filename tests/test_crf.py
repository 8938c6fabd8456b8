"""The CRF against full enumeration, on models small enough for that."""

import functools
import itertools
import re

import jax
import numpy as np
import pytest
from scipy import special

from rdvp.core import alphabets
from rdvp.core.errors import InputError
from rdvp.core.kmers import KmerModel, Terms
from rdvp.core.packing import pack_chains
from rdvp.secondary import chains, counting, crf, mcmc, primitives
from rdvp.secondary.automaton import compile_terms

MODELS = {
    "k=1": Terms.complete("ab", 1),
    "k=3": Terms.complete("abc", 3),
    "sparse": Terms("abc", ("a", "bc", "cab", "abab", "bcbca", "ccccc")),
    "lengths": Terms("abc", ("ab", "cca"), (("ab", 4), ("c", 2))),
}
MASK = np.array([[1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 1, 1, 0], [0, 0, 1, 1, 1, 1, 1]], bool)


def count_terms_by_regex(terms, string):
    counts = [len(re.findall(f"(?={kmer})", string)) for kmer in terms.kmers]
    for letters, limit in terms.segments:
        runs = [len(run) for run in re.findall(f"[{letters}]+", string)]
        counts += [sum(run >= length for run in runs) for length in range(1, limit)]
        counts.append(sum(max(run - limit + 1, 0) for run in runs))
    return counts


class Enumeration:
    """The distribution over every string of one row."""

    def __init__(self, terms, scores, emissions, mask):
        codes = [range(len(terms.alphabet)) if is_residue else [-1] for is_residue in mask]
        self.strings = np.array(list(itertools.product(*codes)))
        texts = [alphabets.decode_string(string, terms.alphabet) for string in self.strings]
        self.counts = np.array([count_terms_by_regex(terms, text) for text in texts])
        totals = self.counts @ scores + emissions[np.arange(len(mask)), self.strings] @ mask
        self.log_partition = special.logsumexp(totals)
        self.probabilities = np.exp(totals - self.log_partition)
        self.expected_counts = self.probabilities @ self.counts
        one_hot = self.strings[..., None] == np.arange(len(terms.alphabet))
        self.posterior = np.einsum("s,sla->la", self.probabilities, one_hot)


@functools.cache
def build_problem(name):
    terms, rng = MODELS[name], np.random.default_rng(len(name))
    scores = rng.normal(0, 0.7, len(terms)).astype(np.float32)
    emissions = rng.normal(size=(*MASK.shape, len(terms.alphabet))).astype(np.float32)
    rows = [Enumeration(terms, scores, *row) for row in zip(emissions, MASK, strict=True)]
    return terms, scores, (compile_terms(terms).weigh(scores), emissions, MASK), rows


@pytest.mark.parametrize("name", MODELS)
def test_exact_inference_matches_enumeration(name):
    _, _, inputs, rows = build_problem(name)
    log_partitions = [row.log_partition for row in rows]
    np.testing.assert_allclose(crf.log_partition(*inputs), log_partitions, atol=1e-4)
    posteriors = crf.posteriors(*inputs, rows=2)
    np.testing.assert_allclose(posteriors, [row.posterior for row in rows], atol=1e-5)
    best_strings = np.array([row.strings[row.probabilities.argmax()] for row in rows])
    np.testing.assert_array_equal(crf.viterbi(*inputs), best_strings)
    probabilities = np.exp(crf.log_probability(*inputs, best_strings))
    np.testing.assert_allclose(probabilities, [row.probabilities.max() for row in rows], rtol=1e-4)


@pytest.mark.parametrize("name", ["sparse", "lengths"])
def test_log_partition_gradients_are_expected_counts_and_posteriors(name):
    terms, scores, (_, emissions, _), rows = build_problem(name)
    weights = np.array([1, -2, 0.5])

    def sum_log_partitions(scores, emissions):
        return crf.log_partition(compile_terms(terms).weigh(scores), emissions, MASK) @ weights

    by_score, by_emission = jax.jit(jax.grad(sum_log_partitions, (0, 1)))(scores, emissions)
    np.testing.assert_allclose(by_score, weights @ [row.expected_counts for row in rows], atol=1e-4)
    posteriors = np.array([row.posterior for row in rows])
    np.testing.assert_allclose(by_emission, weights[:, None, None] * posteriors, atol=1e-5)
    mapped = jax.vmap(sum_log_partitions, (0, None))(np.stack([scores, 0 * scores]), emissions)
    assert mapped[0] == pytest.approx(weights @ [row.log_partition for row in rows], abs=1e-3)


@pytest.mark.parametrize("name", ["k=3", "lengths"])
@pytest.mark.parametrize("sampler", [crf.sample, mcmc.sample_metropolis, mcmc.sample_gibbs])
def test_samples_follow_the_distribution(name, sampler):
    terms, _, (lattice, emissions, _), rows = build_problem(name)
    key, count = jax.random.key(0), 3000
    if sampler is crf.sample:
        samples = sampler(lattice, emissions, MASK, key, count)
    else:
        repeated = np.tile(emissions, (count, 1, 1)), np.tile(MASK, (count, 1))
        sweeps = 600 if sampler is mcmc.sample_metropolis else 150
        samples = sampler(lattice, *repeated, key, terms.max_span, sweeps).reshape(count, 3, -1)
    posterior = mcmc.estimate_posterior(samples, len(terms.alphabet))
    np.testing.assert_allclose(posterior, [row.posterior for row in rows], atol=0.035)
    counts = counting.count_observed_terms(terms, list(np.asarray(samples[:, 1]))) / count
    np.testing.assert_allclose(counts, rows[1].expected_counts, atol=0.06)


@pytest.mark.parametrize("sampler", [mcmc.sample_metropolis, mcmc.sample_gibbs])
def test_mcmc_program_size_is_independent_of_term_span(sampler):
    """Unrolled over a span of 64 residues, the program takes minutes to compile."""
    _, _, inputs, _ = build_problem("lengths")
    short, long = (sampler.lower(*inputs, jax.random.key(0), span, 1).as_text() for span in (7, 64))
    assert len(long) < 1.1 * len(short)


def test_inference_is_exact_at_ten_thousand_residues():
    terms, rng = Terms.complete("abc", 2), np.random.default_rng(0)
    scores, emissions = rng.normal(0, 6, 12), rng.normal(-40, 15, (1, 10_000, 3))
    pair_scores, letter_scores = scores[3:].reshape(3, 3), emissions[0] + scores[:3]
    forward, backward = letter_scores.copy(), np.zeros_like(letter_scores)
    for i in range(1, len(letter_scores)):
        forward[i] += np.logaddexp.reduce(forward[i - 1, :, None] + pair_scores, 0)
        backward[-i - 1] = np.logaddexp.reduce(pair_scores + letter_scores[-i] + backward[-i], 1)
    inputs = compile_terms(terms).weigh(scores), emissions, np.ones((1, 10_000), bool)
    assert crf.log_partition(*inputs)[0] == pytest.approx(special.logsumexp(forward[-1]), 1e-5)
    posterior = special.softmax(forward + backward, 1)
    np.testing.assert_allclose(crf.posteriors(*inputs)[0], posterior, atol=1e-4)
    sample = crf.sample(*inputs, jax.random.key(0), 1)[0]
    assert crf.log_probability(*inputs, crf.viterbi(*inputs)) > crf.log_probability(*inputs, sample)


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_inference_lowers_for_every_platform(platform):
    terms, _, (lattice, emissions, mask), _ = build_problem("lengths")

    def run_all_algorithms(emissions, mask, seed):
        inputs, key = (lattice, emissions, mask), jax.random.key(seed)
        return (
            crf.posteriors(*inputs),
            crf.count_expected_transitions(*inputs),
            crf.log_probability(*inputs, crf.viterbi(*inputs)),
            crf.sample(*inputs, key, 2),
            mcmc.sample_metropolis(*inputs, key, terms.max_span, 1),
            mcmc.sample_gibbs(*inputs, key, terms.max_span, 1),
        )

    export = jax.export.export(jax.jit(run_all_algorithms), platforms=[platform])
    exported = export(emissions, mask, 0)
    assert exported.platforms == (platform,) and "stablehlo.while" in exported.mlir_module()


def test_batched_posteriors_equal_single_chain_posteriors():
    terms, scores, _, _ = build_problem("lengths")
    rng = np.random.default_rng(0)
    model = KmerModel(terms, scores, "abc", rng.normal(0, 0.5, (5, 3, 3)).astype(np.float32))
    profiles = [rng.dirichlet([1, 1, 1], length) for length in (1, 200, 50, 3, 256, 30)]
    for profile, batched in zip(profiles, chains.compute_posteriors(model, profiles), strict=True):
        (single,) = chains.compute_posteriors(model, [profile])
        np.testing.assert_allclose(batched, single, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_packing_round_trips_and_keeps_the_gap(seed):
    lengths = np.random.default_rng(seed).integers(1, 600, 40)
    arrays = [np.full(length, index + 1) for index, length in enumerate(lengths)]
    unpacked = {}
    for packing in pack_chains(lengths.tolist(), 3, gap=4):
        packed = packing.pack(arrays)
        unpacked |= packing.unpack(packed)
        for offset in range(1, 5):
            left, right = packed[:, :-offset], packed[:, offset:]
            assert ((left == right) | (left * right == 0)).all()
    assert all(np.array_equal(unpacked[index], array) for index, array in enumerate(arrays))


def test_model_with_too_many_states_is_rejected():
    kmers = tuple(f"{number:017b}" for number in range(99_999))
    with pytest.raises(InputError, match="states"):
        compile_terms(Terms("01", kmers))


def test_gather_primitives_match_numpy():
    rng = np.random.default_rng(0)
    table = jax.numpy.asarray(rng.normal(size=(9, 4)))
    # Few targets, so that their incoming transitions overflow into further groups.
    successor, weights = rng.integers(1, 3, (3, 9)), rng.random((3, 9))
    gathered = np.asarray(table)[successor]
    weighted_sums = primitives.sum_weighted_rows(table, successor, weights)
    np.testing.assert_allclose(weighted_sums, (weights[..., None] * gathered).sum(0), atol=1e-5)
    maxima = primitives.maximise_scored_rows(table, successor, weights)
    np.testing.assert_allclose(maxima, (weights[..., None] + gathered).max(0), atol=1e-5)

    expected = np.zeros(table.shape)
    np.add.at(expected, successor, weights[..., None] * np.asarray(table))
    incoming = primitives.group_incoming_transitions(successor)
    assert len(incoming.overflow_states) > 0
    propagated = primitives.build_propagator(incoming, weights)(table)
    np.testing.assert_allclose(propagated, expected, atol=1e-5)


@pytest.mark.parametrize("chunk_size", [1, 3, 64])
def test_row_chunks_match_one_call(chunk_size):
    values = np.arange(14.0).reshape(7, 2)
    chunked = primitives.map_row_chunks(
        lambda x, y: x * y[:, None], chunk_size, values, values[:, 0]
    )
    np.testing.assert_array_equal(chunked, values * values[:, :1])


def test_dropout_has_its_rate_and_preserves_the_mean():
    outputs = primitives.apply_dropout(jax.numpy.ones((333, 101)), 0.25, jax.random.key(0))
    assert (outputs == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert outputs.mean() == pytest.approx(1, abs=0.015)
