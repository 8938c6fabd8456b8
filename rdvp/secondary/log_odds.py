"""Madera et al.'s fit: add to each k-mer its log-odds in true strings less that in the model's.

The log-odds of a k-mer a, in a set of strings with k-mer frequencies f, is

    S(a) = ln f(a) - ln(f(a[:-1]) * f(a[1:]) / f(a[1:-1]))
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from rdvp.core.kmers import KmerModel, Terms
from rdvp.secondary import chains, counting

_Table = Float[np.ndarray, "*letters"]
"""One axis for each letter of the k-mers."""


def _split_by_length(counts: Float[np.ndarray, " terms"], letter_count: int) -> list[_Table]:
    """Splits the counts of `Terms.complete` into a table for each k."""
    tables: list[_Table] = []
    while len(counts):
        shape = (len(tables) + 1) * (letter_count,)
        table, counts = np.split(counts, [np.prod(shape)])
        tables.append(table.reshape(shape))
    return tables


def _divide_or_zero(numerator: _Table, denominator: _Table) -> _Table:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)


def _predict_frequencies(shorter_tables: list[_Table]) -> _Table:
    """Returns the k-mer frequencies of the Markov chain that the shorter k-mers define."""
    if not shorter_tables:
        return np.ones(())
    overlap = shorter_tables[-2] if len(shorter_tables) > 1 else np.ones(())
    return _divide_or_zero(shorter_tables[-1][..., None] * shorter_tables[-1], overlap[..., None])


def compare_counts(
    true_counts: Float[np.ndarray, " terms"],
    model_counts: Float[np.ndarray, " terms"],
    letter_count: int,
) -> tuple[Float[np.ndarray, " terms"], list[float]]:
    """Returns S(a|true) - S(a|model) of each term, and the KL divergence for each k, in nats.

    The counts are of `Terms.complete`. A k-mer absent from both sets has a difference of 0. Absent
    from one, it gets the frequency that makes the difference 0, but at most that of half an
    occurrence.
    """
    imputed: tuple[list[_Table], list[_Table]] = [], []
    differences, divergences = [], []
    true_tables = _split_by_length(true_counts, letter_count)
    model_tables = _split_by_length(model_counts, letter_count)
    for counts in zip(true_tables, model_tables, strict=True):
        totals = [max(table.sum(), 1) for table in counts]
        observed = [table / total for table, total in zip(counts, totals, strict=True)]
        expected = [_predict_frequencies(tables) for tables in imputed]
        for this, other in ((0, 1), (1, 0)):
            neutral = _divide_or_zero(observed[other] * expected[this], expected[other])
            pseudo_frequency = np.minimum(neutral, 0.5 / totals[this])
            imputed[this].append(np.where(observed[this] > 0, observed[this], pseudo_frequency))

        true, model = imputed[0][-1], imputed[1][-1]
        odds_ratio = _divide_or_zero(true * expected[1], model * expected[0])
        differences.append(np.log(np.where(odds_ratio > 0, odds_ratio, 1)).ravel())
        support = (true > 0) & (model > 0)
        true, model = true[support] / true.sum(), model[support] / model.sum()
        divergences.append(float((true * np.log(true / model)).sum()))
    return np.concatenate(differences), divergences


def iterate_fit(
    profiles: chains.Profiles,
    strings: chains.Strings,
    alphabet: str,
    k: int = 4,
    *,
    profile_alphabet: str = "",
    rounds: int = 15,
    sample_count: int = 0,
    sweeps: int = 0,
) -> Iterator[tuple[KmerModel, list[float]]]:
    """Yields the neutral model and that of each round, with its divergences for 1 to k letters.

    The model's counts are exact, unless `sample_count` strings are sampled for each profile; see
    `chains.sample_strings` for `sweeps`. The paper's protocol is `sample_count=30, sweeps=1000`.
    """
    model = KmerModel.create_neutral(Terms.complete(alphabet, k), profile_alphabet)
    true_counts = counting.count_observed_terms(model.terms, strings)
    for seed in range(rounds + 1):
        if sample_count:
            samples = chains.sample_strings(model, profiles, sample_count, seed, sweeps)
            masked_samples = [
                np.where(string < 0, -1, sample)
                for string, chain_samples in zip(strings, samples, strict=True)
                for sample in chain_samples.T
            ]
            model_counts = counting.count_observed_terms(model.terms, masked_samples)
        else:
            model_counts = counting.count_expected_terms(model, profiles, strings)
        update, divergences = compare_counts(true_counts, model_counts, len(alphabet))
        yield model, divergences
        model = dataclasses.replace(model, scores=(model.scores + update).astype(np.float32))
