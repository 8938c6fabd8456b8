"""The forward-backward algorithm on an automaton's lattice.

With t(s, a) = exp(score of reading letter a in state s), and e_i(s) = exp(emission at residue i of
the letter that leads to s):

    backward_i(s) = e_i(s) * sum_a t(s, a) * backward_{i+1}(successor(s, a))
    forward_i(s)  = e_i(s) * sum over (r, a) that lead to s of forward_{i-1}(r) * t(r, a)

Both are normalised at every residue, so the length is unlimited.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from rdvp.secondary import primitives
from rdvp.secondary.automaton import Lattice
from rdvp.secondary.primitives import StateWeights, gather_rows

Emissions = Float[Array | np.ndarray, "batch residues letters"]
"""Log-scores in nats, such as the logarithm of a profile."""
Mask = Bool[Array | np.ndarray, "batch residues"]
"""False where there is no residue. The chain breaks there."""
BackwardWeights = Float[Array, "residues states batch"]
"""The normalised `backward_i(s)`."""


class Columns(NamedTuple):
    """A batch with the residues as the leading axis, as `lax.scan` needs it."""

    emissions: Float[Array, "residues letters batch"]
    """Less `offset`, so that the largest of each residue is 0."""
    offset: Float[Array, "residues batch"]
    mask: Bool[Array, "residues batch"]
    has_next: Bool[Array, "residues batch"]
    """The mask of the next residue."""


def split_into_columns(emissions: Emissions, mask: Mask) -> Columns:
    """Transposes a batch, and shifts its emissions so that their exponentials cannot overflow."""
    emissions = jnp.where(mask[..., None], emissions, 0).transpose(1, 2, 0)
    offset = jax.lax.stop_gradient(emissions.max(1))
    column_mask = jnp.asarray(mask).T
    has_next = jnp.pad(column_mask[1:], ((0, 1), (0, 0)))
    return Columns(emissions - offset[:, None], offset, column_mask, has_next)


def run_backward_pass(
    lattice: Lattice, emissions: Emissions, mask: Mask
) -> tuple[BackwardWeights, Float[Array, " batch"]]:
    """Returns the backward weights, and ln Z of each row."""
    columns = split_into_columns(emissions, mask)
    graph = lattice.graph
    transition_weights = jnp.exp(lattice.score)

    def read_column(suffix: StateWeights, column: tuple[Array, Array]) -> tuple[Array, tuple]:
        emission_weights, has_next = column
        backward = gather_rows(emission_weights, graph.letter) * jnp.where(has_next, suffix, 1)
        scale = backward.sum(0)
        backward /= scale
        suffix = primitives.sum_weighted_rows(backward, graph.successor, transition_weights)
        return suffix, (backward, scale, suffix[0])

    ones = jnp.ones((len(graph.letter), len(mask)), columns.emissions.dtype)
    inputs = jnp.exp(columns.emissions), columns.has_next
    _, (backward, scale, start_weight) = jax.lax.scan(read_column, ones, inputs, reverse=True)
    starts_chain = ~jnp.pad(columns.mask[:-1], ((1, 0), (0, 0)))
    log_factors = (
        columns.offset + jnp.log(scale) + jnp.log(jnp.where(starts_chain, start_weight, 1))
    )
    return backward, jnp.where(columns.mask, log_factors, 0).sum(0)


def run_forward_pass(
    lattice: Lattice,
    emissions: Emissions,
    mask: Mask,
    backward: BackwardWeights,
    row_weights: Float[Array, " batch"] | None = None,
) -> tuple[Float[Array, "batch residues letters"], Float[Array, "letters states"] | None]:
    """Returns the posteriors and, given `row_weights`, the weighted expected transition counts."""
    columns = split_into_columns(emissions, mask)
    graph = lattice.graph
    transition_weights = jnp.exp(lattice.score)
    propagate = primitives.build_propagator(graph.incoming, transition_weights)
    letter_of_state = jax.nn.one_hot(graph.letter, len(transition_weights), axis=0)
    start = jnp.zeros(backward.shape[1:], backward.dtype).at[0].set(1)
    successors = [] if row_weights is None else list(graph.successor)

    def read_column(carry: tuple[Any, ...], column: tuple[Array, ...]) -> tuple[tuple, Array]:
        prefix, previous_forward, counts = carry
        emission_weights, is_residue, column_backward = column
        joint = jnp.matmul(letter_of_state, prefix * column_backward, precision="highest")
        total = joint.sum(0)
        if row_weights is not None:
            source = previous_forward * (is_residue * row_weights / total)
            counts = [
                count + source * gather_rows(column_backward, successor)
                for count, successor in zip(counts, successors, strict=True)
            ]
        forward = prefix * gather_rows(emission_weights, graph.letter)
        forward = jnp.where(is_residue, forward / forward.sum(0), start[:, :1])
        return (propagate(forward), forward, counts), joint / total * is_residue

    initial = propagate(start), start, [jnp.zeros_like(start) for _ in successors]
    inputs = jnp.exp(columns.emissions), columns.mask, backward
    (*_, counts), posterior = jax.lax.scan(read_column, initial, inputs)
    transition_counts = jnp.stack(counts).sum(-1) * transition_weights if counts else None
    return posterior.transpose(2, 0, 1), transition_counts


@jax.custom_vjp
def compute_log_partition(
    lattice: Lattice, emissions: Emissions, mask: Mask
) -> Float[Array, " batch"]:
    """Returns ln Z. Its gradients are the expected transition counts and the posteriors."""
    return run_backward_pass(lattice, emissions, mask)[1]


def _evaluate_with_residuals(*inputs: Any) -> tuple[Array, tuple]:
    backward, log_partition = run_backward_pass(*inputs)
    return log_partition, (*inputs, backward)


def _compute_gradients(residuals: tuple, row_weights: Array) -> tuple:
    lattice, emissions, mask, backward = residuals
    posterior, counts = run_forward_pass(lattice, emissions, mask, backward, row_weights)
    return lattice._replace(graph=None, score=counts), posterior * row_weights[:, None, None], None


compute_log_partition.defvjp(_evaluate_with_residuals, _compute_gradients)
