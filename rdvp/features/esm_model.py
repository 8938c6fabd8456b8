"""The ESM-2 transformer (Lin et al. 2023), for inference.

A CPU reads one layer at a time from the file, into the same memory. That costs less than loading
the model once, and needs a thirtieth of the memory.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Final, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from rdvp.features.esm_quantisation import SCALE_SUFFIX
from rdvp.formats import tensors

START, PAD, END = 0, 1, 2
RESIDUE_TOKENS: Final = {letter: 4 + index for index, letter in enumerate("LAGVSERTIDPKQNFYMHWCX")}
# ESM-2 rescales embeddings by the fraction of tokens that pre-training left unmasked.
_UNMASKED_FRACTION: Final = 0.88
_MODULES: Final = (
    "attention.LayerNorm",
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "LayerNorm",
    "intermediate.dense",
    "output.dense",
)

type Layer = list[tuple[Any, ...]]
"""The weight and the bias of each of _MODULES. In a file, an int8 weight also has row scales."""


class EsmActivations(NamedTuple):
    """What gives any layer's state and attention back, in memory that is linear in the length."""

    states: Float[Any, "layers residues width"]
    """Each layer's normalised input, and then the model's output."""
    queries: Float[Any, "heads residues depth"]
    """The heads are counted layer by layer."""
    keys: Float[Any, "heads residues depth"]
    log_normalisers: Float[Any, "heads residues"]
    """Head h attends from i to j with exp(queries[h, i] @ keys[h, j] - log_normalisers[h, i])."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EsmWeights:
    """The whole model on the device, with the layers stacked along a first axis."""

    embedding: Float[Array, "vocabulary width"]
    layers: Layer
    final_norm: tuple[Array, ...]
    head_count: int = dataclasses.field(metadata={"static": True})


class EncoderState(NamedTuple):
    """The hidden state of a batch, and what is recorded of the layers so far."""

    hidden: Float[Array, "rows tokens width"]
    queries_and_keys: Float[Array, "selected rows 2 tokens depth"]
    log_normalisers: Float[Array, "selected rows tokens"]
    states: Float[Array, "layers rows tokens width"]


def tokenise_sequence(sequence: str) -> Int[np.ndarray, " tokens"]:
    """Returns START, a token for each residue, and END."""
    return np.array([START, *map(RESIDUE_TOKENS.__getitem__, sequence), END], np.int32)


def compute_attention_logits(
    query: Float[Array, "... tokens depth"],
    key: Float[Array, "... tokens depth"],
    mask: Bool[Array, "... tokens tokens"],
) -> Float[Array, "... tokens tokens"]:
    """Returns the dot products in float32, with a large negative value outside `mask`."""
    logits = jnp.einsum("...qd,...kd->...qk", query, key, preferred_element_type=jnp.float32)
    return jnp.where(mask, logits, -1e9)


def compute_activations(
    weights: EsmWeights, tokens: Int[Array, " tokens"], positions: Int[Array, " residues"]
) -> EsmActivations:
    """Runs the model on one chain inside a jitted program, and keeps the residues `positions`."""
    dtype = weights.layers[1][0].dtype

    def apply(hidden: Array, layer: Layer) -> tuple[Array, list[Array]]:
        hidden, (state, *by_head) = _apply_layer(
            layer, hidden, tokens[None], weights.head_count, dtype
        )
        return hidden, [array[:, positions + 1] for array in (state, *(a[0] for a in by_head))]

    hidden, recorded = jax.lax.scan(apply, weights.embedding[tokens][None], weights.layers)
    states, *by_head = (array.reshape(-1, *array.shape[2:]) for array in recorded)
    output = _apply_norm(hidden[:, positions + 1], *weights.final_norm).astype(dtype)
    return EsmActivations(jnp.concatenate([states, output]), *by_head)


@jax.jit
def _apply_norm(x: Float[Array, "... width"], scale: Array, bias: Array) -> Array:
    return jax.nn.standardize(x, epsilon=1e-5) * scale + bias


def _apply_rotary(x: Float[Array, "... tokens depth"]) -> Float[Array, "... tokens depth"]:
    """Rotary position embedding. Only offsets count, so a chain may start anywhere in a row."""
    token_count, depth = x.shape[-2:]
    angle = np.outer(np.arange(token_count), 10000.0 ** (-np.arange(0, depth, 2) / depth))
    cos, sin = np.cos(angle).astype(np.float32), np.sin(angle).astype(np.float32)
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def _apply_layer(
    layer: Layer,
    x: Float[Array, "rows tokens width"],
    tokens: Int[Array, "rows tokens"],
    head_count: int,
    dtype: DTypeLike,
) -> tuple[Array, tuple[Array, ...]]:
    """Returns the new hidden state, and the normalised input, query, key and log normaliser.

    Products take the kernel's dtype, and their results are stored in `dtype`.
    """

    def apply_linear(x: Array, kernel: Array, bias: Array) -> Array:
        flat = x.reshape(-1, x.shape[-1]).astype(kernel.dtype)
        product = jnp.einsum("ri,oi->ro", flat, kernel, preferred_element_type=dtype)
        return product.reshape(*x.shape[:-1], -1) + bias

    attention_norm, *projections, attention_output, mlp_norm, mlp_input, mlp_output = layer
    normalised = _apply_norm(x, *attention_norm).astype(dtype)
    query, key, value = (
        apply_linear(normalised, *linear).reshape(*x.shape[:2], head_count, -1).swapaxes(1, 2)
        for linear in projections
    )
    query = (_apply_rotary(query) * query.shape[-1] ** -0.5).astype(dtype)
    key = _apply_rotary(key).astype(dtype)
    chain_index = jnp.cumsum(tokens == START, 1) * (tokens != PAD)
    same_chain = chain_index[:, None, :, None] == chain_index[:, None, None, :]
    logits = compute_attention_logits(query, key, same_chain)
    max_logit = logits.max(-1, keepdims=True)
    weights = jnp.exp(logits - max_logit)
    normaliser = weights.sum(-1, keepdims=True)
    mixed = (weights.astype(dtype) @ value.astype(dtype)) / normaliser
    x = x + apply_linear(mixed.swapaxes(1, 2).reshape(x.shape), *attention_output)
    hidden = apply_linear(_apply_norm(x, *mlp_norm), *mlp_input)
    x = x + apply_linear(0.5 * hidden * (1 + jax.lax.erf(hidden * 0.5**0.5)), *mlp_output)
    return x, (normalised, query, key, (max_logit + jnp.log(normaliser))[..., 0])


@functools.partial(jax.jit, donate_argnames="state")
def _advance_state(
    layer: Layer,
    state: EncoderState,
    tokens: Int[Array, "rows tokens"],
    layer_index: int,
    head_slots: Int[Array, " heads"],
) -> EncoderState:
    """One compiled program serves all layers. A slot beyond the recorded heads drops its head."""
    hidden, recorded = _apply_layer(layer, state.hidden, tokens, len(head_slots), jnp.float32)
    normalised, query, key, log_normaliser = recorded
    query_and_key = jnp.stack([query, key], 2).swapaxes(0, 1)
    return EncoderState(
        hidden,
        state.queries_and_keys.at[head_slots].set(query_and_key, mode="drop"),
        state.log_normalisers.at[head_slots].set(log_normaliser.swapaxes(0, 1), mode="drop"),
        state.states.at[layer_index].set(normalised.astype(jnp.float16), mode="drop"),
    )


@functools.partial(jax.jit, static_argnames="dtype")
def _convert_layer(layer: Layer, dtype: DTypeLike) -> Layer:
    """Dequantises the matrices to `dtype`, and converts the vectors to float32."""
    converted: Layer = []
    for weight, bias, *scales in layer:
        weight = weight * scales[0][:, None] if scales else weight
        weight = weight.astype(dtype if weight.ndim == 2 else jnp.float32)
        converted.append((weight, bias.astype(jnp.float32)))
    return converted


class EsmModel:
    """The weights in the safetensors file of a `transformers` model."""

    def __init__(self, path: Path, layer_count: int, head_count: int, dtype: DTypeLike) -> None:
        """Reads the file's header. Raises KeyError or ValueError if it is not such a model."""
        self._path, self._head_count, self._dtype = path, head_count, dtype
        with path.open("rb") as file:
            self._header = tensors.read_header(file)
        self._entries = [
            [self._get_entries(f"esm.encoder.layer.{index}.{module}") for module in _MODULES]
            for index in range(layer_count)
        ]
        self._final_norm = self.read_module("esm.encoder.emb_layer_norm_after")
        table = self.read_tensor("esm.embeddings.word_embeddings.weight")
        self._embedding = _UNMASKED_FRACTION * table

    def read_tensor(self, name: str) -> np.ndarray:
        """Returns one tensor of the file in float32."""
        with self._path.open("rb") as file:
            return self._header[name].read(file).astype(np.float32)

    def read_module(self, name: str) -> tuple[np.ndarray, ...]:
        """Returns the weight and the bias of a module outside the layers."""
        return self.read_tensor(f"{name}.weight"), self.read_tensor(f"{name}.bias")

    def load_weights(self) -> EsmWeights:
        """Returns the whole model for `compute_activations`."""
        layers = jax.tree.map(lambda *arrays: jnp.stack(arrays), *self._copy_layers())
        embedding, final_norm = jax.tree.map(jnp.asarray, (self._embedding, self._final_norm))
        return EsmWeights(embedding, layers, final_norm, self._head_count)

    def __call__(
        self,
        batches: Sequence[Int[np.ndarray, "rows tokens"]],
        heads: Int[np.ndarray, " selected"],
        record_states: bool = False,
    ) -> list[EncoderState]:
        """Runs each batch, and records `heads`, which are counted layer by layer.

        A row of tokens holds any number of chains.
        """
        layer_count, width = len(self._entries), self._embedding.shape[1]
        head_slots = np.full((layer_count, self._head_count), len(heads), np.int32)
        head_slots.flat[heads] = np.arange(len(heads))

        def initialise_state(tokens: np.ndarray) -> EncoderState:
            row_count, token_count = tokens.shape
            depth = width // self._head_count
            return EncoderState(
                jax.device_put(self._embedding[tokens], may_alias=False),
                jnp.zeros((len(heads), row_count, 2, token_count, depth), jnp.float32),
                jnp.zeros((len(heads), *tokens.shape), jnp.float32),
                jnp.zeros((layer_count if record_states else 1, *tokens.shape, width), jnp.float16),
            )

        states = list(map(initialise_state, batches))
        on_cpu = jax.default_backend() == "cpu"
        for index, layer in enumerate(self._read_layers() if on_cpu else self._resident_layers):
            states = [
                _advance_state(layer, state, tokens, index, head_slots[index])
                for state, tokens in zip(states, batches, strict=True)
            ]
            if on_cpu:
                jax.block_until_ready(states)
        return [
            state._replace(hidden=_apply_norm(state.hidden, *self._final_norm)) for state in states
        ]

    def _get_entries(self, module: str) -> list[tensors.TensorEntry]:
        entries = [self._header[f"{module}.weight"], self._header[f"{module}.bias"]]
        scales = self._header.get(f"{module}.weight{SCALE_SUFFIX}")
        return [*entries, scales] if scales else entries

    def _read_layers(self) -> Iterator[Layer]:
        """Yields each layer, which is valid until the next is requested."""
        buffers = [tuple(entry.allocate() for entry in module) for module in self._entries[0]]
        needs_conversion = buffers[1][0].dtype != self._dtype
        with self._path.open("rb", buffering=0) as file:
            for modules in self._entries:
                for entries, arrays in zip(modules, buffers, strict=True):
                    for entry, array in zip(entries, arrays, strict=True):
                        entry.read(file, array)
                if needs_conversion:
                    yield jax.block_until_ready(_convert_layer(buffers, self._dtype))
                else:
                    yield list(buffers)

    def _copy_layers(self) -> list[Layer]:
        layers = self._read_layers()
        return [jax.block_until_ready(jax.tree.map(jnp.array, layer)) for layer in layers]

    @functools.cached_property
    def _resident_layers(self) -> list[Layer]:
        return self._copy_layers()
