"""All of ESM-2: a learned mix of its layers' states, and every attention head."""

import math
from typing import Any, Final

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from rdvp.features import esm_model
from rdvp.features.esm_model import EsmActivations
from rdvp.network import primitives
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import base

_ATTENTION_CHANNELS: Final = 64
_ATTENTION_SCALE: Final = 300.0
"""An attention probability p is read as ln(1 + 300 p)."""


class _LayerMix(nnx.Module):
    """Adds the earlier layers' normalised states to the last one, with weights that start at 0."""

    def __init__(self, layer_count: int) -> None:
        self.scale = nnx.Param(jnp.zeros(layer_count))

    def __call__(self, states: Float[Array, "residues layers width"]) -> Array:
        states = primitives.normalise(states)
        return states[:, -1] + (self.scale[...][:, None] * states[:, :-1]).sum(1)


class EsmLayersGroup(base.InputGroup):
    """The activations are too large to cache, so a training step computes them from the tokens."""

    NAME = "esm_layers"

    @classmethod
    def build_layers(cls, config: NetworkConfig, rngs: nnx.Rngs) -> dict[str, Any]:
        """`pair` has outputs for (i, j) and for (j, i)."""
        head_count = config.esm_layer_count * config.esm_head_count
        return {
            "mix": _LayerMix(config.esm_layer_count),
            "residue": nnx.Linear(config.esm_width, config.residue_width, rngs=rngs),
            "heads": base.build_pair_layer(head_count, _ATTENTION_CHANNELS, rngs),
            "pair": base.build_pair_layer(_ATTENTION_CHANNELS, 2 * config.width, rngs),
        }

    @classmethod
    def is_present(cls, features: base.Features) -> bool:
        """Whether ESM-2 was run with its activations recorded."""
        return features.esm is not None and features.esm.activations is not None

    @classmethod
    def crop_arrays(
        cls, features: base.Features, crop: base.Crop, config: NetworkConfig, fixed: bool
    ) -> EsmActivations | Int[np.ndarray, " tokens"]:
        """Returns the activations of the cropped residues, or the whole chain's tokens."""
        if features.esm_tokens is not None:
            return features.esm_tokens
        assert features.esm is not None and features.esm.activations is not None
        return jax.tree.map(lambda array: array[:, crop.positions], features.esm.activations)

    def __call__(
        self, arrays: EsmActivations | Int[Array, " tokens"], context: base.Context
    ) -> base.Embedding:
        """Recomputes the attention maps from the queries and keys, and projects them."""
        if isinstance(arrays, EsmActivations):
            activations = arrays
        else:
            assert context.step is not None and context.step.esm_weights is not None
            weights = context.step.esm_weights
            activations = esm_model.compute_activations(weights, arrays, context.positions)
        keys = activations.keys.astype(context.dtype)

        def project_rows(queries: Array, log_normalisers: Array) -> Array:
            logits = jnp.einsum(
                "ihd,hjd->hij", queries.astype(keys.dtype), keys, preferred_element_type="float32"
            )
            scaled = jnp.exp(logits - log_normalisers.T[..., None] + math.log(_ATTENTION_SCALE))
            maps = jnp.log(1 + jnp.minimum(scaled, _ATTENTION_SCALE)).astype(context.dtype)
            return self.layers["heads"].from_channels_first(maps)

        maps = primitives.map_row_blocks(
            project_rows, activations.queries.swapaxes(0, 1), activations.log_normalisers.T
        )
        # Some residues attract attention from the whole chain, which says nothing of pairs.
        row_mask = context.residue_mask[:, None, None]
        column_means = jnp.where(row_mask, maps, 0).sum(0, dtype=jnp.float32) / row_mask.sum()
        centred = maps - column_means.astype(maps.dtype)
        forward, backward = jnp.split(self.layers["pair"](centred), 2, -1)
        mixed = self.layers["mix"](activations.states.swapaxes(0, 1))
        residue = self.layers["residue"](base.normalise_with_dropout(mixed, context))
        return base.Embedding(residue, forward + backward.swapaxes(0, 1))
