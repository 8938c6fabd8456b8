"""Applies a k-mer model to lists of profiles of any lengths."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from rdvp.core import alphabets
from rdvp.core.kmers import MIN_PROBABILITY, KmerModel
from rdvp.core.packing import SHORTEST_ROW, Packing, pack_chains
from rdvp.secondary import crf, mcmc
from rdvp.secondary.automaton import Lattice, compile_terms

Profiles = Sequence[Float[np.ndarray, "residues profile_letters"]]
"""Probabilities, for each chain."""
Strings = Sequence[Int[np.ndarray, " residues"]]
"""Indices into the alphabet, for each chain. -1 is unknown, and breaks the chain."""

_MAX_BATCH_STATES: Final = 2**26
"""The limit on states x residues in a batch, which bounds the memory."""


class Batch(NamedTuple):
    """Chains packed into rows of one length."""

    log_profile: Float[np.ndarray, "batch residues profile_letters"]
    mask: Bool[np.ndarray, "batch residues"]
    strings: Int[np.ndarray, "batch residues"]


@jax.jit
def compute_emissions(
    emission_weights: Float[Array | np.ndarray, "window profile_letters letters"],
    log_profile: Float[Array | np.ndarray, "batch residues profile_letters"],
) -> Float[Array, "batch residues letters"]:
    """Convolves `log_profile`, which is zero where there is no residue, with the weights."""
    window, length = len(emission_weights), log_profile.shape[1]
    padded = jnp.pad(log_profile, ((0, 0), (window // 2, window // 2), (0, 0)))
    windows = jnp.stack([padded[:, offset : offset + length] for offset in range(window)], 2)
    return jnp.einsum("blwp,wpa->bla", windows, emission_weights, precision="highest")


def build_lattice(model: KmerModel) -> Lattice:
    """Returns the model's automaton, weighted by its scores."""
    return compile_terms(model.terms).weigh(model.scores)


def iterate_batches(
    model: KmerModel, profiles: Profiles, strings: Strings | None = None, max_rows: int = 32
) -> Iterator[tuple[Packing, Batch]]:
    """Packs the chains into batches of one shape. Unknown letters of `strings` are masked."""
    lengths = list(map(len, profiles))
    state_count = len(compile_terms(model.terms).graph.letter)
    row_count = min(max_rows, _MAX_BATCH_STATES // (state_count * max([SHORTEST_ROW, *lengths])))
    gap = max(1, len(model.emission_weights) // 2)
    log_profiles = [
        np.log(np.maximum(profile, MIN_PROBABILITY), dtype=np.float32) for profile in profiles
    ]
    for packing in pack_chains(lengths, row_count, gap):
        codes = packing.mask - 1 if strings is None else packing.pack(strings, -1)
        yield packing, Batch(packing.pack(log_profiles), codes >= 0, codes.astype(np.int32))


def _map_chains(model: KmerModel, profiles: Profiles, infer: Callable[..., Any]) -> list:
    """Applies `infer(lattice, emissions, mask)` in batches, and returns its output by chain."""
    lattice = build_lattice(model)
    outputs: dict[int, np.ndarray] = {}
    for packing, batch in iterate_batches(model, profiles):
        emissions = compute_emissions(model.emission_weights, batch.log_profile)
        outputs |= packing.unpack(np.asarray(infer(lattice, emissions, batch.mask)))
    return [outputs[index] for index in range(len(profiles))]


def compute_posteriors(
    model: KmerModel, profiles: Profiles
) -> list[Float[np.ndarray, "residues letters"]]:
    """Returns each letter's exact posterior probability at each residue."""
    return _map_chains(model, profiles, crf.posteriors)


def convert_profile(
    model: KmerModel,
    profile: Float[np.ndarray, "residues profile_letters"],
    posterior: Float[np.ndarray, "residues letters"],
) -> Float[np.ndarray, "residues letters"]:
    """Converts `profile` to the model's alphabet, splitting coarse letters as `posterior` does."""
    membership = alphabets.build_membership_matrix(model.profile_alphabet, model.terms.alphabet)
    posterior = posterior + 1e-12
    ratio = (profile @ membership + 1e-12) / (posterior @ membership.T @ membership)
    converted = posterior * ratio
    return converted / converted.sum(-1, keepdims=True)


def compute_marginals(
    model: KmerModel, profiles: Profiles
) -> list[Float[np.ndarray, "residues letters"]]:
    """Returns the posteriors, mixed with the profiles by the model's `posterior_weight`."""
    weight = model.posterior_weight
    return [
        weight * posterior + (1 - weight) * convert_profile(model, profile, posterior)
        for profile, posterior in zip(profiles, compute_posteriors(model, profiles), strict=True)
    ]


def decode_viterbi(model: KmerModel, profiles: Profiles) -> list[Int[np.ndarray, " residues"]]:
    """Returns each chain's most probable string."""
    return _map_chains(model, profiles, crf.viterbi)


def sample_strings(
    model: KmerModel, profiles: Profiles, count: int, seed: int = 0, sweeps: int = 0
) -> list[Int[np.ndarray, "residues count"]]:
    """Returns exact samples; or, given `sweeps`, the last states of Metropolis runs that long."""
    rng = np.random.default_rng(seed)

    def sample_batch(lattice: Lattice, emissions: Array, mask: np.ndarray) -> Array:
        key = jax.random.key(rng.integers(2**31))
        if not sweeps:
            return crf.sample(lattice, emissions, mask, key, count).transpose(1, 2, 0)
        repeated = jnp.repeat(emissions, count, 0), jnp.repeat(mask, count, 0)
        samples = mcmc.sample_metropolis(lattice, *repeated, key, model.terms.max_span, sweeps)
        return samples.reshape(-1, count, samples.shape[1]).swapaxes(1, 2)

    return _map_chains(model, profiles, sample_batch)


def compute_probability_per_residue(
    model: KmerModel, profiles: Profiles, strings: Strings
) -> float:
    """Returns Madera et al.'s quality measure: the strings' joint probability to the power 1/L."""
    lattice = build_lattice(model)
    log_probability = 0.0
    for _, batch in iterate_batches(model, profiles, strings):
        emissions = compute_emissions(model.emission_weights, batch.log_profile)
        by_row = crf.log_probability(lattice, emissions, batch.mask, batch.strings)
        log_probability += float(by_row.sum())
    residue_count = sum((string >= 0).sum() for string in strings)
    return float(np.exp(log_probability / residue_count))
