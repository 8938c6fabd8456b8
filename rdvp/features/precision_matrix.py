"""An alignment's covariance and precision matrices, in factored form.

Let Y hold the centred one-hot rows, each scaled by the square root of its weight over Meff, and
let r = 4.5 / sqrt(Meff). The covariance is Y'Y. By the Woodbury identity, the regularised precision
matrix (Y'Y + rI)^-1 is (I - Z'Z) / r, where Z = chol(YY' + rI)^-1 Y. So one factorisation of a
rows x rows matrix gives the 21 x 21 block of any pair of columns as a product over the rows.
"""

from typing import Final, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, UInt8

from rdvp.core.residues import STATE_COUNT
from rdvp.features.columns import PADDING

_RIDGE: Final = 4.5
_WEIGHT_IDENTITY: Final = 0.8

type Blocks = Float[Array, "21 21 selected columns"]


class Factors(NamedTuple):
    """Padding rows and columns are zero in each array."""

    meff: Float[Array, ""]
    profile: Float[Array, "columns 21"]
    centred: Float[Array, "rows 21 columns"]
    """Y."""
    whitened: Float[Array, "rows 21 columns"]
    """Z."""


def factorise_alignment(rows: UInt8[Array, "rows columns"], dtype: DTypeLike) -> Factors:
    """Weighs the rows at 80% identity, and returns the factors in `dtype`."""
    row_count = len(rows)
    one_hot = jax.nn.one_hot(rows, STATE_COUNT, dtype=dtype, axis=1)
    row_mask = rows[:, 0] != PADDING
    length = (rows[0] != PADDING).sum()
    neighbour_counts = (_compute_gram(one_hot) >= _WEIGHT_IDENTITY * length).sum(1)
    weights = row_mask / jnp.maximum(neighbour_counts, 1)
    meff = jnp.maximum(weights.sum(), 1)
    fractions = (weights / meff)[:, None, None]
    profile = (fractions * one_hot).sum(0)
    centred = (jnp.sqrt(fractions) * (one_hot - profile)).astype(dtype)

    identity = jnp.eye(row_count)
    cholesky = jnp.linalg.cholesky(_compute_gram(centred) + _RIDGE / jnp.sqrt(meff) * identity)
    inverse = jax.scipy.linalg.solve_triangular(cholesky, identity, lower=True)
    whitened = inverse @ centred.reshape(row_count, -1).astype(jnp.float32)
    return Factors(meff, profile.T, centred, whitened.reshape(centred.shape).astype(dtype))


def compute_blocks(factors: Factors, indices: Int[Array, " selected"]) -> Blocks:
    """Returns Z'Z between the columns `indices` and all columns."""
    return _multiply_columns(factors.whitened, indices)


def compute_mutual_information(
    factors: Factors, indices: Int[Array, " selected"]
) -> Float[Array, "selected columns"]:
    """Returns the mutual information in nats of the columns `indices` with all columns."""
    profile = factors.profile.T
    independent = profile[:, None, indices, None] * profile[None, :, None, :]
    joint = jnp.maximum(_multiply_columns(factors.centred, indices) + independent, 0)
    return (joint * jnp.log((joint + 1e-6) / (independent + 1e-6))).sum((0, 1))


def _compute_gram(table: Float[Array, "rows 21 columns"]) -> Float[Array, "rows rows"]:
    flat = table.reshape(len(table), -1)
    return jnp.einsum("nd,md->nm", flat, flat, preferred_element_type=jnp.float32)


def _multiply_columns(
    table: Float[Array, "rows 21 columns"], indices: Int[Array, " selected"]
) -> Blocks:
    return jnp.einsum("nai,nbj->abij", table[:, :, indices], table)
