"""A k-mer model: the terms that score a string, and the weights that read a profile."""

import dataclasses
import itertools
from typing import Final, Self

import numpy as np
from jaxtyping import Float

from rdvp.core import alphabets
from rdvp.core.errors import InputError

MIN_PROBABILITY: Final = 5e-4
"""The lower clamp of a profile: half of the last digit that PSIPRED prints."""


@dataclasses.dataclass(frozen=True)
class Terms:
    """The features that score a string: its k-mers, followed by its segment lengths."""

    alphabet: str
    kmers: tuple[str, ...]
    segments: tuple[tuple[str, int], ...] = ()
    """Pairs of letters and a limit. A run of those letters has one term for reaching each
    length below the limit, and one for every residue from the limit on."""

    def __post_init__(self) -> None:
        letters = set(self.alphabet)
        segment_letters = "".join(letters for letters, _ in self.segments)
        if len(letters) != len(self.alphabet) or not letters or alphabets.UNKNOWN in letters:
            raise InputError(f"{self.alphabet!r} is not an alphabet of distinct letters")
        if not all(self.kmers) or len(set(self.kmers)) < len(self.kmers):
            raise InputError("a k-mer is empty or repeated")
        if not letters >= {*segment_letters, *"".join(self.kmers)}:
            raise InputError(f"k-mers and segments must be made of {self.alphabet}")
        if len(set(segment_letters)) < len(segment_letters):
            raise InputError(f"segments must not have a letter in common, got {self.segments}")
        if any(limit < 1 for _, limit in self.segments):
            raise InputError(f"segment limits must be positive, got {self.segments}")

    @classmethod
    def complete(cls, alphabet: str, k: int) -> Self:
        """Returns every string of 1 to `k` letters, ordered by length and then by `alphabet`."""
        words = (itertools.product(alphabet, repeat=length) for length in range(1, k + 1))
        return cls(alphabet, tuple(map("".join, itertools.chain(*words))))

    def __len__(self) -> int:
        return len(self.kmers) + sum(limit for _, limit in self.segments)

    @property
    def max_span(self) -> int:
        """The largest number of residues that one term depends on."""
        return max([1, *map(len, self.kmers), *(limit for _, limit in self.segments)])


@dataclasses.dataclass(frozen=True)
class KmerModel:
    """A CRF in which P(string) is proportional to exp(term scores + emissions)."""

    terms: Terms
    scores: Float[np.ndarray, " terms"]
    """In nats."""
    profile_alphabet: str
    emission_weights: Float[np.ndarray, "window profile_letters letters"]
    """The linear map from the log profile around a residue to that residue's emissions."""
    posterior_weight: float = 1.0
    """A residue's reported probabilities are this weight times its posterior, plus the
    remaining weight times its profile."""

    @classmethod
    def create_neutral(cls, terms: Terms, profile_alphabet: str = "", window: int = 1) -> Self:
        """Returns a model with zero scores, whose emissions are the log profile itself."""
        profile_alphabet = profile_alphabet or terms.alphabet
        membership = alphabets.build_membership_matrix(profile_alphabet, terms.alphabet)
        emission_weights = np.zeros((window, *membership.shape), np.float32)
        emission_weights[window // 2] = membership
        return cls(terms, np.zeros(len(terms), np.float32), profile_alphabet, emission_weights)
