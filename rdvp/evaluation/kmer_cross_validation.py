"""Madera et al.'s experiment: fit k-mer models on all folds but one, and decode that one."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from jaxtyping import Float

from rdvp.core import alphabets
from rdvp.core.alphabets import STR2
from rdvp.core.kmers import KmerModel, Terms
from rdvp.metrics.secondary_structure import compute_segment_overlap, compute_string_scores
from rdvp.secondary import chains, decoding, likelihood, log_odds, mcmc

SAMPLE_COUNT: Final = 30
"""The paper's number of Metropolis runs for each protein."""
SWEEP_COUNT: Final = 1000
"""The paper's number of mutations for each column, in each run."""
_METROPOLIS_LENGTH: Final = 120
"""Metropolis is slow, so it decodes only the chains nearest to this length."""

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class HeldOutChain:
    """A chain's true string, and its profile from the network that holds out its fold."""

    name: str
    fold: int
    profile: Float[np.ndarray, "residues 13"]
    str2: str


@dataclasses.dataclass
class CrossValidationResult:
    """Scores and models, accumulated over the folds."""

    scores: dict[str, list[dict[str, Any]]] = dataclasses.field(default_factory=dict)
    """For each decoder, a row for each chain."""
    log_probabilities: dict[str, float] = dataclasses.field(default_factory=dict)
    """For each model, the sum over the true strings."""
    residue_count: int = 0
    models: list[KmerModel] = dataclasses.field(default_factory=list)
    """The paper's model, for each fold."""
    divergences: list[list[list[float]]] = dataclasses.field(default_factory=list)
    """By fold, round and k, in nats."""

    def add_scores(
        self, decoder: str, strings: Sequence[str], test_chains: Sequence[HeldOutChain]
    ) -> None:
        """Scores the `strings` that `decoder` predicted for `test_chains`.

        SOV is computed by both definitions, on three states and on STR2.
        """
        rows = self.scores.setdefault(decoder, [])
        for string, chain in zip(strings, test_chains, strict=True):
            scores = compute_string_scores(string, chain.str2)
            states = alphabets.to_state3(string), alphabets.to_state3(chain.str2)
            scores |= {
                "sov_1994": compute_segment_overlap(*states, definition=1994),
                "sov_str2": compute_segment_overlap(string, chain.str2),
                "sov_str2_1994": compute_segment_overlap(string, chain.str2, definition=1994),
            }
            rows.append({"length": len(chain.str2), **scores})

    @property
    def probabilities(self) -> dict[str, float]:
        """For each model, the probability per residue of the true strings."""
        return {
            name: float(np.exp(log_probability / self.residue_count))
            for name, log_probability in self.log_probabilities.items()
        }


def _decode_samples(model: KmerModel, profiles: chains.Profiles, sweeps: int = 0) -> list[str]:
    """Returns the most frequent letters of exact samples or, given `sweeps`, of Metropolis runs."""
    samples = chains.sample_strings(model, profiles, SAMPLE_COUNT, sweeps=sweeps)
    frequencies = np.asarray(mcmc.estimate_posterior(np.concatenate(samples).T, len(STR2)))
    offsets = np.cumsum([len(profile) for profile in profiles])[:-1]
    return decoding.decode_argmax(np.split(frequencies, offsets))


def _apply_decoders(
    paper_model: KmerModel, default_model: KmerModel, profiles: chains.Profiles
) -> dict[str, list[str]]:
    posteriors = chains.compute_posteriors(paper_model, profiles)
    viterbi_codes = chains.decode_viterbi(paper_model, profiles)
    default_marginals = chains.compute_marginals(default_model, profiles)
    return {
        "Profile only": decoding.decode_argmax(profiles),
        "Exact Viterbi": list(map(alphabets.decode_string, viterbi_codes)),
        "Exact posterior": decoding.decode_argmax(posteriors),
        "Sampled posterior": _decode_samples(paper_model, profiles),
        "Default decoder": decoding.decode_posteriors(posteriors),
        "Default model and decoder": decoding.decode_posteriors(default_marginals),
    }


def cross_validate(
    all_chains: Sequence[HeldOutChain],
    training_count: int,
    metropolis_count: int,
    rounds: int,
    config: likelihood.KmerConfig,
) -> CrossValidationResult:
    """Fits the paper's model (in `rounds`) and the default model (by `config`) for each fold.

    Each is fitted on `training_count` chains. Metropolis decodes `metropolis_count` of each fold.
    """
    result = CrossValidationResult()
    neutral_model = KmerModel.create_neutral(Terms.complete(STR2, 1))
    for fold in sorted({chain.fold for chain in all_chains}):
        _log.info("Fold %d", fold)
        training_chains = [chain for chain in all_chains if chain.fold != fold][:training_count]
        profiles = [chain.profile for chain in training_chains]
        strings = [chain.str2 for chain in training_chains]
        codes = list(map(alphabets.encode_string, strings))
        fits = list(log_odds.iterate_fit(profiles, codes, STR2, rounds=rounds))
        paper_model, _ = fits[-1]
        default_model = likelihood.fit_str2_model(profiles, strings, STR2, config)
        result.models.append(paper_model)
        result.divergences.append([divergences for _, divergences in fits])

        test_chains = [chain for chain in all_chains if chain.fold == fold]
        profiles = [chain.profile for chain in test_chains]
        for decoder, strings in _apply_decoders(paper_model, default_model, profiles).items():
            result.add_scores(decoder, strings, test_chains)
        if metropolis_count:
            subset = sorted(
                test_chains, key=lambda chain: abs(len(chain.str2) - _METROPOLIS_LENGTH)
            )[:metropolis_count]
            for name, sweeps in (("exact samples", 0), ("Metropolis", SWEEP_COUNT)):
                strings = _decode_samples(paper_model, [chain.profile for chain in subset], sweeps)
                result.add_scores(f"Subset, {name}", strings, subset)

        codes = [alphabets.encode_string(chain.str2) for chain in test_chains]
        residue_count = sum(int((chain_codes >= 0).sum()) for chain_codes in codes)
        result.residue_count += residue_count
        models = {"profile": neutral_model, "paper": paper_model, "default": default_model}
        for name, model in models.items():
            probability = chains.compute_probability_per_residue(model, profiles, codes)
            result.log_probabilities.setdefault(name, 0)
            result.log_probabilities[name] += residue_count * np.log(probability)
    return result
