"""Reproduces Madera et al.'s Tables 1 to 3 and figures, by cross-validation over groups.

python -m experiments.reproduce_kmers --checkpoint=msa --dataset=DIR --out=kmers

The checkpoint's profile networks must have been trained on this data set: each chain is
then predicted by the one that holds out its group.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from absl import flags

from experiments import launch
from rdvp.core import alphabets, files
from rdvp.core.errors import InputError
from rdvp.core.kmers import KmerModel, Terms
from rdvp.data import datasets, secondary_examples
from rdvp.data.feature_cache import FeatureCache
from rdvp.evaluation import kmer_figures, tables
from rdvp.evaluation.kmer_cross_validation import (
    CrossValidationResult,
    HeldOutChain,
    cross_validate,
)
from rdvp.network import registry
from rdvp.secondary import chains, crf, likelihood
from rdvp.secondary.model import SecondaryModel

_CHECKPOINT = flags.DEFINE_string("checkpoint", "msa", "A shipped model or a run.")
_OUT = flags.DEFINE_string("out", None, "A new directory for the results.", required=True)
_CHAINS = flags.DEFINE_integer("chains", 1763, "Test chains; the default is the paper's.", 6)
_FITTED = flags.DEFINE_integer("fitted", 1175, "Training chains of each k-mer model.", 1)
_METROPOLIS = flags.DEFINE_integer("metropolis", 8, "Chains per fold that Metropolis decodes.", 0)
_ROUNDS = flags.DEFINE_integer("rounds", 15, "Rounds of the paper's fit.", 1)
_STEPS = flags.DEFINE_integer("steps", likelihood.KmerConfig.steps, "Steps of the default fit.", 1)
_CLOUD = flags.DEFINE_integer("cloud", 50_000, "Samples of each model in the score plot.", 1)
_SCORE_COLUMNS = {
    "sov": "SOV",
    "q3": "Q3",
    "q13": "Q13",
    "sov_1994": "SOV'94",
    "sov_str2": "SOV on STR2",
    "sov_str2_1994": "SOV'94 on STR2",
}
_EXAMPLE_LENGTH = 87
"""The length of the chain in the paper's figures."""


def _predict_held_out_chains() -> dict[str, list[HeldOutChain]]:
    """Returns the chains with their held-out profiles, by track."""
    directory = registry.locate_checkpoint(_CHECKPOINT.value, registry.SECONDARY_DIRECTORY)
    model = SecondaryModel.load(directory)
    entries = [
        entry
        for entry in datasets.list_entries(launch.DATASET.value)
        if entry.split == "train" and entry.length >= 50 and not entry.near_cb513
    ]
    entries.sort(key=lambda entry: datasets.hash_to_unit_interval(entry.name, 1))
    candidates = (
        (entry, protein)
        for entry in entries
        if (protein := entry.load()).alignment or protein.profile is not None
    )
    selected = list(itertools.islice(candidates, _CHAINS.value))
    if len({model.config.assign_fold(entry.group) for entry, _ in selected}) < 2:
        raise InputError("the data set has too few training proteins with a profile or alignment")
    cache = FeatureCache(model.config.esm)
    cached = cache.fill([protein] for _, protein in selected)
    proteins = secondary_examples.label_proteins(
        zip((entry for entry, _ in selected), cached, strict=True), cache
    )

    chains_by_track = {}
    folds = [model.config.assign_fold(protein.entry.group) for protein in proteins]
    for track in reversed(model.config.tracks):
        profiles = secondary_examples.predict_held_out_profiles(model, proteins, track)
        chains_by_track[track] = [
            HeldOutChain(protein.entry.name, fold, profile, protein.str2)
            for protein, fold, profile in zip(proteins, folds, profiles, strict=True)
        ]
    return chains_by_track


