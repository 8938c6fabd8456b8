"""The stored form of profile networks' weights.

The keys below are the file format, version 1. They do not follow the attributes of
`ProfileNetwork`. Each layer has a `kernel` and a `bias`.

    layers/INDEX   the convolutions, from input to output
    language       the projection of ESM-2's features, if the model reads them

A model's `weights/` holds such a tree under TRACK/FOLD for each of its networks.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Final

from flax import nnx

from rdvp.formats import weights
from rdvp.secondary.config import ProfileConfig
from rdvp.secondary.network import ProfileNetwork

_STORED_KEYS: Final = {"convolutions": "layers", "esm_projection": "language"}
"""By attribute of `ProfileNetwork`."""


def _export_state(state: nnx.State) -> dict[str, Any]:
    return {_STORED_KEYS[name]: layers for name, layers in nnx.to_pure_dict(state).items()}


def _trace_network(config: ProfileConfig) -> tuple[nnx.GraphDef, nnx.State]:
    """Returns the network's graph and the shapes of its weights, without initialising them."""
    return nnx.split(nnx.eval_shape(lambda: ProfileNetwork(config, nnx.Rngs(0))))


def _import_network(graph: nnx.GraphDef, stored: dict[str, Any]) -> ProfileNetwork:
    state = {name: stored[key] for name, key in _STORED_KEYS.items() if key in stored}
    return nnx.merge(graph, state)


def save_network(directory: Path, network: ProfileNetwork) -> None:
    """Saves one network's weights."""
    weights.save_tree(directory, _export_state(nnx.state(network)))


def load_network(directory: Path, config: ProfileConfig) -> ProfileNetwork:
    """Loads what `save_network` saved."""
    graph, shapes = _trace_network(config)
    return _import_network(graph, weights.load_tree(directory, _export_state(shapes)))


def save_networks(directory: Path, networks: Mapping[str, Sequence[ProfileNetwork]]) -> None:
    """Saves a model's networks, which are given by track and fold."""
    stored = {
        track: {fold: _export_state(nnx.state(network)) for fold, network in enumerate(folds)}
        for track, folds in networks.items()
    }
    weights.save_tree(directory, stored)


def load_networks(directory: Path, config: ProfileConfig) -> dict[str, list[ProfileNetwork]]:
    """Loads what `save_networks` saved."""
    graph, shapes = _trace_network(config)
    track_shapes = dict.fromkeys(range(config.folds), _export_state(shapes))
    stored = weights.load_tree(directory, dict.fromkeys(config.tracks, track_shapes))
    return {
        track: [_import_network(graph, stored[track][fold]) for fold in range(config.folds)]
        for track in config.tracks
    }
