"""The features of training examples whose input groups are cached on disk."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np

from rdvp.data import coupling_simulation, secondary_cache
from rdvp.data.coupling_simulation import CouplingSamples
from rdvp.data.esm_augmentation import EsmAugmenter
from rdvp.data.feature_cache import CachedProtein, FeatureCache
from rdvp.data.protein import Entry, Protein
from rdvp.data.selection import DataConfig
from rdvp.features.coevolution import Coevolution
from rdvp.geometry import measures
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import Features, Inputs

_MIN_USEFUL_MEFF: Final = 8


class CachedFeatures:
    """Serves `profile`, `couplings`, `secondary` and `esm_contacts`, each hidden at random."""

    def __init__(
        self,
        entries: Sequence[Entry],
        config: DataConfig,
        network: NetworkConfig,
        secondary_directory: Path,
        augment: bool,
    ) -> None:
        """Computes what the caches lack. Without `augment`, nothing is hidden or simulated."""
        self._entries, self._config, self._augment = entries, config, augment
        self._simulates = config.simulate and "couplings" in network.inputs
        self._cache = FeatureCache(network.esm, with_coevolution=network.reads_coevolution)
        self._subsamples = config.cache_entries(entries, self._cache)
        self.proteins = [subsamples[0].protein for subsamples in self._subsamples]
        self._secondary = None
        if "secondary" in network.inputs:
            self._secondary = secondary_cache.load_held_out_profiles(
                entries, self._subsamples, self._cache, secondary_directory
            )
        self._family_indices = np.flatnonzero([entry.has_alignment for entry in entries])
        self._get_donor = functools.cache(self._load_donor)
        self._esm_augmenter = None
        if augment and config.doubt_esm and network.esm:
            self._esm_augmenter = EsmAugmenter([s[0] for s in self._subsamples], self._cache)

    def sample_features(
        self, index: int, rng: np.random.Generator
    ) -> tuple[Protein, Features, CouplingSamples | None]:
        """Returns a subsample of protein `index`, its features, and its coupling samples."""
        config, subsamples = self._config, self._subsamples[index]
        subsample_index = int(rng.integers(len(subsamples))) if self._augment else 0
        cached = subsamples[subsample_index]
        protein, has_alignment = cached.protein, self._entries[index].has_alignment
        hide_rate = config.hide_alignment if has_alignment else config.hide_profile
        if self._augment and rng.random() < hide_rate:
            subsample_index, cached = -1, CachedProtein(Protein(protein.native))
        features = self._cache[cached]
        if self._secondary:
            secondary = self._secondary[index][subsample_index]
            features = dataclasses.replace(features, secondary=secondary)
        if not self._simulates:
            return protein, features, None
        coevolution, samples = self._simulate_coevolution(features, rng)
        return protein, dataclasses.replace(features, coevolution=coevolution), samples

    def degrade_esm_features(
        self, inputs: Inputs, features: Features, rng: np.random.Generator
    ) -> Inputs:
        """Applies `doubt_esm` to an example that has a useful alignment."""
        is_useful = features.alignment is not None or (
            features.coevolution is not None and features.coevolution.meff >= _MIN_USEFUL_MEFF
        )
        if self._esm_augmenter and is_useful and rng.random() < self._config.doubt_esm:
            return self._esm_augmenter.replace_pair_features(inputs, rng)
        return inputs

    def _simulate_coevolution(
        self, features: Features, rng: np.random.Generator
    ) -> tuple[Coevolution | None, CouplingSamples]:
        coevolution, samples = features.coevolution, coupling_simulation.NO_SAMPLES
        if not self._augment:
            return coevolution, samples
        if coevolution and rng.random() < 0.5:
            # Simulated maps have no blocks, so real ones must often lack them too.
            coevolution = dataclasses.replace(coevolution, block_pairs=coevolution.block_pairs[:0])
        elif features.profile is not None and len(self._family_indices):
            family_index = int(rng.choice(self._family_indices))
            if donor := self._get_donor(family_index, int(rng.integers(self._config.subsamples))):
                gaps, meff, samples = donor
                coevolution = Coevolution.from_profile(features.profile, gaps, meff)
        return coevolution, samples

    def _load_donor(
        self, family_index: int, subsample_index: int
    ) -> tuple[np.ndarray, np.ndarray, CouplingSamples] | None:
        """Returns a family's gap frequencies, Meff and pair values, if it is deep enough."""
        subsamples = self._subsamples[family_index]
        donor = self._cache.load_coevolution(subsamples[subsample_index % len(subsamples)])
        if donor is None or donor.meff < _MIN_USEFUL_MEFF:
            return None
        positions = measures.compute_atom_positions(self.proteins[family_index].native)
        samples = coupling_simulation.collect_samples(donor, positions)
        return donor.gaps.copy(), donor.meff.copy(), samples
