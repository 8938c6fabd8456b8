"""Muon for the hidden layers' kernels, and AdamW for the other parameters."""

import functools
from typing import Any

import jax
import optax
from flax import nnx
from optax.contrib import MuonDimensionNumbers

from rdvp.network.model import Network, OutputLinear
from rdvp.training.config import TrainConfig


def build_optimiser(config: TrainConfig, network: Network) -> optax.GradientTransformation:
    """Returns it at a rate of one, so that runs of any rate or length share a compiled step."""
    decay = config.weight_decay
    optimiser = optax.adamw(1.0, weight_decay=decay)
    if config.muon:
        kernels = find_hidden_kernels(network)

        def get_dimensions(path: tuple[Any, ...], leaf: Any) -> MuonDimensionNumbers | None:
            return kernels.get(tuple(key.key for key in path if hasattr(key, "key")))

        optimiser = optax.contrib.muon(
            1.0,
            weight_decay=decay,
            adam_weight_decay=decay,
            adam_b2=0.99,
            muon_weight_dimension_numbers=functools.partial(jax.tree.map_with_path, get_dimensions),
            consistent_rms=0.2,
        )
    return optax.chain(optax.clip_by_global_norm(1.0), optimiser)


def find_hidden_kernels(network: Network) -> dict[tuple[Any, ...], MuonDimensionNumbers]:
    """Returns the input and output axes of each hidden layer's kernel, by its path.

    Any leading axis is that of stacked blocks, and Muon treats it as a batch axis.
    """
    kernels = {}
    for path, node in nnx.iter_graph(network):
        if isinstance(node, nnx.Linear | nnx.Conv) and not isinstance(node, OutputLinear):
            output_axis = node.kernel[...].ndim - 1
            input_axis_count = 1 + len(getattr(node, "kernel_size", ()))
            input_axes = tuple(range(output_axis - input_axis_count, output_axis))
            kernels[*path, "kernel"] = MuonDimensionNumbers(input_axes, output_axis)
    return kernels
