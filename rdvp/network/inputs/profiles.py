"""The paper's per-residue inputs: the sequence profile and the predicted secondary structure."""

from typing import Any, ClassVar

import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import base


class _ResidueTableGroup(base.InputGroup):
    """CHANNELS values for each residue, and one more that is 1 where the group is present."""

    CHANNELS: ClassVar[int]

    @classmethod
    def _get_table(cls, features: base.Features) -> Float[np.ndarray, "residues channels"] | None:
        raise NotImplementedError

    @classmethod
    def build_layers(cls, config: NetworkConfig, rngs: nnx.Rngs) -> dict[str, Any]:
        return {"residue": base.build_residue_layer(cls.CHANNELS + 1, config, rngs)}

    @classmethod
    def is_present(cls, features: base.Features) -> bool:
        return cls._get_table(features) is not None

    @classmethod
    def crop_arrays(
        cls, features: base.Features, crop: base.Crop, config: NetworkConfig, fixed: bool
    ) -> Float[np.ndarray, "residues channels"]:
        cropped = np.zeros((crop.size, cls.CHANNELS + 1), np.float32)
        if (table := cls._get_table(features)) is not None:
            cropped[:, :-1] = table[crop.positions]
            cropped[:, -1] = 1
        return cropped

    def __call__(
        self, table: Float[Array, "residues channels"], context: base.Context
    ) -> base.Embedding:
        return base.Embedding(residue=self.layers["residue"](table))


class ProfileGroup(_ResidueTableGroup):
    """Twice the square root of each amino acid's frequency."""

    NAME = "profile"
    CHANNELS = 20

    @classmethod
    def _get_table(cls, features: base.Features) -> Float[np.ndarray, "residues 20"] | None:
        profile = features.any_profile
        return None if profile is None else 2 * np.sqrt(profile)


class SecondaryGroup(_ResidueTableGroup):
    """The probabilities of the 13 STR2 letters, then of buried, medium and exposed."""

    NAME = "secondary"
    CHANNELS = 13 + 3

    @classmethod
    def _get_table(cls, features: base.Features) -> Float[np.ndarray, "residues 16"] | None:
        return features.secondary
