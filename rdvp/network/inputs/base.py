"""The interface of an input group, and the records that the groups share."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from rdvp.core.evidence import DistanceBound, Template
from rdvp.core.padding import pad_array
from rdvp.core.records import Alignment
from rdvp.features.coevolution import Coevolution
from rdvp.features.esm import EsmFeatures
from rdvp.features.esm_model import EsmWeights
from rdvp.network.config import NetworkConfig
from rdvp.network.primitives import PairLinear, Pairs, normalise
from rdvp.secondary.inputs import SecondaryInputs, compute_esm_features

type AnyArray = Array | np.ndarray


@dataclasses.dataclass(frozen=True)
class Features:
    """What is known or computed of one protein. All but the sequence may be absent."""

    sequence: str
    esm: EsmFeatures | None = None
    coevolution: Coevolution | None = None
    profile: Float[np.ndarray, "residues 20"] | None = None
    """Used where there is no `coevolution`."""
    secondary: Float[np.ndarray, "residues 16"] | None = None
    alignment: Alignment | None = None
    templates: tuple[Template, ...] = ()
    bounds: tuple[DistanceBound, ...] = ()
    esm_tokens: Int[np.ndarray, " tokens"] | None = None
    """For a training step that runs ESM-2 itself."""

    @property
    def any_profile(self) -> Float[np.ndarray, "residues 20"] | None:
        """The profile of `coevolution`, or else `profile`."""
        return self.coevolution.profile if self.coevolution else self.profile

    @functools.cached_property
    def esm_features(self) -> Float[np.ndarray, "residues channels"] | None:
        """What the secondary-structure networks read of ESM-2."""
        if self.esm is None:
            return None
        return compute_esm_features(self.esm.embedding, self.esm.maps, self.esm.contact_logit)

    @property
    def secondary_inputs(self) -> SecondaryInputs:
        """What the secondary-structure networks take. Their outputs become `secondary`."""
        return SecondaryInputs(self.sequence, self.any_profile, self.esm_features)


@dataclasses.dataclass(frozen=True)
class Crop:
    """The residues of a chain that the network reads, and the size that they are padded to."""

    indices: Int[np.ndarray, " cropped"]
    size: int

    @functools.cached_property
    def positions(self) -> Int[np.ndarray, " size"]:
        """The chain index of each residue. The padding repeats residue 0, and is never read."""
        return pad_array(self.indices.astype(np.int32), self.size)

    def take_pairs(self, array: np.ndarray) -> np.ndarray:
        """Crops the first two axes of `array`."""
        length = len(array)
        flat_indices = self.positions[:, None] * np.intp(length) + self.positions
        return array.reshape(length * length, *array.shape[2:]).take(flat_indices, 0)

    def locate_pairs(
        self, pairs: Int[np.ndarray, "pairs 2"], length: int
    ) -> tuple[Int[np.ndarray, " inside"], Int[np.ndarray, "inside 2"]]:
        """Returns which pairs of a chain of `length` lie in the crop, and their indices there."""
        crop_indices = np.full(length, -1, np.int32)
        crop_indices[self.indices] = np.arange(len(self.indices))
        inside = np.flatnonzero((crop_indices[pairs] >= 0).all(1))
        return inside, crop_indices[pairs[inside]]


class Inputs(NamedTuple):
    """The arrays that the network takes."""

    residue_mask: Bool[AnyArray, " residues"]
    positions: Int[AnyArray, " residues"]
    """In the chain. A crop may skip a segment."""
    groups: dict[str, Any]
    """The result of each group's `crop_arrays`. An absent group has no entry."""


class TrainingStep(NamedTuple):
    """What a forward pass in training has beside its inputs."""

    dropout_key: PRNGKeyArray
    dropout_rate: Float[Array, ""]
    recycle_count: Int[Array, ""] | None
    """None runs all passes, as in prediction."""
    visible_groups: Mapping[str, Bool[Array, ""]]
    """A group that is False here is skipped for the whole batch, at no cost."""
    esm_weights: EsmWeights | None = None


class Context(NamedTuple):
    """What an embedder gets beside its own arrays."""

    residue_mask: Bool[Array, " residues"]
    positions: Int[Array, " residues"]
    dtype: str
    """Of the pair features."""
    step: TrainingStep | None


class Embedding(NamedTuple):
    """What a group adds to the residue and the pair features."""

    residue: Float[Array, "residues channels"] | None = None
    pair: Pairs | None = None


class InputGroup(nnx.Module):
    """One source of evidence: how it is cropped, and the layers that embed it.

    The neutral arrays of an absent group must embed to zero, so that prediction can skip it. The
    keys of `layers` are the names of the weights in a checkpoint.
    """

    NAME: ClassVar[str]

    def __init__(self, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.layers = nnx.Dict(self.build_layers(config, rngs))

    @classmethod
    def build_layers(cls, config: NetworkConfig, rngs: nnx.Rngs) -> dict[str, Any]:
        """Returns the group's trainable modules by name."""
        raise NotImplementedError

    @classmethod
    def is_present(cls, features: Features) -> bool:
        """Whether `features` hold this group's evidence."""
        raise NotImplementedError

    @classmethod
    def crop_arrays(cls, features: Features, crop: Crop, config: NetworkConfig, fixed: bool) -> Any:
        """Returns the group's arrays on the host, which are neutral where it is not present.

        With `fixed`, their shapes depend on `crop.size` alone, so that examples can be stacked.
        """
        raise NotImplementedError

    def __call__(self, arrays: Any, context: Context) -> Embedding:
        """Embeds the result of `crop_arrays`."""
        raise NotImplementedError


def build_residue_layer(channels: int, config: NetworkConfig, rngs: nnx.Rngs) -> nnx.Linear:
    """Returns a linear map without a bias from `channels` to the residue features."""
    return nnx.Linear(channels, config.residue_width, use_bias=False, rngs=rngs)


def build_pair_layer(channels: int, outputs: int, rngs: nnx.Rngs) -> PairLinear:
    """Returns a linear map without a bias between pair features."""
    return PairLinear(channels, outputs, use_bias=False, rngs=rngs)


def normalise_with_dropout(
    embedding: Float[Array, "residues width"], context: Context
) -> Float[Array, "residues width"]:
    """Normalises an ESM-2 embedding, and applies dropout to it in training."""
    embedding = normalise(embedding.astype("float32"))
    if context.step is None:
        return embedding
    keep_rate = 1 - context.step.dropout_rate
    keep_mask = jax.random.bernoulli(context.step.dropout_key, keep_rate, embedding.shape)
    return embedding * keep_mask / keep_rate
