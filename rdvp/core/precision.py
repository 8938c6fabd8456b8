"""Chooses the number format of large matrix products."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]


def select_matmul_dtype() -> DTypeLike:
    """bfloat16 where hardware multiplies it: twice float32's rate there, 0.6 elsewhere."""
    native = jax.default_backend() != "cpu" or _multiarray_umath.__cpu_features__.get("AVX512BF16")
    return jnp.bfloat16 if native else jnp.float32
