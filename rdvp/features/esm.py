"""What the networks read from ESM-2: embeddings, attention maps and contact logits."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Final

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Float16, Int, Int8

from rdvp.core.errors import InputError, format_one_line
from rdvp.core.limits import ATTENTION_MAP_COUNT
from rdvp.core.packing import Packing, pack_chains
from rdvp.core.padding import round_up_size
from rdvp.core.precision import select_matmul_dtype
from rdvp.features import esm_hub, esm_model
from rdvp.features.apc import remove_average_product
from rdvp.features.esm_model import EsmActivations

_MAP_UNIT: Final = 18.0
"""A stored map is _MAP_UNIT * arcsinh(300 * attention), which just fills 8 bits."""
_HEAD_BATCH_SIZE: Final = 8
_ROW_LENGTH: Final = 512
_CPU_BATCHES, _GPU_BATCHES = (1, 12), (32, 1)
"""The rows in a batch, and the batches that pass through a layer before the next is read."""


@dataclasses.dataclass(frozen=True)
class EsmFeatures:
    """ESM-2's outputs for one chain."""

    embedding: Float16[np.ndarray, "residues width"]
    maps: Int8[np.ndarray, "residues residues maps"]
    """The symmetrised, corrected attention of the heads that weigh most in the contact head."""
    contact_logit: Float16[np.ndarray, "residues residues"]
    activations: EsmActivations | None = None


