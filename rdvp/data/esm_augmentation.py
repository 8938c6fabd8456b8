"""Degrades the cached ESM-2 features of a protein that ESM-2 predicts well.

It predicts most proteins that have an alignment well. So a network would learn to ignore
alignments, even where they are its only evidence.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np
from scipy import special

from rdvp.core.estimates import compute_contact_confidence
from rdvp.core.pair_geometry import compute_sequence_separation
from rdvp.data.feature_cache import CachedProtein, FeatureCache
from rdvp.network.inputs import Inputs

_MAX_CANDIDATES: Final = 600
_MAX_DONOR_CONFIDENCE: Final = 0.3
_MIN_SEPARATION_RANGE: Final = (6, 16)
"""The separation from which pairs are replaced is drawn from this range."""


class EsmAugmenter:
    """Takes pair features from donors whose mean top-L contact probability is below 0.3."""

    def __init__(self, proteins: Sequence[CachedProtein], cache: FeatureCache) -> None:
        self._cache = cache
        self._donors = []
        for candidate in proteins[:: -(-len(proteins) // _MAX_CANDIDATES)]:
            esm = cache[candidate].esm
            assert esm is not None
            probabilities = special.expit(esm.contact_logit.astype(np.float32))
            if compute_contact_confidence(probabilities) < _MAX_DONOR_CONFIDENCE:
                self._donors.append(candidate)

    def replace_pair_features(self, inputs: Inputs, rng: np.random.Generator) -> Inputs:
        """Replaces the non-local pairs of a random segment, which may be the whole crop."""
        length = int(inputs.residue_mask.sum())
        donors = [donor for donor in self._donors if len(donor.protein.sequence) >= length]
        if not donors:
            return inputs
        donor = self._cache[donors[rng.integers(len(donors))]].esm
        assert donor is not None
        start, stop = length * rng.uniform((-0.5, 0.5), (0.5, 1.5))
        in_segment = (start <= np.arange(length)) & (np.arange(length) < stop)
        is_non_local = compute_sequence_separation(length) >= rng.integers(*_MIN_SEPARATION_RANGE)
        i, j = np.nonzero((in_segment[:, None] | in_segment) & is_non_local)
        offset = rng.integers(len(donor.maps) - length + 1)
        arrays = inputs.groups["esm_contacts"]
        maps, contact_logit = arrays.maps.copy(), arrays.contact_logit.copy()
        maps[i, j] = donor.maps[i + offset, j + offset]
        contact_logit[i, j] = donor.contact_logit[i + offset, j + offset]
        arrays = arrays._replace(maps=maps, contact_logit=contact_logit)
        return inputs._replace(groups=inputs.groups | {"esm_contacts": arrays})
