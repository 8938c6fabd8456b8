"""Fits a k-mer model by exact maximum likelihood."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Final, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from rdvp.core import alphabets
from rdvp.core.errors import InputError
from rdvp.core.kmers import KmerModel
from rdvp.core.packing import SHORTEST_ROW
from rdvp.secondary import chains, counting, crf
from rdvp.secondary.automaton import Automaton, compile_terms

_EMISSION_STEP_SCALE: Final = 0.05
"""Log-probabilities are far larger than 1, so their weights need a smaller learning rate."""
_POSTERIOR_WEIGHT_RESIDUES: Final = 50_000
"""The size of the subsample on which the posterior weight is fitted."""
_SEGMENT_LIMITS: Final = {"H": 16, "E": 8, "C": 6}
"""The number of length terms of helices, strands and loops."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class KmerConfig:
    """The terms and the optimiser of a fit. The field names are keys of `run.json`."""

    k: int = 5
    """The length of the longest k-mer."""
    least_share: float = 3e-4
    """The minimum frequency, per residue, of a k-mer's context."""
    lengths: bool = True
    """Whether helices, strands and loops have terms for their length."""
    window: int = 7
    """The number of residues of the profile that each emission reads."""
    prior: float = 1.5
    """The standard deviation, in nats, of a normal prior on each term of three letters or more."""
    steps: int = 250
    learning_rate: float = 0.15

    def __post_init__(self) -> None:
        if not 1 <= self.k <= 12:
            raise InputError(f"k must be from 1 to 12, got {self.k}")
        if self.window not in (1, 3, 5, 7):
            raise InputError(f"window must be 1, 3, 5 or 7, got {self.window}")
        if self.steps < 1:
            raise InputError(f"steps must be positive, got {self.steps}")


class _Parameters(NamedTuple):
    scores: Float[Array | np.ndarray, " terms"]
    emission_offset: Float[Array | np.ndarray, "window profile_letters letters"]
    """The change of the emission weights, in units of `_EMISSION_STEP_SCALE`."""


class _Objective(NamedTuple):
    automaton: Automaton
    initial_emission_weights: Float[np.ndarray, "window profile_letters letters"]
    penalty_weights: Float[np.ndarray, " terms"]
    likelihood_weight: float


def fit_str2_model(
    profiles: chains.Profiles, strings: list[str], profile_alphabet: str, config: KmerConfig
) -> KmerModel:
    """Selects terms from the STR2 `strings` and fits them. `profiles` must be held out."""
    segments = tuple(
        ("".join(code for code in alphabets.STR2 if alphabets.to_state3(code) == state), limit)
        for state, limit in _SEGMENT_LIMITS.items()
        if config.lengths
    )
    terms = counting.select_frequent_terms(
        strings, alphabets.STR2, config.k, config.least_share, segments
    )
    profile_crops, string_crops = [], []
    for profile, string in zip(profiles, strings, strict=True):
        for crop in _split_in_coil(string):
            profile_crops.append(profile[crop])
            string_crops.append(alphabets.encode_string(string[crop]))
    initial_model = KmerModel.create_neutral(terms, profile_alphabet, config.window)
    return fit_model(initial_model, profile_crops, string_crops, config)


def _split_in_coil(string: str) -> Iterator[slice]:
    """Short rows make a step cheap. Cuts lie within coil, where real chains begin and end."""
    start = 0
    while len(string) - start > SHORTEST_ROW:
        end = string.rfind("CC", start + 1, start + SHORTEST_ROW) + 1 or start + SHORTEST_ROW
        yield slice(start, end)
        start = end
    yield slice(start, None)


def fit_model(
    initial_model: KmerModel, profiles: chains.Profiles, strings: chains.Strings, config: KmerConfig
) -> KmerModel:
    """Fits the terms of `initial_model` by Adam, on the exact gradient of one batch at a time."""
    terms = initial_model.terms
    batches = [batch for _, batch in chains.iterate_batches(initial_model, profiles, strings, 16)]
    residue_count = sum(batch.mask.sum() for batch in batches)
    # Impossible pairs need large scores, so short terms get a weaker prior.
    prior_sigmas = np.full(len(terms), config.prior, np.float32)
    prior_sigmas[: len(terms.kmers)][np.char.str_len(terms.kmers) < 3] *= 4
    objective = _Objective(
        automaton=compile_terms(terms),
        initial_emission_weights=initial_model.emission_weights,
        penalty_weights=0.5 / (prior_sigmas**2 * residue_count),
        likelihood_weight=len(batches) / residue_count,
    )

    parameters = _Parameters(initial_model.scores, np.zeros_like(initial_model.emission_weights))
    state = _build_optimiser(config).init(parameters)
    batch_order = np.random.default_rng(0).permutation(len(batches))
    for index in np.resize(batch_order, config.steps):
        parameters, state = _update_parameters(config, objective, parameters, state, batches[index])

    scores, emission_offset = map(np.asarray, parameters)
    emission_weights = initial_model.emission_weights + _EMISSION_STEP_SCALE * emission_offset
    model = dataclasses.replace(initial_model, scores=scores, emission_weights=emission_weights)
    posterior_weight = _fit_posterior_weight(model, profiles, strings)
    return dataclasses.replace(model, posterior_weight=posterior_weight)


def _fit_posterior_weight(
    model: KmerModel, profiles: chains.Profiles, strings: chains.Strings
) -> float:
    """Returns the weight, to 0.05, that maximises the likelihood of the single true letters."""
    stride = 1 + sum(map(len, strings)) // _POSTERIOR_WEIGHT_RESIDUES
    letters = np.concatenate(strings[::stride])
    posterior = np.concatenate(chains.compute_posteriors(model, profiles[::stride]))
    profile = chains.convert_profile(model, np.concatenate(profiles[::stride]), posterior)
    true_letters = letters >= 0, letters[letters >= 0]
    weights = np.linspace(0, 1, 21)[:, None]
    mixtures = weights * posterior[true_letters] + (1 - weights) * profile[true_letters]
    return weights[np.log(mixtures + 1e-9).sum(1).argmax()].item()


def _build_optimiser(config: KmerConfig) -> optax.GradientTransformation:
    schedule = optax.cosine_decay_schedule(config.learning_rate, config.steps)
    return optax.adam(schedule, b2=0.95, eps=1e-4)


@functools.partial(jax.jit, static_argnums=0)
def _update_parameters(
    config: KmerConfig,
    objective: _Objective,
    parameters: _Parameters,
    state: optax.OptState,
    batch: chains.Batch,
) -> tuple[optax.Params, optax.OptState]:
    def compute_loss(parameters: _Parameters) -> Array:
        offset = _EMISSION_STEP_SCALE * parameters.emission_offset
        emission_weights = objective.initial_emission_weights + offset
        emissions = chains.compute_emissions(emission_weights, batch.log_profile)
        lattice = objective.automaton.weigh(parameters.scores)
        log_likelihood = crf.log_probability(lattice, emissions, batch.mask, batch.strings).sum()
        penalty = (objective.penalty_weights * parameters.scores**2).sum()
        return penalty - objective.likelihood_weight * log_likelihood

    updates, state = _build_optimiser(config).update(jax.grad(compute_loss)(parameters), state)
    return optax.apply_updates(parameters, updates), state
