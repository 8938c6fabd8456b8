"""The two fits of a k-mer model, on strings sampled from a model of three letters."""

import dataclasses
import functools

import numpy as np
import pytest

from rdvp.core import alphabets
from rdvp.core.kmers import KmerModel, Terms
from rdvp.secondary import chains, counting, likelihood, log_odds


@functools.cache
def sample_dataset():
    """Returns a model that never emits c after a, profiles, and a sampled string for each."""
    rng, terms = np.random.default_rng(0), Terms.complete("abc", 3)
    scores = rng.normal(0, 0.5, len(terms)).astype(np.float32)
    scores[terms.kmers.index("ac")] = -30
    model = dataclasses.replace(KmerModel.create_neutral(terms), scores=scores)
    profiles = list(rng.dirichlet([2, 2, 2], (64, 63)))
    return model, profiles, [samples[:, 0] for samples in chains.sample_strings(model, profiles, 1)]


def test_log_odds_sum_to_the_markov_chain_probability():
    rng, terms = np.random.default_rng(0), Terms.complete("ab", 3)
    triples = rng.dirichlet(np.ones(8)).reshape(2, 2, 2)
    triples += triples.transpose(1, 2, 0) + triples.transpose(2, 0, 1)  # Makes it stationary.
    pairs = triples.sum(2)
    true_counts = 1000 * np.r_[pairs.sum(1), pairs.ravel(), triples.ravel()]
    scores, _ = log_odds.compare_counts(true_counts, np.full(len(terms), 1000.0), 2)
    string = [0, 1, 1, 0, 0, 0, 1]
    conditionals = [triples[*string[i : i + 3]] / pairs[*string[i : i + 2]] for i in range(5)]
    counts = counting.count_observed_terms(terms, [np.array(string)])
    assert np.exp(counts @ scores) / 2**7 == pytest.approx(pairs[0, 1] / 3 * np.prod(conditionals))


def test_zero_counts_follow_the_papers_rule():
    singles = [50, 50]
    true_counts = np.array([*singles, 50, 50, 0, 0], float)
    update, _ = log_odds.compare_counts(true_counts, np.array([*singles, 30, 30, 40, 0], float), 2)
    # A k-mer absent from one set counts as half an occurrence; absent from both, it scores 0.
    np.testing.assert_allclose(update[2:], np.log([5 / 3, 5 / 3, 0.5 / 40, 1]))
    rare_counts = np.array([*singles, 499, 500, 1, 0], float)
    assert log_odds.compare_counts(true_counts, rare_counts, 2)[0][4] == 0
    assert log_odds.compare_counts(rare_counts, true_counts, 2)[0][4] == 0


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 1e-3), ({"sample_count": 4}, 3e-3), ({"sample_count": 2, "sweeps": 30}, 6e-3)],
)
def test_log_odds_fit_converges(options, tolerance):
    _, profiles, strings = sample_dataset()
    fit = log_odds.iterate_fit(profiles, strings, "abc", 3, rounds=6, **options)
    (initial_model, initial_divergences), *_, (final_model, final_divergences) = fit
    assert initial_divergences[2] > 0.3 and max(final_divergences) < tolerance
    before = chains.compute_probability_per_residue(initial_model, profiles, strings)
    assert chains.compute_probability_per_residue(final_model, profiles, strings) > 1.15 * before


def test_maximum_likelihood_matches_counts_and_exceeds_the_true_model():
    true_model, profiles, strings = sample_dataset()
    terms, config = true_model.terms, likelihood.KmerConfig(prior=20, steps=300)
    fitted_model = likelihood.fit_model(KmerModel.create_neutral(terms), profiles, strings, config)
    expected_counts = counting.count_expected_terms(fitted_model, profiles, strings)
    observed_counts = counting.count_observed_terms(terms, strings)
    np.testing.assert_allclose(expected_counts, observed_counts, atol=2)
    baseline = chains.compute_probability_per_residue(true_model, profiles, strings)
    fitted = chains.compute_probability_per_residue(fitted_model, profiles, strings)
    assert baseline < fitted < 1.02 * baseline


def test_only_frequent_contexts_become_terms():
    terms = counting.select_frequent_terms(["aaaaaaaab?aaaab"], "ab", 4, 0.2)
    assert terms.kmers[6:] == ("aaa", "aab", "aaaa", "aaab")
    counts = counting.count_observed_terms(terms, [alphabets.encode_string("aaab?aab", "ab")])
    assert counts[6:].tolist() == [1, 2, 0, 1]
