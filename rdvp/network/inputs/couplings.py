"""The paper's pair inputs: pseudo-likelihood couplings and mutual information."""

from typing import Any, Final, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float, Int

from rdvp.core.residues import STATE_COUNT
from rdvp.features.coevolution import BLOCKS_PER_RESIDUE, PAIR_MAPS
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import base
from rdvp.network.inputs.base import AnyArray

_BLOCK_CHANNELS: Final = 16


class CouplingArrays(NamedTuple):
    """The cropped fields of a `Coevolution`."""

    residue: Float[AnyArray, "residues 3"]
    """The gap frequency, ln(Meff) / 4, and a one."""
    maps: Float[AnyArray, "residues residues 4"]
    block_pairs: Int[AnyArray, "blocks 2"]
    blocks: Float[AnyArray, "blocks 21 21"]


class CouplingsGroup(base.InputGroup):
    """Four score maps, and the 21 x 21 coupling blocks of the 3L strongest pairs."""

    NAME = "couplings"

    @classmethod
    def build_layers(cls, config: NetworkConfig, rngs: nnx.Rngs) -> dict[str, Any]:
        """`blocks` reduces a coupling block to a few channels."""
        return {
            "residue": base.build_residue_layer(3, config, rngs),
            "blocks": nnx.Linear(STATE_COUNT**2, _BLOCK_CHANNELS, use_bias=False, rngs=rngs),
            "pair": base.build_pair_layer(PAIR_MAPS + _BLOCK_CHANNELS, config.width, rngs),
        }

    @classmethod
    def is_present(cls, features: base.Features) -> bool:
        """Whether couplings were computed."""
        return features.coevolution is not None

    @classmethod
    def crop_arrays(
        cls, features: base.Features, crop: base.Crop, config: NetworkConfig, fixed: bool
    ) -> CouplingArrays:
        """Keeps the strongest blocks whose residues both lie in the crop."""
        max_blocks = BLOCKS_PER_RESIDUE * crop.size
        residue = np.zeros((crop.size, 3), np.float32)
        maps = np.zeros((crop.size, crop.size, PAIR_MAPS), np.float16)
        block_pairs = np.zeros((max_blocks, 2), np.int32)
        blocks = np.zeros((max_blocks, STATE_COUNT, STATE_COUNT), np.float16)
        if (coevolution := features.coevolution) is not None:
            residue[:, 0] = coevolution.gaps[crop.positions]
            residue[:, 1:] = np.log(coevolution.meff) / 4, 1
        if coevolution is not None and coevolution.maps.size:
            maps = crop.take_pairs(coevolution.maps)
            inside, pairs = crop.locate_pairs(coevolution.block_pairs, len(features.sequence))
            count = min(len(inside), max_blocks)
            block_pairs[:count] = pairs[:count]
            blocks[:count] = coevolution.blocks[inside[:count]]
        return CouplingArrays(residue, maps, block_pairs, blocks)

    def __call__(self, arrays: CouplingArrays, context: base.Context) -> base.Embedding:
        """Embeds the maps, and each block at (i, j) and transposed at (j, i)."""
        size, (i, j) = len(arrays.maps), arrays.block_pairs.T
        blocks = jnp.asarray(arrays.blocks, jnp.float32)
        reduced = jnp.zeros((size, size, _BLOCK_CHANNELS))
        for rows, columns, oriented in ((i, j, blocks), (j, i, blocks.swapaxes(1, 2))):
            channels = self.layers["blocks"](oriented.reshape(len(blocks), -1))
            reduced = reduced.at[rows, columns].add(channels)
        maps = jnp.concatenate([arrays.maps, 0.5 * reduced], -1).astype(context.dtype)
        return base.Embedding(self.layers["residue"](arrays.residue), self.layers["pair"](maps))
