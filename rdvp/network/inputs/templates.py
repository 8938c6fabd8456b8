"""Structure templates: their residues, their identity to the query, and their pair geometry."""

from typing import Any, Final, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float, Int, UInt8

from rdvp.core import residues
from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES
from rdvp.core.records import CB, Backbone
from rdvp.geometry import measures
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import base
from rdvp.network.inputs.base import AnyArray

_RADIAL_CENTRES: Final = np.linspace(3.5, 21.5, 16, dtype=np.float32)
_PAIR_CHANNELS: Final = len(_RADIAL_CENTRES) + 16


class TemplateArrays(NamedTuple):
    """The templates merged into one: each residue is taken from the first that covers it."""

    template_index: Int[AnyArray, " residues"]
    """-1 where no template covers the residue."""
    states: UInt8[AnyArray, " residues"]
    similarity: Float[AnyArray, "residues 2"]
    """Whether the residue equals the query's, and its whole template's sequence identity."""
    atom_positions: Float[AnyArray, "residues 6 3"]


class TemplatesGroup(base.InputGroup):
    """Only pairs within one template have a geometry."""

    NAME = "templates"

    @classmethod
    def build_layers(cls, config: NetworkConfig, rngs: nnx.Rngs) -> dict[str, Any]:
        """One linear map each for the residues and the pairs."""
        return {
            "residue": base.build_residue_layer(residues.STATE_COUNT + 3, config, rngs),
            "pair": base.build_pair_layer(_PAIR_CHANNELS, config.width, rngs),
        }

    @classmethod
    def is_present(cls, features: base.Features) -> bool:
        """Whether there is a template."""
        return bool(features.templates)

    @classmethod
    def crop_arrays(
        cls, features: base.Features, crop: base.Crop, config: NetworkConfig, fixed: bool
    ) -> TemplateArrays:
        """Merges the templates, and crops the result."""
        query = residues.encode_sequence(features.sequence)
        template_index = np.full(len(query), -1, np.int32)
        states = np.zeros(len(query), np.uint8)
        similarity = np.zeros((len(query), 2), np.float32)
        atom_positions = np.zeros((len(query), 6, 3), np.float32)
        for index, template in enumerate(features.templates):
            coords = template.coords.copy()
            coords[:, CB] = np.nan  # An ideal CB does not depend on the template's source.
            positions = measures.compute_atom_positions(Backbone(features.sequence, coords))
            covered = np.isfinite(positions).all((1, 2))
            template_states = residues.encode_sequence(template.sequence)
            is_identical = template_states == query
            selected = covered & (template_index < 0)
            template_index[selected] = index
            states[selected] = template_states[selected]
            similarity[selected, 0] = is_identical[selected]
            similarity[selected, 1] = is_identical[covered].sum() / max(covered.sum(), 1)
            atom_positions[selected] = positions[selected]
        merged = template_index, states, similarity, atom_positions
        return TemplateArrays(*(array[crop.positions] for array in merged))

    def __call__(self, arrays: TemplateArrays, context: base.Context) -> base.Embedding:
        """Embeds log distances, a radial basis of CB-CB, and the angles in both directions."""
        covered = (arrays.template_index >= 0)[:, None]
        one_hot = jax.nn.one_hot(arrays.states, residues.STATE_COUNT)
        residue = covered * jnp.concatenate([one_hot, 2 * arrays.similarity, covered], -1)
        positions = jnp.asarray(arrays.atom_positions)

        def measure(name: str, transposed: bool = False) -> jax.Array:
            geometry_type, ends = GEOMETRY_TYPES[name], (positions[:, None], positions[None])
            first, second = ends[::-1] if transposed else ends
            points = [first[..., atom, :] for atom in geometry_type.first]
            points += [second[..., atom, :] for atom in geometry_type.second]
            return measures.measure_points(*points)

        cb_distance = measure("cb")
        within_cap = (cb_distance < DISTANCE_CAP) & ~jnp.eye(len(positions), dtype=bool)
        angles = [measure("omega")]
        angles += [measure(name, flipped) for name in ("theta", "phi") for flipped in (False, True)]
        channels = [within_cap * wave(angle) for angle in angles for wave in (jnp.sin, jnp.cos)]
        channels += [2 * jnp.log(measure(name).clip(1, 52) / 15) for name in ("cb", "ca", "no")]
        identity = jnp.broadcast_to(arrays.similarity[:, 1], cb_distance.shape)
        channels += [1.0 * within_cap, 2 * identity, jnp.ones_like(cb_distance)]
        radial = 2 * jnp.exp(-jnp.square((cb_distance - _RADIAL_CENTRES[:, None, None]) / 1.2))
        same_template = covered & (arrays.template_index[:, None] == arrays.template_index)
        maps = jnp.where(same_template, jnp.concatenate([jnp.stack(channels), radial]), 0)
        pair = self.layers["pair"].from_channels_first(maps.astype(context.dtype))
        return base.Embedding(self.layers["residue"](residue), pair)
