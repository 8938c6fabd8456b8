"""The residue types and the sequence offset of each pair."""

from typing import Any, Final

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, UInt8

from rdvp.core import residues
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import base

_ONE_HOT_OFFSETS: Final = np.arange(-5, 6)
OFFSET_CHANNELS: Final = len(_ONE_HOT_OFFSETS) + 5


class SequenceGroup(base.InputGroup):
    """The one group that every network reads."""

    NAME = "sequence"

    @classmethod
    def build_layers(cls, config: NetworkConfig, rngs: nnx.Rngs) -> dict[str, Any]:
        """The group is always present, so its residue layer has the bias."""
        return {
            "residue": nnx.Linear(residues.STATE_COUNT, config.residue_width, rngs=rngs),
            "pair": base.build_pair_layer(OFFSET_CHANNELS, config.width, rngs),
        }

    @classmethod
    def is_present(cls, features: base.Features) -> bool:
        """Every protein has a sequence."""
        return True

    @classmethod
    def crop_arrays(
        cls, features: base.Features, crop: base.Crop, config: NetworkConfig, fixed: bool
    ) -> UInt8[np.ndarray, " residues"]:
        """Returns the state of each residue."""
        return residues.encode_sequence(features.sequence)[crop.positions]

    def __call__(self, states: UInt8[Array, " residues"], context: base.Context) -> base.Embedding:
        """Embeds the one-hot states, and several functions of j - i."""
        positions = context.positions.astype(jnp.float32)
        offset = (positions - positions[:, None])[..., None]
        separation = jnp.abs(offset)
        channels = [
            2.0 * (offset == _ONE_HOT_OFFSETS),
            jnp.log1p(jnp.minimum(separation, 128)) - 3,
            jnp.minimum(separation, 512) / 128,
            jnp.exp(-separation / 24),
            8 / (separation + 2),
            0.5 * jnp.sign(offset),
        ]
        return base.Embedding(
            self.layers["residue"](jax.nn.one_hot(states, residues.STATE_COUNT)),
            self.layers["pair"](jnp.concatenate(channels, -1).astype(context.dtype)),
        )
