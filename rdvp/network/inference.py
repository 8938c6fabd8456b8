"""Runs a network on a whole protein."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from rdvp.core.estimates import Binned, Estimate
from rdvp.core.padding import round_up_size
from rdvp.core.pair_geometry import GEOMETRY_TYPES
from rdvp.network import targets
from rdvp.network.inputs import Features, Inputs, assemble_inputs
from rdvp.network.model import Network


def predict_estimates(
    network: Network, features: Features, head: str = "real"
) -> dict[str, Estimate]:
    """Returns the estimate of each geometry type for all pairs, from the head `head`."""
    length, config = len(features.sequence), network.config
    if length <= config.longest_whole:
        inputs = assemble_inputs(features, config, round_up_size(length, 32))
        outputs = _compute_outputs(network, inputs, head)
    else:
        outputs = _compute_tiled_outputs(network, features, head)

    def to_maps(output: jax.Array, name: str) -> np.ndarray:
        maps = np.moveaxis(np.asarray(output)[:length, ..., :length], 0, -2)
        return (maps + maps.swapaxes(-1, -2)) / 2 if GEOMETRY_TYPES[name].is_symmetric else maps

    estimates: dict[str, Estimate] = {}
    for name, geometry_type in GEOMETRY_TYPES.items():
        if head == "real":
            values, log_sigma = (to_maps(field[name], name) for field in outputs)
            estimates[name] = targets.build_estimate(
                geometry_type, values, log_sigma, config.censored
            )
        else:
            bins = np.moveaxis(to_maps(outputs[name], name), 0, -1)
            if geometry_type.is_distance and geometry_type.is_symmetric:
                bins[np.diag_indices(length)] = np.arange(geometry_type.bins) == 0
            estimates[name] = Binned.from_histogram(geometry_type, bins, geometry_type.edges)
    return estimates


@functools.partial(jax.jit, static_argnames="head")
def _compute_outputs(network: Network, inputs: Inputs, head: str) -> Any:
    """Returns a head's outputs, with the rows on the first axis and the columns on the last."""
    pairs = network(inputs)[head]
    indices = jnp.arange(len(pairs))

    def apply_head(row: jax.Array) -> Any:
        rows = jnp.full_like(indices, row)
        if head == "real":
            return network.apply_real_head(pairs, rows, indices)
        logits = network.apply_discrete_head(pairs, rows, indices)
        return {name: nnx.softmax(value, 0) for name, value in logits.items()}

    return jax.lax.map(apply_head, indices, batch_size=32)


def _compute_tiled_outputs(network: Network, features: Features, head: str) -> Any:
    """Cuts the chain into segments, and reads each two of them together, as in training."""
    length, config = len(features.sequence), network.config
    segments = np.array_split(np.arange(length), -(-length // config.stretch))
    size = round_up_size(2 * len(segments[0]), 32)
    totals: list[np.ndarray] = []
    for first, second in itertools.combinations(segments, 2):
        indices = np.r_[first, second]
        outputs = _compute_outputs(network, assemble_inputs(features, config, size, indices), head)
        leaves, structure = jax.tree.flatten(outputs)
        if not totals:
            totals = [np.zeros((length, *leaf.shape[1:-1], length), np.float32) for leaf in leaves]
        # A pair within one segment is in several tiles, whose outputs are averaged.
        in_first = indices < second[0]
        weights = np.where(in_first[:, None] == in_first, np.float32(1 / (len(segments) - 1)), 1)
        for total, leaf in zip(totals, leaves, strict=True):
            tile = np.moveaxis(np.asarray(leaf), 0, -2)[..., : len(indices), : len(indices)]
            np.moveaxis(total, 0, -2)[..., indices[:, None], indices] += weights * tile
    return jax.tree.unflatten(structure, totals)
