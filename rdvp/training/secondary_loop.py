"""Trains a secondary-structure model in a work directory, resuming after each finished part.

Each network holds out one fold of the sequence groups. The k-mer models are fitted to the
profiles of those held-out proteins, which are no more accurate than a new protein's.
"""

import dataclasses
import functools
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from rdvp.core import alphabets, files
from rdvp.core.errors import InputError, RdvpError
from rdvp.data import datasets, packed_dataset, secondary_examples
from rdvp.data.feature_cache import FeatureCache
from rdvp.data.protein import Entry
from rdvp.data.secondary_examples import LabelledProtein, TrainingBatch
from rdvp.data.selection import Selection
from rdvp.formats import kmers
from rdvp.network import registry
from rdvp.secondary import likelihood, serialisation
from rdvp.secondary.config import EXTERNAL_MODEL_NAMES, ProfileConfig
from rdvp.secondary.likelihood import KmerConfig
from rdvp.secondary.model import SecondaryModel
from rdvp.secondary.network import ProfileNetwork, compute_loss
from rdvp.training import work_directory

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SecondaryConfig:
    """The settings of a training run. The field names are keys of `run.json` and `--config`."""

    network: ProfileConfig = ProfileConfig()
    data: Selection = Selection()
    kmers: KmerConfig = KmerConfig()
    foreign: bool = False
    """Whether to fit k-mer models for other predictors' profiles too, from the last track."""
    seed: int = 0
    steps: int = 3000
    """For each network."""
    batch_residues: int = 2048
    learning_rate: float = 4e-3
    weight_decay: float = 0.05


def train_secondary_model(
    config: SecondaryConfig, dataset: files.PathLike, workdir: files.PathLike
) -> Path:
    """Trains or resumes a model, and returns the directory of its checkpoint."""
    directory = Path(workdir)
    checkpoint_directory = directory / "checkpoint"
    entries = datasets.list_entries(dataset)
    packed_dataset.unpack_esm(dataset)
    with work_directory.lock_work_directory(directory, config, entries):
        if checkpoint_directory.exists():
            _log.info("%s has finished already", directory)
        else:
            model = _train_parts(config, _load_proteins(config, entries), directory / "parts")
            with files.write_atomically(checkpoint_directory) as temporary_directory:
                model.save(temporary_directory / registry.SECONDARY_DIRECTORY)
    return checkpoint_directory


def _load_proteins(config: SecondaryConfig, entries: Sequence[Entry]) -> list[LabelledProtein]:
    cache = FeatureCache(config.network.esm)
    training_entries = [entry for entry in entries if not entry.near_cb513]
    return secondary_examples.label_proteins(config.data.load(training_entries, cache), cache)


def _train_parts(
    config: SecondaryConfig, proteins: list[LabelledProtein], directory: Path
) -> SecondaryModel:
    """Trains each network and k-mer model that is not yet in `directory`, and loads them all."""
    has_accessibility = any(np.isfinite(protein.accessibility).any() for protein in proteins)
    architecture = dataclasses.replace(
        config.network, accessibility=config.network.accessibility and has_accessibility
    )
    model = SecondaryModel(architecture, networks={}, kmer_models={})
    for track in architecture.tracks:
        track_proteins = [protein for protein in proteins if protein.supports_track(track)]
        model.networks[track] = []
        for fold in range(architecture.folds):
            path = directory / f"{track}-{fold}"
            if not path.exists():
                network = _train_network(config, track_proteins, track, fold)
                with files.write_atomically(path) as temporary_path:
                    serialisation.save_network(temporary_path, network)
            model.networks[track].append(serialisation.load_network(path, architecture))

        profiles = secondary_examples.predict_held_out_profiles(model, track_proteins, track)
        strings = [protein.str2 for protein in track_proteins]
        for name, (alphabet, kmer_config) in _list_kmer_fits(config, track).items():
            path = directory / f"{name}.npz"
            if not path.exists():
                _log.info("Fitting the k-mer model %s", name)
                membership = alphabets.build_membership_matrix(alphabet)
                coarse_profiles = [profile @ membership.T for profile in profiles]
                fitted = likelihood.fit_str2_model(coarse_profiles, strings, alphabet, kmer_config)
                kmers.write_model(path, fitted)
            model.kmer_models[name] = kmers.read_model(path)
    return model


def _list_kmer_fits(config: SecondaryConfig, track: str) -> dict[str, tuple[str, KmerConfig]]:
    """Returns the profile alphabet and config of each k-mer model fitted to `track`, by name."""
    fits = {track: (alphabets.STR2, config.kmers)}
    if config.foreign and track == config.network.tracks[-1]:
        # Another predictor's errors differ from this network's, so emissions read one residue.
        local_config = dataclasses.replace(config.kmers, window=1)
        fits |= {name: (alphabet, local_config) for alphabet, name in EXTERNAL_MODEL_NAMES.items()}
    return fits


def _train_network(
    config: SecondaryConfig, proteins: Sequence[LabelledProtein], track: str, fold: int
) -> ProfileNetwork:
    """Trains the network of `track` that holds out `fold`."""
    architecture = config.network
    proteins = [
        protein for protein in proteins if architecture.assign_fold(protein.entry.group) != fold
    ]
    if not proteins:
        raise InputError(f"the data set has too few groups to train the {track} track")
    rngs = nnx.Rngs(config.seed * architecture.folds + fold)
    graph, parameters = nnx.split(ProfileNetwork(architecture, rngs))
    state = _build_optimiser(config).init(parameters)
    rng = np.random.default_rng([config.seed, fold])
    start_time = time.monotonic()
    losses = []
    for _ in range(config.steps):
        batch = secondary_examples.sample_batch(
            proteins, architecture, track, config.batch_residues, rng
        )
        seed = int(rng.integers(2**31))
        parameters, state, loss = _update_parameters(config, graph, parameters, state, batch, seed)
        losses.append(loss)

    final_loss = np.mean(losses[-100:])
    if not np.isfinite(final_loss):
        raise RdvpError(
            f"the loss of the {track} track is not finite at learning_rate={config.learning_rate}"
        )
    seconds = time.monotonic() - start_time
    _log.info(
        "%s, fold %d: %d proteins, loss %.4f, %.0f s",
        *(track, fold, len(proteins), final_loss, seconds),
    )
    return nnx.merge(graph, parameters)


def _build_optimiser(config: SecondaryConfig) -> optax.GradientTransformation:
    schedule = optax.linear_onecycle_schedule(config.steps, config.learning_rate, 0.05, 0.98)
    return optax.adamw(schedule, weight_decay=config.weight_decay)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _update_parameters(
    config: SecondaryConfig,
    graph: nnx.GraphDef,
    parameters: Any,
    state: optax.OptState,
    batch: TrainingBatch,
    dropout_seed: int,
) -> tuple[Any, optax.OptState, jax.Array]:
    def compute_batch_loss(parameters: nnx.State) -> jax.Array:
        logits = nnx.merge(graph, parameters)(batch.inputs, jax.random.key(dropout_seed))
        return compute_loss(logits, batch.letters, batch.accessibility)

    loss, gradient = jax.value_and_grad(compute_batch_loss)(parameters)
    updates, state = _build_optimiser(config).update(gradient, state, parameters)
    return optax.apply_updates(parameters, updates), state, loss
