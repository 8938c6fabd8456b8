"""Saves and loads distance networks, through an explicit schema of their weights."""

import dataclasses
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

import jax
import numpy as np
from flax import nnx

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.formats import weights
from rdvp.network import registry, weights_v1
from rdvp.network.checkpoint_metadata import CheckpointMetadata, read_metadata, write_metadata
from rdvp.network.config import NetworkConfig
from rdvp.network.model import Network

_STORED_NAMES: Final = {
    "trunks": "trunks",
    "embedders": "inputs",
    "residue_blocks": "residue_blocks",
    "outer_sum": "to_sum",
    "outer_product": "to_product",
    "outer_product_output": "from_product",
    "input_mixer": "mix",
    "pair_blocks": "stacks",
    "recycler": "recycle",
    "conv": "spread",
    "conv_output": "merge",
    "triangle_input": "sides",
    "triangle_output": "close",
    "mean_head": "mean",
    "sigma_head": "sigma",
    "bins_head": "bins",
    "hidden": "hidden",
    "output": "out",
    "kernel": "kernel",
    "bias": "bias",
    "scale": "scale",
}
"""The stored name of each module attribute. Input groups name their own layers."""


def export_weights(network: Network) -> dict[str, np.ndarray]:
    """Returns the network's arrays by their stored keys."""
    flat_state = nnx.to_flat_state(nnx.state(network))
    return {_get_stored_key(path): np.asarray(variable[...]) for path, variable in flat_state}


def save_network(
    directory: Path,
    network: Network,
    secondary_directory: Path,
    metadata: CheckpointMetadata | None = None,
) -> None:
    """Atomically writes a checkpoint, with a copy of the model in `secondary_directory`."""
    metadata = metadata or CheckpointMetadata(network.config)
    with files.write_atomically(directory) as temporary_directory:
        write_metadata(temporary_directory, metadata)
        weights.save_tree(temporary_directory / metadata.weights_path, export_weights(network))
        shutil.copytree(secondary_directory, temporary_directory / registry.SECONDARY_DIRECTORY)


def load_network(directory: Path, config: NetworkConfig | None = None) -> Network:
    """Loads a checkpoint of any version, by default for prediction in float32.

    `config` may differ from the checkpoint's in what does not shape the weights, and may have
    fewer input groups.
    """
    config = config or dataclasses.replace(read_metadata(directory).network, precision="float32")
    stored = _read_weights(directory)
    graph, shapes = nnx.split(nnx.eval_shape(lambda: Network(config, nnx.Rngs(0))))

    def get_array(path: tuple[Any, ...], variable: nnx.Variable) -> nnx.Variable:
        key, shape = _get_stored_key(path), variable.get_value().shape
        if key not in stored or stored[key].shape != shape:
            raise InputError(f"{directory}: cannot load the weights (no {key} of shape {shape})")
        return variable.replace(jax.device_put(stored[key]))

    return nnx.merge(graph, nnx.map_state(get_array, shapes))


def copy_matching_weights(network: Network, directory: Path) -> None:
    """Overwrites the weights of `network` that the checkpoint in `directory` has too.

    Added blocks start as the identity, and an added input group's outputs are set to zero, so the
    network starts with the checkpoint's predictions.
    """
    stored = _read_weights(directory)
    for path, variable in nnx.to_flat_state(nnx.state(network)):
        array = np.array(variable[...])
        if (source := stored.get(_get_stored_key(path))) is not None:
            array[tuple(map(slice, source.shape))] = source
        elif "embedders" in path and path[-2] in ("residue", "pair"):
            array[...] = 0
        variable.set_value(array)


def _read_weights(directory: Path) -> Mapping[str, np.ndarray]:
    stored = weights.read_flat_tree(directory / read_metadata(directory).weights_path)
    return weights_v1.upgrade_weights(stored)


def _get_stored_key(path: tuple[Any, ...]) -> str:
    """Returns keys such as `trunks.0.stacks.1.spread.kernel` for a state path."""
    names, parts = [], iter(path)
    for part in parts:
        names.append(str(part) if isinstance(part, int) else _STORED_NAMES[part])
        if part == "embedders":
            group_name, _, layer_name = next(parts), next(parts), next(parts)
            names += [group_name, layer_name]
    return ".".join(names)
