"""Rounds array sizes up, so that few shapes need compiling."""

import numpy as np


def round_up_size(size: int, min_step: int = 16) -> int:
    """Returns the next of a series of sizes that differ by at most an eighth, or by `min_step`.

    On a GPU, where padding is cheap and compiling is not, the steps are four times as large.
    """
    import jax  # The readers import this module, and must not load JAX.

    step = max(min_step, 1 << max(0, (size - 1).bit_length() - 4))
    step *= 1 if jax.default_backend() == "cpu" else 4
    return -(-size // step) * step


def pad_array(array: np.ndarray, *sizes: int, value: float = 0) -> np.ndarray:
    """Extends the leading axes of `array` to `sizes`, with `value`."""
    padded = np.full(sizes + array.shape[len(sizes) :], value, array.dtype)
    padded[tuple(slice(size) for size in array.shape)] = array
    return padded
