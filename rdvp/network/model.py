"""The whole network: one or two trunks, and the heads on them."""

from typing import Final, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from rdvp.core.pair_geometry import GEOMETRY_TYPES
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import Inputs, TrainingStep
from rdvp.network.primitives import Pairs, normalise
from rdvp.network.trunk import Trunk

SIGMA_PARAMETERS: Final = nnx.All(nnx.Param, nnx.PathContains("sigma_head"))
"""What the second training stage fits."""
MEAN_PARAMETERS: Final = nnx.All(nnx.Param, nnx.Not(SIGMA_PARAMETERS))
"""What the first training stage fits."""

type PairIndices = Int[Array, " pairs"]


class RealOutputs(NamedTuple):
    """The real head's outputs by geometry type, in the units of `targets`."""

    values: dict[str, Float[Array, "2 pairs"]]
    """A distance's mean and its logit of lying within the cap; an angle's sine and cosine."""
    log_sigma: dict[str, Float[Array, " pairs"]]


class OutputLinear(nnx.Linear):
    """A head's last layer. Muon is for hidden layers, so AdamW trains these."""


class Head(nnx.Module):
    """A perceptron with one hidden layer, whose outputs start at zero."""

    def __init__(self, inputs: int, hidden: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.hidden = nnx.Linear(inputs, hidden, rngs=rngs)
        self.output = OutputLinear(hidden, outputs, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, x: Float[Array, "pairs inputs"]) -> Float[Array, "outputs pairs"]:
        """Returns the outputs with the pairs on the last axis."""
        return self.output(nnx.relu(self.hidden(x))).T


class Network(nnx.Module):
    """Predicts the six geometry types of each residue pair, as real values and in bins."""

    def __init__(self, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.trunks = nnx.List(Trunk(config, rngs) for _ in range(1 if config.shared_trunk else 2))
        input_width, type_count = 2 * config.width, len(GEOMETRY_TYPES)
        bin_count = sum(geometry_type.bins for geometry_type in GEOMETRY_TYPES.values())
        self.mean_head = Head(input_width, config.head_width, 2 * type_count, rngs)
        self.sigma_head = Head(input_width + 2 * type_count, config.head_width, type_count, rngs)
        self.bins_head = Head(input_width, config.head_width, bin_count, rngs)

    def __call__(self, inputs: Inputs, step: TrainingStep | None = None) -> dict[str, Pairs]:
        """Returns the pair features that each head reads."""
        outputs = [trunk(inputs, step) for trunk in self.trunks]
        return {"real": outputs[0], "discrete": outputs[-1]}

    def apply_real_head(self, pairs: Pairs, i: PairIndices, j: PairIndices) -> RealOutputs:
        """Returns the mean and the log sigma of each geometry type at the pairs (i, j)."""
        x = _gather_both_directions(pairs, i, j)
        values = self.mean_head(x)
        log_sigma = self.sigma_head(jnp.concatenate([x, values.T], -1))
        return RealOutputs(
            dict(zip(GEOMETRY_TYPES, jnp.split(values, len(GEOMETRY_TYPES)), strict=True)),
            dict(zip(GEOMETRY_TYPES, log_sigma, strict=True)),
        )

    def apply_discrete_head(
        self, pairs: Pairs, i: PairIndices, j: PairIndices
    ) -> dict[str, Float[Array, "bins pairs"]]:
        """Returns the logits of each geometry type's bins at the pairs (i, j)."""
        boundaries = np.cumsum([geometry_type.bins for geometry_type in GEOMETRY_TYPES.values()])
        logits = self.bins_head(_gather_both_directions(pairs, i, j))
        return dict(zip(GEOMETRY_TYPES, jnp.split(logits, boundaries[:-1]), strict=True))


def _gather_both_directions(
    pairs: Pairs, i: PairIndices, j: PairIndices
) -> Float[Array, "pairs channels"]:
    pairs = pairs.astype(jnp.float32)
    return normalise(jnp.concatenate([pairs[i, j], pairs[j, i]], -1))
