"""ESM-2 features on disk, keyed by model and sequence."""

import functools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tqdm
from jaxtyping import Int

from rdvp.core import files
from rdvp.data.store import Store
from rdvp.features import esm_hub
from rdvp.features.esm import EsmEncoder, EsmFeatures


class EsmCache:
    """Pair features are symmetric, so only their upper triangles are stored."""

    def __init__(self, directory: Path, model: str) -> None:
        self._model = model
        self.recipe = f"1 {esm_hub.identify_model(model)}"
        self._store = Store(directory / "esm", self.recipe)

    def fill(self, sequences: Iterable[str]) -> None:
        """Computes what is missing. It can be stopped at any time."""
        missing = sorted({s for s in sequences if _compute_key(s) not in self._store})
        if not missing:
            return
        with tqdm.tqdm(desc="ESM-2", total=sum(map(len, missing)), unit="res") as progress:
            for index, features in EsmEncoder(self._model).encode_many(missing):
                sequence = missing[index]
                upper = np.triu_indices(len(sequence))
                self._store[_compute_key(sequence)] = {
                    "embedding": features.embedding,
                    "contact_logit": features.contact_logit[upper],
                    "maps": features.maps[upper],
                }
                progress.update(len(sequence))

    def __getitem__(self, sequence: str) -> EsmFeatures:
        stored, indices = self._store[_compute_key(sequence)], _index_triangle(len(sequence))
        return EsmFeatures(
            stored["embedding"], stored["maps"].take(indices, 0), stored["contact_logit"][indices]
        )


@functools.lru_cache(maxsize=640)
def _index_triangle(length: int) -> Int[np.ndarray, "length length"]:
    """Returns the index of each pair of a symmetric matrix in its flat upper triangle."""
    rows, columns = np.triu_indices(length)
    indices = np.empty((length, length), np.int32)
    indices[rows, columns] = indices[columns, rows] = np.arange(len(rows))
    return indices


def _compute_key(sequence: str) -> str:
    return files.compute_digest(sequence.encode())