def _format_tables(results: dict[str, CrossValidationResult]) -> Iterator[str]:
    rows = []
    for track, result in results.items():
        for decoder, chain_scores in result.scores.items():
            means = tables.compute_means(chain_scores, "length")
            cells = (tables.format_cell(means, name) for name in _SCORE_COLUMNS)
            rows.append([track, decoder, len(chain_scores), *cells])
    header = ["Input", "Decoder", "Chains", *_SCORE_COLUMNS.values()]
    yield tables.format_table("Table 1. Accuracy (%)", header, rows)

    rows = [
        [track, *(f"{probability:.3f}" for probability in result.probabilities.values())]
        for track, result in results.items()
    ]
    header = ["Input", "Profile", "With the paper's model", "With the default model"]
    yield tables.format_table("Table 2. Probability per residue of the true strings", header, rows)

    track, result = next(iter(results.items()))
    kmers = result.models[0].terms.kmers
    scores = np.mean([model.scores for model in result.models], 0)
    rows = []
    for k in (2, 3, 4):
        ranking = [index for index in np.argsort(-scores) if len(kmers[index]) == k]
        for best, worst in zip(ranking[:5], ranking[:-6:-1], strict=True):
            rows.append([kmers[best], f"{scores[best]:.1f}", kmers[worst], f"{scores[worst]:.1f}"])
    header = ["Encouraged", "Mean score", "Discouraged", "Mean score"]
    yield tables.format_table(f"Table 3. k-mers ({track})", header, rows)

    rows = []
    for track, result in results.items():
        endpoints = np.mean(result.divergences, 0)[[0, -1]].T
        rows.append([track, *(f"{first:.1e} to {last:.1e}" for first, last in endpoints)])
    header = ["Input", "k = 1", "k = 2", "k = 3", "k = 4"]
    title = "Divergence from the true k-mers, before and after the fit"
    yield tables.format_table(title, header, rows)


def _plot_example(candidates: list[HeldOutChain], model: KmerModel, directory: Path) -> None:
    """Plots samples for one unbroken chain of the first fold, which `model` was not fitted on."""
    first_fold = min(chain.fold for chain in candidates)
    example = min(
        (chain for chain in candidates if chain.fold == first_fold),
        key=lambda chain: (alphabets.UNKNOWN in chain.str2, abs(len(chain.str2) - _EXAMPLE_LENGTH)),
    )
    true_string = alphabets.encode_string(example.str2)[None]
    neutral_model = KmerModel.create_neutral(Terms.complete(alphabets.STR2, 1))
    samples = {
        name: chains.sample_strings(source, [example.profile], _CLOUD.value)[0].T
        for name, source in (("profile", neutral_model), ("joint model", model))
    }

    def score_strings(strings: np.ndarray) -> list[np.ndarray]:
        emissions = np.broadcast_to(np.log(example.profile), (*strings.shape, len(alphabets.STR2)))
        scores = crf.score_strings(chains.build_lattice(model), emissions, strings >= 0, strings)
        return list(map(np.asarray, scores))

    blocks = {f"From the {name}": strings[:25] for name, strings in samples.items()}
    blocks["True"] = true_string
    figure = kmer_figures.plot_samples(example.name, example.profile, blocks)
    figure.savefig(directory / "samples.png")
    scores = {f"samples of the {name}": score_strings(strings) for name, strings in samples.items()}
    figure = kmer_figures.plot_score_scatter(scores, score_strings(true_string))
    figure.savefig(directory / "scores.png")


def main() -> None:
    """Writes `tables.md` and three figures to `--out`."""
    with files.create_directory_atomically(Path(_OUT.value)) as directory:
        chains_by_track = _predict_held_out_chains()
        config = likelihood.KmerConfig(steps=_STEPS.value)
        results = {
            track: cross_validate(held_out, _FITTED.value, _METROPOLIS.value, _ROUNDS.value, config)
            for track, held_out in chains_by_track.items()
        }
        text = "".join(_format_tables(results))
        files.write_text(directory / "tables.md", text)
        print(text)
        curves = {track: np.array(result.divergences) for track, result in results.items()}
        kmer_figures.plot_convergence(curves).savefig(directory / "convergence.png")
        first_track = next(iter(results))
        _plot_example(chains_by_track[first_track], results[first_track].models[0], directory)


if __name__ == "__main__":
    launch.run_launcher(main)
