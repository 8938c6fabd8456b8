"""A summary of ESM-2 that is small enough to cache: its last layer and 64 attention maps."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Float16, Int8

from rdvp.core.limits import ATTENTION_MAP_COUNT
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import base
from rdvp.network.inputs.base import AnyArray


class EsmContactArrays(NamedTuple):
    """The cropped fields of `EsmFeatures`."""

    embedding: Float16[AnyArray, "residues width"]
    maps: Int8[AnyArray, "residues residues maps"]
    contact_logit: Float16[AnyArray, "residues residues"]


class EsmContactsGroup(base.InputGroup):
    """The maps are those that weigh most in ESM-2's contact head."""

    NAME = "esm_contacts"

    @classmethod
    def build_layers(cls, config: NetworkConfig, rngs: nnx.Rngs) -> dict[str, Any]:
        """The group is never hidden, so its residue layer has a bias."""
        return {
            "residue": nnx.Linear(config.esm_width, config.residue_width, rngs=rngs),
            "pair": base.build_pair_layer(ATTENTION_MAP_COUNT + 2, config.width, rngs),
        }

    @classmethod
    def is_present(cls, features: base.Features) -> bool:
        """Whether ESM-2 was run."""
        return features.esm is not None

    @classmethod
    def crop_arrays(
        cls, features: base.Features, crop: base.Crop, config: NetworkConfig, fixed: bool
    ) -> EsmContactArrays:
        """Crops the features of the whole chain."""
        assert features.esm is not None
        return EsmContactArrays(
            features.esm.embedding[crop.positions],
            crop.take_pairs(features.esm.maps),
            crop.take_pairs(features.esm.contact_logit),
        )

    def __call__(self, arrays: EsmContactArrays, context: base.Context) -> base.Embedding:
        """Embeds the last layer, the maps, and the contact logit in two scales."""
        embedding = base.normalise_with_dropout(jnp.asarray(arrays.embedding), context)
        logit = jnp.asarray(arrays.contact_logit, jnp.float32)[..., None]
        channels = [arrays.maps / 25, jnp.tanh(logit / 8) * 4 + 2, 4 * nnx.sigmoid(logit)]
        pair = self.layers["pair"](jnp.concatenate(channels, -1).astype(context.dtype))
        return base.Embedding(self.layers["residue"](embedding), pair)
