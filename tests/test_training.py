"""The training loop of the distance network."""

import dataclasses
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

from rdvp.core.distances import Calibration
from rdvp.core.errors import InputError, RdvpError
from rdvp.data import datasets
from rdvp.data.examples import Examples
from rdvp.data.selection import DataConfig
from rdvp.geometry import measures
from rdvp.network import labels, registry, serialisation
from rdvp.network.checkpoint_metadata import read_metadata, write_metadata
from rdvp.network.config import NetworkConfig
from rdvp.network.model import MEAN_PARAMETERS, SIGMA_PARAMETERS, Network
from rdvp.training import loop, work_directory
from rdvp.training.config import TrainConfig
from rdvp.training.stages import Stage
from rdvp.training.states import Position, StateStore
from tests import builders

CONFIG = TrainConfig(
    network=NetworkConfig(residue_width=8, residue_blocks=0, width=8, blocks=1, head_width=16),
    data=DataConfig(crop_sizes=(32,)),
    batch_size=2,
    steps=8,
    sigma_steps=4,
    save_every=4,
    log_every=2,
    validation_batches=1,
    rate_knots=(0.0, 0.5, 1.0),
    rate_factors=(1.0, 1.0, 0.0),
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return builders.write_dataset(tmp_path_factory.mktemp("structures"), 12)


@pytest.fixture(scope="module")
def reference(dataset, tmp_path_factory):
    """The checkpoint of an uninterrupted run."""
    return loop.train(CONFIG, dataset, tmp_path_factory.mktemp("run"))


def flatten_weights(network, parameter_filter=nnx.Param):
    network = serialisation.load_network(network) if isinstance(network, Path) else network
    return np.concatenate(
        [np.ravel(x) for x in jax.tree.leaves(nnx.state(network, parameter_filter))]
    )


def read_rows(directory):
    return list(map(json.loads, (directory / "metrics.jsonl").read_text().splitlines()))


def read_losses(directory):
    return {(row["stage"], row["step"]): row["loss"] for row in read_rows(directory)}


def launch_training(dataset, directory, *flags, preamble="", **environment):
    """Starts `experiments.train` on CONFIG, in a process of its own."""
    (config := directory.with_suffix(".py")).write_text(
        f"import ml_collections\n{preamble}\n"
        f"def get_config(): return ml_collections.ConfigDict({dataclasses.asdict(CONFIG)})"
    )
    flags = f"--config={config}", f"--dataset={dataset}", f"--workdir={directory}", *flags
    command = [sys.executable, "-m", "experiments.train", *flags]
    return subprocess.Popen(command, cwd=Path(__file__).parents[1], env=os.environ | environment)


def test_the_sigma_stage_changes_no_other_parameter(dataset):
    as_in_the_paper = {"rematerialise": True, "shared_trunk": False, "censored": False}
    before = Network(dataclasses.replace(CONFIG.network, **as_in_the_paper), nnx.Rngs(0))
    secondary = registry.locate_checkpoint("msa", registry.SECONDARY_DIRECTORY)
    examples = Examples(datasets.list_entries(dataset), CONFIG.data, before.config, secondary)
    stage, spec = Stage("sigma", CONFIG, before), examples.sample_spec([0])
    batch = stage.devices.shard(examples.build_batch(spec, range(CONFIG.batch_size)))
    stage.compile([(spec, batch)])
    losses = [stage.train_step(spec, batch, 0)[0] for _ in range(4)]
    assert losses[-1] < losses[0]
    for parameter_filter, is_changed in ((MEAN_PARAMETERS, False), (SIGMA_PARAMETERS, True)):
        old, new = (flatten_weights(n, parameter_filter) for n in (before, stage.get_network()))
        assert (old != new).any() == is_changed


def test_the_work_directory_records_the_run(reference):
    directory = reference.parent
    record, rows = json.loads((directory / "run.json").read_text()), read_rows(directory)
    assert work_directory.build_config(TrainConfig, record["config"]) == CONFIG
    assert record["versions"]["jax"] == jax.__version__
    assert [row["step"] for row in rows] == [2, 4, 6, 8, 10, 12]
    assert [row["learning_rate"] for row in rows[:4]] == [2e-3, 2e-3, 1.5e-3, 5e-4]
    assert rows[0]["loss"] == pytest.approx(
        rows[0]["real_loss"] + 0.7 * rows[0]["discrete_loss"], 1e-3
    )
    validation = [row["validation_loss"] for row in rows[1::2]]
    assert validation[0] > validation[1] == pytest.approx(validation[2], 1e-4)
    events = b"".join(path.read_bytes() for path in (directory / "tensorboard").iterdir())
    assert b"sigma/gradient_norm" in events and b"network.width" in events
    assert len((directory / "training_proteins.txt").read_text().splitlines()) == 11


def test_a_finished_run_refuses_another_config_or_changed_coordinates(dataset, reference, tmp_path):
    with pytest.raises(InputError, match="another config"):
        loop.train(dataclasses.replace(CONFIG, seed=1), dataset, reference.parent)
    copy = shutil.copytree(dataset, tmp_path / "copy")
    assert loop.train(CONFIG, copy, reference.parent) == reference
    (copy / "p0.pdb").write_text((copy / "p0.pdb").read_text().replace("1.458", "1.558"))
    with pytest.raises(InputError, match="another data set"):
        loop.train(CONFIG, copy, reference.parent)


def test_a_run_killed_while_saving_ends_as_an_uninterrupted_one(dataset, reference, tmp_path):
    preamble = """
import os
from rdvp.formats import weights
save = weights.save_tree
def save_tree(directory, tree):
    save(directory, tree)
    if directory.parent.name == "8":
        os.kill(os.getpid(), 9)
weights.save_tree = save_tree
"""
    directory = tmp_path / "run"
    assert launch_training(dataset, directory, preamble=preamble).wait() == -signal.SIGKILL
    assert {path.name[:8] for path in (directory / "states").iterdir()} == {"4", ".partial"}
    resumed = loop.train(CONFIG, dataset, directory)
    np.testing.assert_array_equal(flatten_weights(resumed), flatten_weights(reference))
    assert read_losses(directory) == read_losses(reference.parent)
    assert set(os.listdir(directory / "states")) == {"4", "8", "12"}


def test_an_extended_run_equals_one_that_was_longer_from_the_start(dataset, reference, tmp_path):
    config = dataclasses.replace(CONFIG, steps=12)
    directory = shutil.copytree(reference.parent, tmp_path / "extended")
    extended, longer = (loop.train(config, dataset, d) for d in (directory, tmp_path / "longer"))
    np.testing.assert_array_equal(flatten_weights(extended), flatten_weights(longer))
    archived = flatten_weights(directory / "steps-8" / "checkpoint")
    np.testing.assert_array_equal(archived, flatten_weights(reference))


def test_a_time_limit_ends_the_first_stage_early(dataset, tmp_path):
    checkpoint = loop.train(dataclasses.replace(CONFIG, steps=10**6), dataset, tmp_path, minutes=0)
    assert read_metadata(checkpoint).step == 1 + CONFIG.sigma_steps


def test_retention_keeps_the_latest_the_best_the_stage_ends_and_the_plateau(tmp_path):
    positions = [Position(10 * n, "mean", 10 * n, n / 10) for n in range(1, 11)]
    positions += [Position(100 + 10 * n, "sigma", 10 * n, n / 4) for n in range(1, 4)]
    store = StateStore(tmp_path, dataclasses.replace(CONFIG, keep_last=2))
    for position in positions:
        store.get_path(position).mkdir(parents=True)
        (store.get_path(position) / "progress.json").write_text(json.dumps(position._asdict()))
    store.remove_old_states(
        {"step": p.step, "validation_loss": abs(p.step - 70)} for p in positions
    )
    assert [position.step for position in store.list_positions()] == [50, 70, 100, 120, 130]


@pytest.mark.parametrize("process_count", [1, 2])
def test_two_devices_give_what_one_does(dataset, reference, tmp_path, process_count):
    with socket.create_server(("127.0.0.1", 0)) as server:
        cluster = [f"--coordinator=127.0.0.1:{server.getsockname()[1]}", "--processes=2"]
    flag_lists = [[*cluster, f"--process={n}"] for n in (0, 1)] if process_count > 1 else [[]]
    directory, environment = tmp_path / "run", {"JAX_NUM_CPU_DEVICES": str(2 // process_count)}
    jobs = [launch_training(dataset, directory, *flags, **environment) for flags in flag_lists]
    try:
        assert [job.wait(400) for job in jobs] == process_count * [0]
    finally:
        for job in jobs:
            job.kill()
    assert len(json.loads((directory / "run.json").read_text())["devices"]) == 2
    initial = flatten_weights(Network(CONFIG.network, nnx.Rngs(CONFIG.seed)))
    error = np.linalg.norm(flatten_weights(directory / "checkpoint") - flatten_weights(reference))
    assert error < 1e-3 * np.linalg.norm(flatten_weights(reference) - initial)
    assert read_losses(directory) == pytest.approx(read_losses(reference.parent), abs=2e-3)


def test_a_non_finite_step_stops_the_run_unless_it_may_be_skipped(dataset, tmp_path, monkeypatch):
    build_batch = Examples.build_batch

    def build_corrupt_batch(self, spec, indices):
        batch = build_batch(self, spec, indices)
        batch.inputs.groups["profile"][:] *= np.nan if spec.seed[1:] == (6,) else 1
        return batch

    monkeypatch.setattr(Examples, "build_batch", build_corrupt_batch)
    with pytest.raises(RdvpError, match="not finite at step 6; the last good state is .*4$"):
        loop.train(CONFIG, dataset, tmp_path / "a")
    checkpoint = loop.train(
        dataclasses.replace(CONFIG, max_skipped_steps=1), dataset, tmp_path / "b"
    )
    assert np.isfinite(flatten_weights(checkpoint)).all()


def test_fine_tuning_starts_from_the_checkpoint_and_its_calibration(dataset, reference, tmp_path):
    parent = shutil.copytree(reference, tmp_path / "parent")
    calibration = Calibration(tuple(range(8)), tuple(range(6)))
    write_metadata(parent, dataclasses.replace(read_metadata(parent), calibration=calibration))
    rates = {"learning_rate": 1e-5, "sigma_learning_rate": 1e-5}
    config = dataclasses.replace(CONFIG, start=str(parent), seed=1, **rates)
    child = loop.train(config, dataset, tmp_path / "a")
    assert 0 < np.abs(flatten_weights(child) - flatten_weights(reference)).max() < 1e-3
    metadata = read_metadata(child)
    assert (metadata.calibration, metadata.inherited_from) == (calibration, str(parent))
    with pytest.raises(InputError, match=r"msa: has residue_width=\d+, and the config 8"):
        loop.train(dataclasses.replace(CONFIG, start="msa"), dataset, tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_a_sample_of_pairs_estimates_the_sum_over_all_pairs():
    native = builders.build_hairpin().pad_to_length(40)
    positions = jax.numpy.asarray(measures.compute_atom_positions(native))
    sample = labels.sample_labels(positions, 4000, jax.random.key(0))
    assert sample.i.max() < 35 and (sample.i != sample.j).all()
    expected = np.nansum(measures.compute_pair_map(native)) / (100 * 35)
    assert sample.weight @ sample.values["cb"] == pytest.approx(expected, rel=0.02)
    theta = measures.compute_pair_map(native, "theta")[sample.i, sample.j]
    np.testing.assert_allclose(np.cos(sample.values["theta"] - theta), 1, atol=1e-4)
