"""Rounds ESM-2's matrices to 8 bits, which makes the model a quarter of the size."""

import re
from pathlib import Path
from typing import Final

import numpy as np
from jaxtyping import Float, Int8

from rdvp.formats import tensors

SCALE_SUFFIX: Final = "_scale"
"""An int8 tensor NAME has its row scales in the tensor NAME_scale."""
_STEPS_PER_RMS: Final = 16
"""So the values have an entropy of about 6 bits, and a packed data set stays small."""
_LAYER_MATRIX: Final = re.compile(r"esm\.encoder\.layer\.\d+\..*(dense|query|key|value)\.weight")


def quantise_matrix(
    matrix: Float[np.ndarray, "rows columns"],
) -> tuple[Int8[np.ndarray, "rows columns"], Float[np.ndarray, " rows"]]:
    """Returns integers and a scale for each row, whose product approximates `matrix`."""
    matrix = matrix.astype(np.float32, copy=False)
    rms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64) / matrix.shape[1])
    largest = np.maximum(matrix.max(1), -matrix.min(1))
    scales = np.maximum(rms / _STEPS_PER_RMS, largest / 126).clip(1e-12).astype(np.float32)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


def write_quantised_model(source: Path, target: Path) -> None:
    """Copies the safetensors file `source` to `target`, with the layers' matrices as int8."""
    with source.open("rb") as file:
        header = tensors.read_header(file)
        header.pop("esm.embeddings.position_embeddings.weight", None)  # ESM-2 does not use it.
        shapes: dict[str, tuple[np.dtype, tuple[int, ...]]] = {}
        for name, entry in header.items():
            if _LAYER_MATRIX.fullmatch(name):
                shapes[name] = np.dtype(np.int8), entry.shape
                shapes[name + SCALE_SUFFIX] = np.dtype(np.float32), entry.shape[:1]
            else:
                shapes[name] = entry.dtype, entry.shape

        def convert(name: str) -> tuple[np.ndarray, ...]:
            array = header[name].read(file)
            return quantise_matrix(array) if _LAYER_MATRIX.fullmatch(name) else (array,)

        tensors.write_tensors(target, shapes, (array for name in header for array in convert(name)))
