"""Metrics of strings, and the decoder."""

import itertools
import re

import numpy as np
import pytest

from rdvp.core import alphabets
from rdvp.core.alphabets import STR2
from rdvp.metrics import secondary_structure
from rdvp.secondary import decoding

ILLEGAL = re.compile(
    r"[^H]H{1,3}[^H]|[^G]G{1,2}[^G]|[^AEMPQYZ][AEMPQYZ][^AEMPQYZ]|[^AEMPQYZ]E|E[^AEMPQYZ]|^[^C]|[^C]$"
    r"|YY|ZZ|[AYZ][PQ]|[PQ][AYZ]|[AP]M|M[AP]|[HG]B"
)


def compute_reference_sov(predicted, true):
    def list_segments(string):
        groups = itertools.groupby(range(len(string)), string.__getitem__)
        return [(state, set(indices)) for state, indices in groups]

    total = normaliser = 0
    for state, segment in list_segments(true):
        others = [other for s, other in list_segments(predicted) if s == state and segment & other]
        normaliser += len(segment) * max(len(others), 1)
        for other in others:
            intersection, union = len(segment & other), len(segment | other)
            total += (
                len(segment)
                * (
                    intersection
                    + min(union - intersection, intersection, len(segment) // 2, len(other) // 2)
                )
                / union
            )
    return total / normaliser


def test_sov_of_a_worked_example():
    # Helix: 6 * (4 + 2) / 6. The first coil: 2 * (2 + 1) / 3, and so is the last.
    assert secondary_structure.compute_segment_overlap("CCCHHHHCCC", "CCHHHHHHCC") == pytest.approx(
        1
    )
    # The helix is split: 6 * (2 + 1) / 6 + 6 * (3 + 1) / 6 of 12; the coils match: 4 of 4.
    assert secondary_structure.compute_segment_overlap("CCHHEHHHCC", "CCHHHHHHCC") == pytest.approx(
        11 / 16
    )


def test_sov_of_1994_counts_each_true_segment_once():
    # Helix: 10 * (3 + 3) / 10 + 10 * (2 + 2) / 10. Each coil: 1 * (1 + 0) / 3.
    score = secondary_structure.compute_segment_overlap("CCCHHHCHHCCC", "CHHHHHHHHHHC", 1994)
    assert score == pytest.approx((10 + 2 / 3) / 12)


@pytest.mark.parametrize("seed", range(20))
def test_sov_against_the_definition(seed):
    rng = np.random.default_rng(seed)
    a, b = (
        "".join(np.repeat(rng.choice(list("CHE"), 50), rng.integers(1, 7, 50))[:50]) for _ in "ab"
    )
    assert secondary_structure.compute_segment_overlap(a, b) == pytest.approx(
        compute_reference_sov(a, b)
    )
    assert secondary_structure.compute_segment_overlap(a + "HH", b + "??") == pytest.approx(
        compute_reference_sov(a, b)
    )


def test_scores_match_the_alphabet_size():
    scores = secondary_structure.compute_string_scores("CGHYZBTH", "CHHZZES?")
    assert (scores["q3"], scores["q8"], scores["q13"]) == pytest.approx((1, 4 / 7, 3 / 7))
    assert set(secondary_structure.compute_string_scores("CHE", "CGY", alphabet_size=3)) == {
        "q3",
        "sov",
    }


def test_noise_decodes_to_legal_strings():
    rng = np.random.default_rng(0)
    noise = [rng.dirichlet(np.full(13, 0.2), length) for length in rng.integers(1, 300, 50)]
    decoded = decoding.decode_posteriors(noise)
    assert list(map(len, decoded)) == list(map(len, noise)) and set("".join(decoded)) == set(STR2)
    assert not any(map(ILLEGAL.search, decoded))


def test_decoding_preserves_a_certain_legal_string():
    string = "CCYZAYZEYZYSHHHHTTGGGSBQPPQMCC"
    assert decoding.decode_posteriors([np.eye(13)[alphabets.encode_string(string)]]) == [string]


@pytest.mark.parametrize("seed", range(3))
def test_decoded_string_maximises_the_expected_gain(seed):
    posterior = np.random.default_rng(seed).dirichlet(np.full(13, 0.15), 6)
    gain = posterior @ decoding.GAIN_MATRIX
    strings = (f"C{''.join(middle)}C" for middle in itertools.product(STR2, repeat=4))
    legal = [string for string in strings if not ILLEGAL.search(string)]

    def compute_expected_gain(string):
        return gain[np.arange(6), alphabets.encode_string(string)].sum()

    assert compute_expected_gain(decoding.decode_posteriors([posterior])[0]) == pytest.approx(
        max(map(compute_expected_gain, legal))
    )
