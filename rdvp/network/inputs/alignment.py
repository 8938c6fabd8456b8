"""An alignment, read through all 21 x 21 entries of each pair's precision matrix."""

from typing import Any, Final

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt8

from rdvp.core.padding import round_up_size
from rdvp.core.residues import GAP, STATE_COUNT
from rdvp.features import columns, precision_matrix
from rdvp.features.apc import remove_average_product
from rdvp.network import primitives
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import base

_BLOCK_CHANNELS: Final = 48
_SCORE_CHANNELS: Final = 4
_BLOCK_SCALE: Final = 30.0


class AlignmentGroup(base.InputGroup):
    """The statistics are computed inside the network, so each example can have other rows."""

    NAME = "alignment"

    @classmethod
    def build_layers(cls, config: NetworkConfig, rngs: nnx.Rngs) -> dict[str, Any]:
        """`blocks` reduces each pair's block to a few channels."""
        return {
            "residue": base.build_residue_layer(STATE_COUNT + 3, config, rngs),
            "blocks": base.build_pair_layer(STATE_COUNT**2, _BLOCK_CHANNELS, rngs),
            "pair": base.build_pair_layer(_BLOCK_CHANNELS + _SCORE_CHANNELS, config.width, rngs),
        }

    @classmethod
    def is_present(cls, features: base.Features) -> bool:
        """Whether there is an alignment with homologues."""
        return features.alignment is not None and features.alignment.has_homologues

    @classmethod
    def crop_arrays(
        cls, features: base.Features, crop: base.Crop, config: NetworkConfig, fixed: bool
    ) -> UInt8[np.ndarray, "rows residues"]:
        """Returns the rows that have a residue in the crop, padded with `columns.PADDING`."""
        rows = np.zeros((0, len(crop.indices)), np.uint8)
        if features.alignment is not None:
            rows = features.alignment.rows
            if len(crop.indices) < rows.shape[1]:
                rows = rows.take(crop.indices, 1)
            rows = rows[rows.min(1) < GAP]
        if len(rows) > config.max_alignment_rows:
            others = 1 + np.random.default_rng(0).permutation(len(rows) - 1)
            rows = rows[np.r_[0, others[: config.max_alignment_rows - 1]]]
        row_count = config.max_alignment_rows if fixed else round_up_size(len(rows) or 1, 256)
        padded = np.full((row_count, crop.size), columns.PADDING, np.uint8)
        padded[: len(rows), : rows.shape[1]] = rows
        return padded

    def __call__(
        self, rows: UInt8[Array, "rows residues"], context: base.Context
    ) -> base.Embedding:
        """Embeds the profile, each pair's block, the block's norm and the mutual information."""
        factors = precision_matrix.factorise_alignment(rows, context.dtype)
        size = rows.shape[1]

        def project_rows(indices: Array) -> tuple[Array, Array, Array]:
            blocks = _BLOCK_SCALE * precision_matrix.compute_blocks(factors, indices)
            norm = jnp.sqrt(jnp.square(blocks[:GAP, :GAP].astype(jnp.float32)).sum((0, 1)))
            projected = self.layers["blocks"].from_channels_first(blocks.reshape(-1, *norm.shape))
            return projected, norm, precision_matrix.compute_mutual_information(factors, indices)

        projected, norm, information = primitives.map_row_blocks(project_rows, jnp.arange(size))
        off_diagonal = 1 - jnp.eye(size)
        norm, information = norm * off_diagonal, information * off_diagonal
        scores = [
            norm / 5,
            remove_average_product(norm),
            2 * information,
            10 * remove_average_product(information),
        ]
        maps = jnp.concatenate([projected, jnp.stack(scores, -1).astype(context.dtype)], -1)
        pair = self.layers["pair"](maps * off_diagonal[..., None].astype(context.dtype))
        return base.Embedding(self.layers["residue"](_describe_columns(factors)), pair)


def _describe_columns(factors: precision_matrix.Factors) -> Float[Array, "residues 24"]:
    """Returns the profile, its entropy, ln(Meff) and a one. Without rows, all are zero."""
    profile = factors.profile
    entropy = -(profile * jnp.log(profile + 1e-6)).sum(1, keepdims=True)
    has_rows = profile.sum(1, keepdims=True)
    channels = [2 * jnp.sqrt(profile), entropy / 2, has_rows * jnp.log(factors.meff) / 4, has_rows]
    return jnp.concatenate(channels, -1)
