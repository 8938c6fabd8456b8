"""The secondary structure that a distance network reads in training, on disk."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np
import tqdm
from jaxtyping import Float16

from rdvp.core import files
from rdvp.data.feature_cache import CachedProtein, FeatureCache
from rdvp.data.protein import Entry
from rdvp.data.store import Store
from rdvp.network import registry
from rdvp.secondary.model import SecondaryModel

_CHUNK_SIZE: Final = 128


def load_held_out_profiles(
    entries: Sequence[Entry],
    subsamples: Sequence[Sequence[CachedProtein]],
    cache: FeatureCache,
    secondary_directory: Path,
) -> list[Float16[np.ndarray, "subsamples residues 16"]]:
    """Returns each protein's predictions for each subsample, and last for the sequence alone.

    They come from the network that held out the protein's group: the others would predict it
    better than a new protein.
    """
    model = SecondaryModel.load(secondary_directory)
    digest = registry.compute_checkpoint_digest(secondary_directory)
    store = Store(cache.directory / "secondary", f"1 {digest} {cache.recipe}")
    folds = [model.config.assign_fold(entry.group) for entry in entries]
    keys = [
        files.compute_digest(str(fold).encode(), *(cached.fingerprint for cached in protein))
        for fold, protein in zip(folds, subsamples, strict=True)
    ]
    chunks: list[tuple[int, ...]] = []
    for fold in range(model.config.folds):
        missing = [n for n, key in enumerate(keys) if folds[n] == fold and key not in store]
        chunks += itertools.batched(missing, _CHUNK_SIZE, strict=False)
    for chunk in tqdm.tqdm(chunks, desc="Secondary structure", delay=5):
        inputs = []
        for index in chunk:
            with_profiles = cache.load_secondary_inputs(subsamples[index])
            inputs += [*with_profiles, with_profiles[0]._replace(profile=None)]
        predictions = iter(model.predict_profiles(inputs, folds[chunk[0]]))
        for index in chunk:
            features = [next(predictions).features for _ in range(len(subsamples[index]) + 1)]
            store[keys[index]] = {"features": np.array(features, np.float16)}
    return [store[key]["features"] for key in keys]
