"""The profile network: a stack of 1D convolutions over concatenated chains."""

from typing import Final, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from rdvp.core.alphabets import STR2
from rdvp.core.limits import ATTENTION_MAP_COUNT
from rdvp.core.secondary import EXPOSURE_LIMITS, ResidueProfiles
from rdvp.secondary import inputs, primitives
from rdvp.secondary.config import ProfileConfig

_OUTPUT_SPLITS: Final = (len(STR2), len(STR2) + len(EXPOSURE_LIMITS) + 1)
"""The offsets of the exposure logits and of the accessibility logit, after the STR2 logits."""
_SURFACE_LOSS_WEIGHT: Final = 0.3


class PackedInputs(NamedTuple):
    """Concatenated chains, with the config's gap between them."""

    residue_mask: Bool[Array | np.ndarray, "*rows residues"]
    sequence_features: Float[Array | np.ndarray, "*rows residues channels"]
    esm_features: Float[Array | np.ndarray, "*rows residues esm_channels"]


class ProfileNetwork(nnx.Module):
    """Predicts each residue's STR2 letter, exposure class and relative accessibility."""

    def __init__(self, config: ProfileConfig, rngs: nnx.Rngs) -> None:
        self.dropout_rate = config.dropout
        esm_channels = inputs.count_esm_channels(config.esm_width, ATTENTION_MAP_COUNT)
        self.esm_projection = (
            nnx.Linear(esm_channels, config.width, rngs=rngs) if config.esm else None
        )
        hidden_widths = (len(config.kernels) - 1) * [config.width]
        input_widths = [inputs.SEQUENCE_CHANNEL_COUNT, *hidden_widths]
        output_widths = [*hidden_widths, _OUTPUT_SPLITS[-1] + 1]
        self.convolutions = nnx.List(
            nnx.Conv(*sizes, rngs=rngs)
            for sizes in zip(input_widths, output_widths, config.kernels, strict=True)
        )

    def __call__(
        self, batch: PackedInputs, dropout_key: PRNGKeyArray | None = None
    ) -> Float[Array, "*rows residues outputs"]:
        """Returns the logits. Dropout is applied only if `dropout_key` is given."""

        def apply_dropout(values: Array, rate: float, depth: int) -> Array:
            if dropout_key is None or not rate:
                return values
            return primitives.apply_dropout(values, rate, jax.random.fold_in(dropout_key, depth))

        def activate_layer(hidden: Array, depth: int) -> Array:
            activations = nnx.relu(jax.nn.standardize(hidden)) * batch.residue_mask[..., None]
            return apply_dropout(activations, self.dropout_rate / 3, depth)

        input_layer, *hidden_layers, output_layer = self.convolutions
        hidden = input_layer(jnp.asarray(batch.sequence_features, jnp.float32))
        if self.esm_projection is not None:
            esm_features = jnp.asarray(batch.esm_features, jnp.float32)
            hidden += self.esm_projection(apply_dropout(esm_features, self.dropout_rate, 0))
        for depth, layer in enumerate(hidden_layers, 1):
            hidden += layer(activate_layer(hidden, depth))
        return output_layer(activate_layer(hidden, len(hidden_layers) + 1))


def convert_logits(logits: Float[Array, "... outputs"]) -> ResidueProfiles:
    """Converts the network's logits to probabilities and an accessibility."""
    str2, exposure, accessibility = jnp.split(logits, _OUTPUT_SPLITS, -1)
    outputs = nnx.softmax(str2), nnx.softmax(exposure), nnx.sigmoid(accessibility[..., 0])
    return ResidueProfiles(*outputs)  # type: ignore[arg-type]


def compute_loss(
    logits: Float[Array, "residues outputs"],
    letters: Int[Array | np.ndarray, " residues"],
    accessibility: Float[Array | np.ndarray, " residues"],
) -> Float[Array, ""]:
    """Returns the mean cross-entropy, in nats. Letters of -1 and NaN accessibilities are masked."""
    str2_logits, exposure_logits, accessibility_logits = jnp.split(logits, _OUTPUT_SPLITS, -1)
    has_accessibility = jnp.isfinite(accessibility)
    accessibility = jnp.nan_to_num(accessibility)
    exposure = jnp.digitize(accessibility, jnp.array(EXPOSURE_LIMITS), right=True)

    str2_loss = optax.softmax_cross_entropy_with_integer_labels(str2_logits, letters.clip(0))
    surface_loss = optax.softmax_cross_entropy_with_integer_labels(exposure_logits, exposure)
    surface_loss += optax.sigmoid_binary_cross_entropy(accessibility_logits[:, 0], accessibility)
    loss = str2_loss * (letters >= 0) + _SURFACE_LOSS_WEIGHT * surface_loss * has_accessibility
    return loss.mean()
