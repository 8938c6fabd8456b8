"""Pseudo-likelihood couplings: CCMpred's objective, by accelerated gradient descent.

With centred one-hot rows X, every gradient of the couplings J has the form
XᵀG + GᵀX, less its diagonal blocks. So J has that form too, and for an alignment
with few rows it is cheaper to carry the rows x columns matrix G than J itself.
"""

import dataclasses
import functools
from typing import Final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from rdvp.core.padding import pad_array
from rdvp.core.records import Alignment
from rdvp.core.residues import GAP, STATE_COUNT
from rdvp.features import columns
from rdvp.features.apc import remove_average_product

_MAX_ROWS, _MAX_CELLS = 16384, 2**22
_PENALTY: Final = 0.2
"""The loss holds _PENALTY * (L - 1) * J² for each pair of columns."""
_STEP_FACTOR: Final = 1.3
"""Scales the number of steps. More did not raise the precision on validation families."""

_Table = Float[Array, "residues 21 rows"]
"""Stored transposed, so that every sum and softmax runs along whole lines."""
_Solution = tuple[_Table, _Table] | tuple[None, Float[Array, "residues 21 residues 21"]]
"""X and G, or None and J."""


@dataclasses.dataclass(frozen=True)
class Couplings:
    """A fitted Potts model. `norm` is the Frobenius norm of each pair's 20 x 20 block."""

    norm: Float[np.ndarray, "residues residues"]
    _solution: _Solution

    @property
    def tensor(self) -> Float[np.ndarray, "residues residues 21 21"]:
        """`tensor[i, j, a, b]` couples state a of column i to state b of column j."""
        x, coefficients = self._solution
        couplings = np.asarray(coefficients if x is None else _to_couplings(x, coefficients))
        return couplings[: len(self.norm), :, : len(self.norm)].transpose(0, 2, 1, 3)

    def compute_blocks(self, pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, "pairs 21 21"]:
        """Returns the blocks of `tensor` at `pairs`, without forming the tensor."""
        size = len(self._solution[1])
        padded = pad_array(pairs, -(-len(pairs) // size) * size)
        coefficients = [
            _gather_blocks(self._solution, *padded[n : n + size].T)
            for n in range(0, len(pairs), size)
        ]
        return np.concatenate(coefficients)[: len(pairs)]

    @property
    def corrected(self) -> Float[np.ndarray, "residues residues"]:
        """The norm after the average product correction."""
        return remove_average_product(self.norm) * (1 - np.eye(len(self.norm), dtype="f"))

    @property
    def score(self) -> Float[np.ndarray, "residues residues"]:
        """CCMpred's: the corrected norm, shifted to a minimum of 0."""
        corrected, off_diagonal = self.corrected, ~np.eye(len(self.norm), dtype=bool)
        return (corrected - corrected[off_diagonal].min()) * off_diagonal


def get_max_rows(alignment: Alignment) -> int:
    """Returns the depth to which an alignment is subsampled, which bounds the memory."""
    return min(_MAX_ROWS, _MAX_CELLS // len(alignment.sequence))


def fit_couplings(alignment: Alignment) -> Couplings:
    """Fits the couplings of at most `get_max_rows` random rows."""
    rows = columns.pad_rows(columns.subsample_rows(alignment, get_max_rows(alignment)))
    return fit_padded(rows, columns.compute_row_weights(rows), len(alignment.sequence))


def fit_padded(
    rows: UInt8[np.ndarray, "rows columns"], weights: Float[Array, " rows"], length: int
) -> Couplings:
    """Fits the couplings of the first `length` columns of `columns.pad_rows`."""
    use_row_form = len(rows) < 12 * rows.shape[1]  # Where the two forms cost the same.
    solution, norm = _fit(rows, weights, 2 * _PENALTY * (length - 1), _STEP_FACTOR, use_row_form)
    return Couplings(np.asarray(norm)[:length, :length], solution)


@jax.jit
def _gather_blocks(
    solution: _Solution, i: Int[Array, " pairs"], j: Int[Array, " pairs"]
) -> Float[Array, "pairs 21 21"]:
    x, coefficients = solution
    if x is None:
        return coefficients[i, :, j]
    return x[i] @ coefficients[j].swapaxes(1, 2) + coefficients[i] @ x[j].swapaxes(1, 2)


def _flatten(table: _Table) -> Float[Array, "features rows"]:
    return table.reshape(-1, table.shape[-1])


def _to_couplings(x: _Table, g: _Table) -> Float[Array, "residues 21 residues 21"]:
    product = _flatten(x) @ _flatten(g).T
    off_diagonal = 1 - jnp.eye(len(x))
    return (product + product.T).reshape(2 * x.shape[:2]) * off_diagonal[:, None, :, None]


def _multiply_one_hot(
    rows: UInt8[Array, "rows residues"],
    mean: Float[Array, "residues 21 1"],
    table: Float[Array, "features outputs"],
) -> Float[Array, "rows outputs"]:
    """X @ table. Adding the rows that X selects is four times as fast as multiplying.

    A padding column selects a line of zeros. A padding row's result is never used.
    """
    line_indices = jnp.minimum(rows, GAP).T + STATE_COUNT * jnp.arange(rows.shape[1])[:, None]

    def add(total: Array, lines: Int[Array, "16 rows"]) -> tuple[Array, None]:
        for line in lines:
            total += table.at[line].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return total, None

    start = jnp.broadcast_to(-mean.ravel() @ table, (len(rows), table.shape[1]))
    return jax.lax.scan(add, start, line_indices.reshape(-1, 16, len(rows)))[0]


def _compute_row_form_logits(
    x: _Table, gram: Float[Array, "rows rows"], g: _Table, crossed: Float[Array, "rows rows"]
) -> _Table:
    """X J for J = _to_couplings(x, g), without forming J. `crossed` is X Gᵀ."""
    total, diagonal_blocks = _flatten(g) @ gram + _flatten(x) @ crossed.T, x @ g.swapaxes(1, 2)
    return total.reshape(x.shape) - (diagonal_blocks + diagonal_blocks.swapaxes(1, 2)) @ x


def _estimate_top_eigenvalue(x: _Table, weights: Float[Array, " rows"]) -> Float[Array, ""]:
    def iterate(_: int, vector: Array) -> Array:
        unit = vector / (jnp.linalg.norm(vector) + 1e-12)
        return _flatten(x) @ (weights * (unit @ _flatten(x)))

    start = jnp.cos(jnp.arange(len(_flatten(x)), dtype=jnp.float32) ** 1.5)
    return jnp.linalg.norm(jax.lax.fori_loop(0, 10, iterate, start))


@functools.partial(jax.jit, static_argnames="use_row_form")
def _fit(
    rows: UInt8[Array, "rows residues"],
    weights: Float[Array, " rows"],
    l2_weight: float,
    step_factor: float,
    use_row_form: bool,
) -> tuple[_Solution, Float[Array, "residues residues"]]:
    one_hot = jax.nn.one_hot(rows.T, STATE_COUNT, axis=1)
    observed, counts = one_hot.sum(1, keepdims=True) * weights, one_hot @ weights[:, None]
    mean = counts / weights.sum()
    x = one_hot - mean
    gram = _multiply_one_hot(rows, mean, _flatten(x)) if use_row_form else jnp.zeros(())

    # Nesterov's method: `sqrt_condition` steps cut a strongly convex loss's error e-fold.
    smoothness = 0.6 * _estimate_top_eigenvalue(x, weights) + l2_weight
    sqrt_condition = jnp.sqrt(smoothness / l2_weight)
    momentum = (sqrt_condition - 1) / (sqrt_condition + 1)
    steps = jnp.minimum(jnp.ceil(step_factor * sqrt_condition) + 2, 40 * step_factor).astype(int)

    def compute_logits(couplings: Array) -> _Table:
        if use_row_form:
            return _compute_row_form_logits(
                x, gram, couplings, _multiply_one_hot(rows, mean, _flatten(couplings))
            )
        return _multiply_one_hot(rows, mean, couplings.reshape(mean.size, -1)).T.reshape(x.shape)

    def descend(step: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        fields, current, previous = state
        lookahead = current + momentum * (current - previous)
        logits = jax.lax.cond(step > 0, compute_logits, lambda _: jnp.zeros(x.shape), lookahead)
        residual = (jax.nn.softmax(logits + fields, 1) - one_hot) * observed
        gradient = (
            residual if use_row_form else _to_couplings(x, residual)
        ) + l2_weight * lookahead
        return (
            fields - residual.sum(2, keepdims=True) / (counts + 1),
            lookahead - gradient / smoothness,
            current,
        )

    zero = jnp.zeros(x.shape if use_row_form else 2 * x.shape[:2])
    _, coefficients, _ = jax.lax.fori_loop(0, steps, descend, (jnp.log(counts + 0.01), zero, zero))
    # Every block's rows and columns sum to zero already, so CCMpred's centring is moot.
    if not use_row_form:
        return (None, coefficients), jnp.sqrt((coefficients[:, :GAP, :, :GAP] ** 2).sum(1).sum(-1))
    left, right = (
        jnp.concatenate(pair, 2)[:, :GAP] for pair in ((x, coefficients), (coefficients, x))
    )
    return (x, coefficients), columns.map_pair_tiles(
        lambda j: jnp.sqrt((j**2).sum((0, 2))), left, right
    )
