"""Trains a distance network in a work directory, resuming whatever is there."""

import dataclasses
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import jax
from flax import nnx

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.data import datasets, packed_dataset
from rdvp.data.examples import Examples
from rdvp.data.protein import Entry
from rdvp.evaluation.training_history import TRAINING_PROTEINS_FILE
from rdvp.features.esm import EsmEncoder
from rdvp.network import registry, serialisation
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.network.checkpoint_metadata import CheckpointMetadata
from rdvp.network.model import Network
from rdvp.training import devices, work_directory
from rdvp.training.config import TrainConfig
from rdvp.training.stages import STAGES, Stage
from rdvp.training.states import StateStore
from rdvp.training.trainer import Trainer

_log = logging.getLogger(__name__)


def train(
    config: TrainConfig,
    dataset: files.PathLike,
    workdir: files.PathLike,
    alignments: files.PathLike | None = None,
    minutes: float | None = None,
) -> Path:
    """Runs both stages, and returns the checkpoint's directory. Every process must call it.

    `alignments` is a directory from `experiments.align`. With `minutes`, the first stage's schedule
    is compressed, if necessary, so that it ends that long after this call.
    """
    if minutes is not None and jax.process_count() > 1:
        raise InputError("a time limit needs a single process, as the hosts' clocks differ")
    deadline = None if minutes is None else time.monotonic() + 60 * minutes
    directory, entries = Path(workdir), datasets.list_entries(dataset, alignments)
    checkpoint_directory = directory / "checkpoint"
    _extend_run(directory, config, entries)
    work_directory.check_work_directory(directory, config, entries)
    if checkpoint_directory.exists():
        _log.info("%s has finished already", directory)
        return checkpoint_directory

    devices.DeviceMesh(config.batch_size)
    packed_dataset.unpack_esm(dataset)
    network, metadata = _initialise_network(config)
    secondary_directory = _locate_secondary_model(config)
    examples, validation_examples = _load_examples(config, entries, secondary_directory)
    esm_weights = None
    if "esm_layers" in config.network.input_groups:
        esm_weights = EsmEncoder(config.network.esm).model.load_weights()
        esm_weights = devices.DeviceMesh(config.batch_size).replicate(esm_weights)

    with work_directory.lock_work_directory(directory, config, entries):
        parameter_count = sum(leaf.size for leaf in jax.tree.leaves(nnx.state(network)))
        _log.info("Training %d parameters on %d proteins", parameter_count, len(examples.entries))
        trainer = Trainer(
            config, directory, examples, validation_examples, secondary_directory, metadata
        )
        if devices.is_leader():
            _write_training_proteins(directory, examples, config.start)
        network = trainer.load_latest_network() or network
        for name in STAGES[STAGES.index(trainer.position.stage) :]:
            stage = Stage(name, config, network, esm_weights)
            trainer.run_stage(stage, deadline if name == "mean" else None)
            network = stage.get_network()
        if devices.is_leader() and not checkpoint_directory.exists():
            metadata = dataclasses.replace(metadata, step=trainer.position.step)
            serialisation.save_network(checkpoint_directory, network, secondary_directory, metadata)
        devices.synchronise_processes("saved")
    return checkpoint_directory


def _extend_run(directory: Path, config: TrainConfig, entries: Sequence[Entry]) -> None:
    """If only `steps` has grown, rewinds the run to before the decay, and keeps its results."""
    recorded = work_directory.read_config(directory, TrainConfig)
    devices.synchronise_processes("read")
    if not recorded or recorded.steps >= config.steps:
        return
    if dataclasses.replace(recorded, steps=config.steps) != config:
        return
    with work_directory.lock_work_directory(directory, recorded, entries):
        if devices.is_leader():
            archive_directory = directory / f"steps-{recorded.steps}"
            _log.info("Extending the run; its results so far move to %s", archive_directory)
            StateStore(directory, recorded).rewind_to_decay(archive_directory)
            if (directory / "checkpoint").exists():
                (directory / "checkpoint").rename(archive_directory / "checkpoint")
            work_directory.replace_config(directory, config)
    devices.synchronise_processes("extended")


def _initialise_network(config: TrainConfig) -> tuple[Network, CheckpointMetadata]:
    """Returns the first network, and the metadata that its checkpoints get."""
    with jax.default_device(jax.local_devices(backend="cpu")[0]):  # It compiles sooner.
        network = Network(config.network, nnx.Rngs(config.seed))
    metadata = CheckpointMetadata(config.network)
    if not config.start:
        return network, metadata
    parent = Checkpoint(config.start)
    for name in config.network.find_incompatible_fields(parent.metadata.network):
        stored, requested = getattr(parent.metadata.network, name), getattr(config.network, name)
        raise InputError(f"{config.start}: has {name}={stored}, and the config {requested}")
    serialisation.copy_matching_weights(network, parent.directory)
    return network, metadata.inherit_calibration(parent.metadata, config.start)


def _locate_secondary_model(config: TrainConfig) -> Path:
    source = Checkpoint(config.secondary or config.start or registry.OFFLINE_MODEL)
    if (esm := source.secondary_config.esm) not in ("", config.network.esm):
        raise InputError(f"{source.secondary_directory}: reads {esm}, and the network does not")
    return source.secondary_directory


def _load_examples(
    config: TrainConfig, entries: Sequence[Entry], secondary_directory: Path
) -> tuple[Examples, Examples | None]:
    """Returns the training examples, and the validation examples if there are any."""
    settings = config.data, config.network, secondary_directory
    training = Examples(config.data.select_entries(entries), *settings)
    validation = [
        e for e in entries if e.split == "validation" and config.data.has_allowed_length(e)
    ]
    validation.sort(key=lambda entry: datasets.hash_to_unit_interval(entry.name))
    validation = validation[: config.validation_proteins if config.validation_batches else 0]
    # Other crop sizes would need compilations of their own.
    data = dataclasses.replace(config.data, crop_sizes=tuple(training.crop_sizes))
    if not validation:
        return training, None
    return training, Examples(validation, data, *settings[1:], augment=False)


def _write_training_proteins(directory: Path, examples: Examples, start: str) -> None:
    pairs = zip(examples.entries, examples.list_sequences(), strict=True)
    lines = [f"{entry.name}\t{sequence}\n" for entry, sequence in pairs]
    if start:
        parent = Checkpoint(start).directory
        paths = [d / TRAINING_PROTEINS_FILE for d in (parent, *parent.parents[:2])]
        lines += [path.read_text() for path in paths if path.is_file()][:1]
    files.write_text(directory / TRAINING_PROTEINS_FILE, "".join(lines))
