"""Reads and writes safetensors files one tensor at a time.

The `safetensors` library copies each tensor while it holds the interpreter's lock, and writes only
from memory that holds all tensors at once.
"""

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO, Final, NamedTuple

import ml_dtypes
import numpy as np

_DTYPES: Final = {
    "BF16": np.dtype(ml_dtypes.bfloat16),
    **{f"F{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"{c.upper()}{8 * size}": np.dtype(f"{c}{size}") for c in "iu" for size in (1, 2, 4, 8)},
}
_ALIGNMENT: Final = 64
"""JAX uses an array without a copy if it starts at a multiple of this."""


class TensorEntry(NamedTuple):
    """Where a tensor lies in its file."""

    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def allocate(self) -> np.ndarray:
        """Returns an uninitialised, aligned array for the tensor."""
        byte_count = math.prod(self.shape) * self.dtype.itemsize
        memory = np.empty(byte_count + _ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % _ALIGNMENT
        return memory[start : start + byte_count].view(self.dtype).reshape(self.shape)

    def read(self, file: BinaryIO, buffer: np.ndarray | None = None) -> np.ndarray:
        """Reads the tensor into `buffer`, by default a new array, and returns that."""
        buffer = self.allocate() if buffer is None else buffer
        file.seek(self.offset)
        file.readinto(buffer.reshape(-1).view(np.uint8).data)  # type: ignore[attr-defined]
        return buffer


def read_header(file: BinaryIO) -> dict[str, TensorEntry]:
    """Returns the entries by name. Raises ValueError or KeyError for a file of another format."""
    header_size = int.from_bytes(file.read(8), "little")
    header = json.loads(file.read(min(header_size, 2**24)))
    header.pop("__metadata__", None)
    start = 8 + header_size
    end = start + max(entry["data_offsets"][1] for entry in header.values())
    if end > file.seek(0, os.SEEK_END):
        raise ValueError("the file is truncated")
    return {
        name: TensorEntry(start + e["data_offsets"][0], _DTYPES[e["dtype"]], tuple(e["shape"]))
        for name, e in header.items()
    }


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Returns all tensors of a file, as read-only arrays."""
    with path.open("rb") as file:
        header = read_header(file)
        file.seek(0)
        content = file.read()
    return {name: np.ndarray(e.shape, e.dtype, content, e.offset) for name, e in header.items()}


def write_tensors(
    path: Path,
    shapes: Mapping[str, tuple[np.dtype, tuple[int, ...]]],
    arrays: Iterable[np.ndarray],
) -> None:
    """Writes `arrays`, whose names, dtypes and shapes `shapes` gives in the same order."""
    dtype_names = {dtype: name for name, dtype in _DTYPES.items()}
    header, offset = {}, 0
    for name, (dtype, shape) in shapes.items():
        end = offset + math.prod(shape) * dtype.itemsize
        header[name] = {"dtype": dtype_names[dtype], "shape": shape, "data_offsets": [offset, end]}
        offset = end
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    with path.open("wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        for array in arrays:
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
