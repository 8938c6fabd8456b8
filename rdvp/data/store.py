"""A directory of arrays, keyed by a digest of what they were computed from."""

from pathlib import Path

import numpy as np

from rdvp.core import files
from rdvp.formats import tensors


class Store:
    """One safetensors file for each key, written atomically."""

    def __init__(self, directory: Path, recipe: str) -> None:
        """`recipe` names the computation and all its settings."""
        self._directory = directory / files.compute_digest(recipe.encode())

    def __contains__(self, key: str) -> bool:
        return self._get_path(key).exists()

    def __getitem__(self, key: str) -> dict[str, np.ndarray]:
        return tensors.read_tensors(self._get_path(key))

    def __setitem__(self, key: str, arrays: dict[str, np.ndarray]) -> None:
        shapes = {name: (array.dtype, array.shape) for name, array in arrays.items()}
        with files.write_atomically(self._get_path(key)) as temporary_path:
            tensors.write_tensors(temporary_path, shapes, arrays.values())

    def _get_path(self, key: str) -> Path:
        return self._directory / f"{key}.safetensors"
