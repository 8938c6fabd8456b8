"""Draws crop sizes, proteins and crops."""

import collections
from collections.abc import Sequence
from typing import Final

import numpy as np
from jaxtyping import Float, Int

MAX_CROP_EXCESS: Final = 1.1
"""A protein takes the smallest crop size that its length exceeds by at most this factor."""


class ProteinSampler:
    """Draws proteins by weight, in buckets of similar length."""

    def __init__(
        self,
        lengths: Sequence[int],
        weights: Float[np.ndarray, " proteins"],
        crop_sizes: Sequence[int],
        size_exponent: float = 0.0,
    ) -> None:
        """A crop size's probability is its proteins' weight times size ** `size_exponent`."""
        sizes = np.sort(crop_sizes)
        buckets = np.searchsorted(MAX_CROP_EXCESS * sizes[:-1], lengths)
        self._cumulative_weights = {
            int(sizes[bucket]): np.cumsum(weights * (buckets == bucket))
            for bucket in np.unique(buckets[weights > 0])
        }
        self.crop_sizes = list(self._cumulative_weights)
        """Those that have a protein."""
        totals = [w[-1] * size**size_exponent for size, w in self._cumulative_weights.items()]
        self._size_probabilities = np.divide(totals, sum(totals))

    def sample_crop_size(self, rng: np.random.Generator) -> int:
        """Returns one of `crop_sizes`."""
        return int(rng.choice(self.crop_sizes, p=self._size_probabilities))

    def sample_index(self, crop_size: int, rng: np.random.Generator) -> int:
        """Returns the index of a protein in the bucket of `crop_size`."""
        cumulative = self._cumulative_weights[crop_size]
        return int(cumulative.searchsorted(rng.random() * cumulative[-1], "right"))


def weigh_by_group_size(groups: Sequence[object]) -> Float[np.ndarray, " proteins"]:
    """Returns one over the root of each protein's group size, so that rare folds are seen."""
    sizes = collections.Counter(groups)
    return np.array([sizes[group] for group in groups]) ** -0.5


def sample_crop(length: int, size: int, rng: np.random.Generator) -> Int[np.ndarray, " cropped"]:
    """Returns one segment, or half of the time two, so that distant residues form pairs."""
    excess = max(length - size, 0)
    first_offset, second_offset = sorted(rng.integers(excess + 1, size=2))
    indices = np.arange(length - excess)
    if rng.random() < 0.5:
        return indices + (first_offset, second_offset)[rng.integers(2)]
    in_first_segment = indices < rng.uniform(0.25, 0.75) * size
    return indices + np.where(in_first_segment, first_offset, second_offset)