class EsmEncoder:
    """An ESM-2 model, named as `esm_hub.locate_model` takes it."""

    def __init__(
        self,
        name: str = esm_hub.DEFAULT_ESM,
        dtype: DTypeLike | None = None,
        local_directory: str | None = None,
    ) -> None:
        """`dtype` is that of the large matrix products, by default the fastest."""
        config_path, weights_path = esm_hub.locate_model(name, local_directory)
        try:
            config = json.loads(config_path.read_bytes())
            shape = config["num_hidden_layers"], config["num_attention_heads"]
            self.model = esm_model.EsmModel(weights_path, *shape, dtype or select_matmul_dtype())
            (weights,), (bias,) = self.model.read_module("esm.contact_head.regression")
        except (KeyError, ValueError) as error:
            message = f"{weights_path}: not an ESM-2 model ({format_one_line(error)})"
            raise InputError(message) from error
        self.width: int = config["hidden_size"]
        # The contact head was fitted with an L1 penalty: most of its weights are zero.
        head_count = max(ATTENTION_MAP_COUNT, int(np.count_nonzero(weights)))
        head_count = -(-head_count // _HEAD_BATCH_SIZE) * _HEAD_BATCH_SIZE
        self._ranked_heads = np.argsort(-np.abs(weights), kind="stable")
        self._contact_weights, self._contact_bias = weights[self._ranked_heads[:head_count]], bias

    def __call__(self, sequence: str, with_activations: bool = False) -> EsmFeatures:
        """Returns the features of one sequence."""
        return next(self.encode_many([sequence], with_activations))[1]

    def encode_many(
        self, sequences: Sequence[str], with_activations: bool = False
    ) -> Iterator[tuple[int, EsmFeatures]]:
        """Yields each sequence's index and features, in any order. Sequences share token rows."""
        tokens = list(map(esm_model.tokenise_sequence, sequences))
        row_count, batch_count = _CPU_BATCHES if jax.default_backend() == "cpu" else _GPU_BATCHES
        heads = self._ranked_heads[: None if with_activations else len(self._contact_weights)]
        for is_long in (False, True):
            indices = [n for n, row in enumerate(tokens) if (len(row) > _ROW_LENGTH) == is_long]
            chains = [tokens[index] for index in indices]
            packings = pack_chains(list(map(len, chains)), row_count >> is_long, 0, _ROW_LENGTH)
            group_size = 1 if with_activations else max(batch_count >> is_long, 1)
            for group in itertools.batched(packings, group_size, strict=False):
                batches = [_trim_padding(packing.pack(chains, esm_model.PAD)) for packing in group]
                states = self.model(batches, heads, with_activations)
                for packing, state in zip(group, states, strict=True):
                    for index, features in self._unpack(packing, state, with_activations):
                        yield indices[index], features

    def _unpack(
        self, packing: Packing, state: esm_model.EncoderState, with_activations: bool
    ) -> Iterator[tuple[int, EsmFeatures]]:
        hidden = np.asarray(state.hidden)
        for index, (row, columns) in packing.locations.items():
            token_count = columns.stop - columns.start
            maps, logit = _compute_pair_features(
                state.queries_and_keys,
                self._contact_weights,
                (row, columns.start, token_count),
                round_up_size(token_count, 32),
            )
            inner, residues = slice(1, token_count - 1), slice(columns.start + 1, columns.stop - 1)
            features = EsmFeatures(
                hidden[row, residues].astype(np.float16),
                np.asarray(maps)[inner, inner],
                (np.asarray(logit)[inner, inner] + self._contact_bias).astype(np.float16),
                self._get_activations(state, row, residues) if with_activations else None,
            )
            yield index, features

    def _get_activations(
        self, state: esm_model.EncoderState, row: int, residues: slice
    ) -> EsmActivations:
        """Returns one chain's activations, with the heads in their order in the model."""
        hidden, queries_and_keys, log_normalisers, states = map(np.asarray, state)
        slots = np.argsort(self._ranked_heads)
        output = hidden[None, row, residues].astype(np.float16)
        return EsmActivations(
            np.concatenate([states[:, row, residues], output]),
            queries_and_keys[slots, row, 0, residues],
            queries_and_keys[slots, row, 1, residues],
            log_normalisers[slots, row, residues],
        )


@functools.partial(jax.jit, static_argnames="size")
def _compute_pair_features(
    queries_and_keys: Float[Array, "heads rows 2 tokens depth"],
    weights: Float[Array, " contact_heads"],
    location: tuple[int, int, int],
    size: int,
) -> tuple[Int8[Array, "size size maps"], Float[Array, "size size"]]:
    """Returns the first heads' corrected maps, and the weighted sum of all contact heads' maps.

    `location` is a chain's row, its first token and its number of tokens.
    """
    (row, start, token_count), indices = location, jnp.arange(size)
    is_residue = (indices > 0) & (indices < token_count - 1)

    def compute_map(query_and_key: Float[Array, "2 size depth"]) -> Float[Array, "size size"]:
        query, key = query_and_key
        logits = esm_model.compute_attention_logits(query, key, indices < token_count)
        attention = jax.nn.softmax(logits)
        symmetric = (attention + attention.T) * (is_residue[:, None] & is_residue)
        return remove_average_product(symmetric)

    def add_heads(total: Array, batch: tuple[Array, Array]) -> tuple[Array, Array]:
        maps = jax.vmap(compute_map)(batch[0])
        scaled = 300 * jnp.abs(maps)
        arcsinh = jnp.sign(maps) * jnp.log(scaled + jnp.sqrt(scaled**2 + 1))
        total += (batch[1][:, None, None] * maps).sum(0)
        return total, jnp.clip(jnp.round(_MAP_UNIT * arcsinh), -127, 127).astype(jnp.int8)

    chain = queries_and_keys[: len(weights), row].take(start + indices, 2, mode="clip")
    chain, weights = (a.reshape(-1, _HEAD_BATCH_SIZE, *a.shape[1:]) for a in (chain, weights))
    split = ATTENTION_MAP_COUNT // _HEAD_BATCH_SIZE
    total, maps = jax.lax.scan(add_heads, jnp.zeros((size, size)), (chain[:split], weights[:split]))
    total, _ = jax.lax.scan(add_heads, total, (chain[split:], weights[split:]))
    return jnp.moveaxis(maps.reshape(ATTENTION_MAP_COUNT, size, size), 0, -1), total


def _trim_padding(tokens: Int[np.ndarray, "rows tokens"]) -> Int[np.ndarray, "rows tokens"]:
    """Removes most of the padding of rows that are far from full, such as a single sequence's."""
    size = round_up_size(int((tokens != esm_model.PAD).sum(1).max()))
    return tokens if size > 0.8 * tokens.shape[1] else tokens[:, :size]
