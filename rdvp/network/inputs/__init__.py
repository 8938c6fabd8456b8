"""The network's input groups. To add one, write its module and list its class in GROUPS."""

import functools
from typing import Final

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from rdvp.core.errors import InputError
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs.alignment import AlignmentGroup
from rdvp.network.inputs.base import Context, Crop, Features, InputGroup, Inputs, TrainingStep
from rdvp.network.inputs.bounds import BoundsGroup
from rdvp.network.inputs.couplings import CouplingsGroup
from rdvp.network.inputs.esm_contacts import EsmContactsGroup
from rdvp.network.inputs.esm_layers import EsmLayersGroup
from rdvp.network.inputs.profiles import ProfileGroup, SecondaryGroup
from rdvp.network.inputs.sequence import SequenceGroup
from rdvp.network.inputs.templates import TemplatesGroup
from rdvp.network.primitives import Pairs

__all__ = ["GROUPS", "Features", "Inputs", "TrainingStep", "assemble_inputs", "embed_inputs"]

_CLASSES: Final[tuple[type[InputGroup], ...]] = (
    SequenceGroup,
    ProfileGroup,
    CouplingsGroup,
    SecondaryGroup,
    EsmContactsGroup,
    AlignmentGroup,
    EsmLayersGroup,
    TemplatesGroup,
    BoundsGroup,
)
GROUPS: Final = {group.NAME: group for group in _CLASSES}


def build_embedders(config: NetworkConfig, rngs: nnx.Rngs) -> nnx.Dict:
    """Returns a new module for each of the config's groups, by name."""
    if unknown := set(config.input_groups) - GROUPS.keys():
        raise InputError(f"inputs must be among {', '.join(GROUPS)}, got {min(unknown)!r}")
    return nnx.Dict({name: GROUPS[name](config, rngs) for name in config.input_groups})


def assemble_inputs(
    features: Features,
    config: NetworkConfig,
    size: int,
    indices: Int[np.ndarray, " cropped"] | None = None,
    fixed: bool = False,
) -> Inputs:
    """Crops `features` to the residues `indices`, by default all, and pads them to `size`.

    With `fixed`, absent groups get neutral arrays, and all shapes depend on `size` alone.
    """
    crop = Crop(np.arange(len(features.sequence)) if indices is None else indices, size)
    groups = {
        name: GROUPS[name].crop_arrays(features, crop, config, fixed)
        for name in config.input_groups
        if fixed or GROUPS[name].is_present(features)
    }
    return Inputs(np.arange(size) < len(crop.indices), crop.positions, groups)


def embed_inputs(
    embedders: nnx.Dict, config: NetworkConfig, inputs: Inputs, step: TrainingStep | None
) -> tuple[Float[Array, "residues channels"], Pairs]:
    """Returns the sums of all groups' residue embeddings and pair embeddings."""
    residue_mask, positions, groups = jax.tree.map(jnp.asarray, inputs)
    context = Context(residue_mask, positions, config.precision, step)

    def add_group(name: str, residue: Array, pair: Pairs) -> tuple[Array, Pairs]:
        embedding = embedders[name](groups[name], context)
        if embedding.residue is not None:
            residue += embedding.residue
        if embedding.pair is not None:
            pair += embedding.pair
        return residue, pair

    size = len(positions)
    sums = (
        jnp.zeros((size, config.residue_width)),
        jnp.zeros((size, size, config.width), config.precision),
    )
    for name in groups:
        add = functools.partial(add_group, name)
        if step is not None and name in step.visible_groups:
            sums = jax.lax.cond(step.visible_groups[name], add, lambda *same: same, *sums)
        else:
            sums = add(*sums)
    return sums
