"""Reads NumPy archives without unpickling, and validates their arrays."""

import zipfile
import zlib
from pathlib import Path
from typing import Final

import numpy as np

from rdvp.core.errors import InputError, format_one_line

_MAX_BYTES: Final = 2**32

Arrays = dict[str, np.ndarray]
"""The content of an archive, by array name."""


def read_archive(path: Path) -> Arrays:
    """Returns all arrays of an `.npz` file. Raises InputError if it is invalid or too large."""
    try:
        with zipfile.ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
        if byte_count <= _MAX_BYTES:
            with np.load(path, allow_pickle=False) as arrays:
                return {name: np.asarray(array) for name, array in arrays.items()}
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or format_one_line(error)
        raise InputError(f"cannot be read as a NumPy archive ({cause})") from error
    raise InputError(f"unpacks to more than the limit of {_MAX_BYTES >> 20} MiB")


def get_float_array(
    arrays: Arrays,
    name: str,
    shape: tuple[int, ...],
    min_value: float = -1e4,
    max_value: float = 1e4,
) -> np.ndarray:
    """Returns the array `name` as float32, after validating its shape and its range.

    A size of -1 in `shape` matches any size.
    """
    if name not in arrays:
        raise InputError(f"has no array {name!r}")
    array = arrays[name]
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(expected not in (actual, -1) for expected, actual in sizes):
        raise InputError(f"array {name!r} has the shape {array.shape}, not {shape}")
    if array.dtype.kind not in "fiu" or not ((array >= min_value) & (array <= max_value)).all():
        raise InputError(
            f"array {name!r} holds other than numbers from {min_value:g} to {max_value:g}"
        )
    return array.astype(np.float32)
