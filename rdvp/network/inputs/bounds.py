"""A user's upper bounds on distances, such as cross-links, some of which may be false."""

from typing import Any, Final, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float, Int

from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import base
from rdvp.network.inputs.base import AnyArray

_MAX_BOUND: Final = 36.0
"""A looser CA-CA bound, in Å, is left to the folding energy."""
_RADIAL_CENTRES: Final = np.array([7, 11, 16, 22, 30], np.float32)
_CA_MARGINS: Final = {"CA": 0.0, "N": 1.5, "C": 1.5, "O": 2.0, "CB": 1.5, "SG": 4.5}
_SIDE_CHAIN_MARGIN: Final = 8.0
"""With _CA_MARGINS: how much further apart, in Å, the CA atoms can be than the bounded ones."""


class BoundArrays(NamedTuple):
    """A list of pairs, each at most once."""

    pairs: Int[AnyArray, "bounds 2"]
    max_distances: Float[AnyArray, " bounds"]
    """Of CA-CA, in Å. Zero for padding."""


class BoundsGroup(base.InputGroup):
    """Lower bounds are not read."""

    NAME = "bounds"

    @classmethod
    def build_layers(cls, config: NetworkConfig, rngs: nnx.Rngs) -> dict[str, Any]:
        """One linear map of the radial basis."""
        return {"pair": nnx.Linear(len(_RADIAL_CENTRES), config.width, use_bias=False, rngs=rngs)}

    @classmethod
    def is_present(cls, features: base.Features) -> bool:
        """Whether there is a bound."""
        return bool(features.bounds)

    @classmethod
    def crop_arrays(
        cls, features: base.Features, crop: base.Crop, config: NetworkConfig, fixed: bool
    ) -> BoundArrays:
        """Keeps the tightest bound of each pair in the crop."""
        tightest: dict[tuple[int, ...], float] = {}
        for bound in features.bounds:
            pair = tuple(sorted((bound.first_index, bound.second_index)))
            distance = bound.max_distance + _CA_MARGINS.get(bound.atom, _SIDE_CHAIN_MARGIN)
            if distance <= tightest.get(pair, _MAX_BOUND):
                tightest[pair] = distance
        chain_pairs = np.array(list(tightest), np.int32).reshape(-1, 2)
        inside, crop_pairs = crop.locate_pairs(chain_pairs, len(features.sequence))
        capacity = crop.size if fixed else crop.size * (1 + len(inside) // crop.size)
        count = min(len(inside), capacity)
        pairs, max_distances = np.zeros((capacity, 2), np.int32), np.zeros(capacity, np.float32)
        pairs[:count] = crop_pairs[:count]
        max_distances[:count] = np.array(list(tightest.values()))[inside[:count]]
        return BoundArrays(pairs, max_distances)

    def __call__(self, arrays: BoundArrays, context: base.Context) -> base.Embedding:
        """Embeds a radial basis of each bound at (i, j) and (j, i)."""
        distances = jnp.asarray(arrays.max_distances)[:, None]
        radial = 6 * jnp.exp(-jnp.square((distances - _RADIAL_CENTRES) / 5)) * (distances > 0)
        embedded = self.layers["pair"](radial)
        size, (i, j) = len(context.positions), arrays.pairs.T
        pair = jnp.zeros((size, size, embedded.shape[1])).at[i, j].add(embedded)
        return base.Embedding(pair=pair.at[j, i].add(embedded).astype(context.dtype))
