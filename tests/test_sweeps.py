"""Sweeps: scheduling, ranking, early stopping and the launchers, mostly with fake trials."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from rdvp.core.errors import InputError, RdvpError
from rdvp.sweeps import launchers, scheduler
from rdvp.sweeps.sweep_config import SweepConfig
from rdvp.sweeps.trial_directory import Trial
from rdvp.training.config import TrainConfig
from tests import builders

ROOT = Path(__file__).parents[1]


def write_indexed_dataset(directory, validation_count):
    builders.write_dataset(directory, 8)
    splits = validation_count * ["validation"] + (8 - validation_count) * ["train"]
    lines = [f"p{index}\t35\t{split}\tg{index}\n" for index, split in enumerate(splits)]
    (directory / "index.tsv").write_text("id\tlength\tsplit\tgroup\n" + "".join(lines))
    return directory


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_indexed_dataset(tmp_path_factory.mktemp("structures"), 6)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class FakeJob:
    """Logs a validation loss at step 50 when it starts, and ends at the second poll."""

    def __init__(self, trial, seed_deviation):
        self.trial, self.is_cancelled, self._poll_count = trial, False, 0
        self.values = trial.read_values()
        noise = np.random.default_rng(int(trial.directory.name[-3:])).normal(0, seed_deviation)
        self._score = noise - abs(np.log10(self.values["learning_rate"]) + 2)
        (trial.work_directory / "checkpoint").mkdir(parents=True, exist_ok=True)
        (trial.work_directory / "checkpoint/origin").write_text(trial.directory.name)
        row = {"step": 50, "validation_loss": -self._score}
        (trial.work_directory / "metrics.jsonl").write_text(json.dumps(row) + "\n")

    def has_ended(self):
        self._poll_count += 1
        if self._poll_count < 2:
            return False
        if self.values.get("batch_size") == 3:
            self.trial.log_path.write_text("Training\nout of memory\n")
        else:
            scores = {"long_L_precision": {"mean": self._score, "se": 0.1}}
            protein_scores = (self._score + np.linspace(-0.3, 0.3, 6)).tolist()
            result = {"seconds": 1, "scores": scores, "protein_scores": protein_scores}
            self.trial.write_result(result)
        return True

    def cancel(self):
        self.is_cancelled = True


class FakeLauncher:
    """The best learning rate is 0.01, and a batch size of 3 fails."""

    def __init__(self, interrupt_after=None, seed_deviation=0.0):
        self.jobs, self._interrupt_after, self._seed_deviation = [], interrupt_after, seed_deviation

    def __call__(self, command, log_path):
        if len(self.jobs) == self._interrupt_after:
            raise KeyboardInterrupt
        self.jobs.append(FakeJob(Trial(log_path.parent), self._seed_deviation))
        return self.jobs[-1]


@pytest.fixture(autouse=True)
def short_poll_intervals(monkeypatch):
    monkeypatch.setattr(scheduler, "_POLL_INTERVAL", 0)
    monkeypatch.setattr(launchers, "_SLURM_POLL_INTERVAL", 0)


def read_ranking(directory):
    return json.loads((directory / "ranking.json").read_text())


def test_grid_resumes_and_survives_a_failed_trial(dataset, tmp_path):
    config = SweepConfig(space=(("learning_rate", (1e-4, 1e-2)), ("batch_size", (1, 3))))
    with pytest.raises(KeyboardInterrupt):
        scheduler.run_sweep(config, dataset, tmp_path, FakeLauncher(interrupt_after=1))
    table = scheduler.run_sweep(config, dataset, tmp_path, launcher := FakeLauncher(), 3)
    assert len(launcher.jobs) == 3
    assert table.count("out of memory") == 2
    assert "| 1 | trial-002 | 0.01 | 1 |" in table and "| 2 | trial-000 |" in table
    assert (tmp_path / "checkpoint/origin").read_text() == "trial-002"


@pytest.mark.parametrize("seeds", [{"seeds": 3}, {"space": (("seed", (0, 1, 2)),)}])
def test_seeds_are_grouped_by_setting_and_near_ties_are_marked(dataset, tmp_path, seeds):
    space = (*seeds.get("space", ()), ("learning_rate", (1e-2, 1.02e-2, 1e-4)))
    config = SweepConfig(**seeds | {"space": space})
    table = scheduler.run_sweep(config, dataset, tmp_path, FakeLauncher(seed_deviation=0.1))
    trials = read_ranking(tmp_path)
    assert [trial["rank"] for trial in trials] == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert [trial["tied_with_best"] for trial in trials[::3]] == [False, True, False]
    assert {trial["values"]["seed"] for trial in trials[:3]} == {0, 1, 2}
    scores = [trial["scores"]["long_L_precision"]["mean"] for trial in trials[:3]]
    assert trials[0]["seed_deviation"] == pytest.approx(np.std(scores, ddof=1))
    assert "| 2 (tie) |" in table


def test_one_validation_protein_neither_ranks_nor_stops(tmp_path):
    dataset = write_indexed_dataset(tmp_path / "structures", 1)
    space = (("learning_rate", (1e-2, 1e-3, 1e-4)),)
    config = SweepConfig(train=TrainConfig(steps=100), space=space, early_stopping=0.5)
    table = scheduler.run_sweep(config, dataset, tmp_path / "sweep", FakeLauncher())
    assert [trial["rank"] for trial in read_ranking(tmp_path / "sweep")] == 3 * [None]
    assert "Not ranked" in table


@pytest.mark.parametrize(("fraction", "expected_jobs"), [(0.5, 7), (0.6, 8), (0.0, 8)])
def test_a_weak_setting_is_stopped_with_all_its_seeds(dataset, tmp_path, fraction, expected_jobs):
    space = (("learning_rate", (1e-3, 3e-3, 1e-5, 1e-2)),)
    train = TrainConfig(steps=100)
    config = SweepConfig(train=train, space=space, seeds=2, early_stopping=fraction)
    table = scheduler.run_sweep(config, dataset, tmp_path, launcher := FakeLauncher())
    assert len(launcher.jobs) == expected_jobs
    cancelled_rates = [job.values["learning_rate"] for job in launcher.jobs if job.is_cancelled]
    assert cancelled_rates == (8 - expected_jobs) * [1e-5]
    assert table.count("above the median loss at step 50") == 2 * len(cancelled_rates)
    assert scheduler.run_sweep(config, dataset, tmp_path, FakeLauncher(0)) == table


def test_optuna_converges_and_can_be_extended(dataset, tmp_path):
    space = (("learning_rate", ("log", 1e-6, 1.0)), ("batch_size,steps", ((8, 20), (16, 10))))
    config = SweepConfig(space=space, search="optuna", trials=6)
    scheduler.run_sweep(config, dataset, tmp_path, first := FakeLauncher())
    extended = dataclasses.replace(config, trials=30)
    scheduler.run_sweep(extended, dataset, tmp_path, second := FakeLauncher())
    assert (len(first.jobs), len(second.jobs)) == (6, 24)
    # Random draws would miss by 1.5 decades at the median.
    assert np.median([abs(np.log10(j.values["learning_rate"]) + 2) for j in second.jobs]) < 0.9
    train = config.build_train_config(second.jobs[-1].values)
    assert train.batch_size * train.steps == 160


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": (("network.wide", (1,)),)}, "no field 'network.wide'"),
        ({"space": (("learning_rate", ("log", 0.1, 1)),)}, "needs a list"),
        ({"space": (("steps,seed", (1, 2)),)}, "tuple of 2"),
        ({"space": (("seed", (1,)),), "metric": "best"}, "not a pair score"),
        ({"space": (("seed", (1,)),), "seeds": 2}, "seeds must be 1"),
    ],
)
def test_an_invalid_sweep_is_refused_before_it_starts(dataset, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        scheduler.run_sweep(SweepConfig(**settings), dataset, tmp_path / "sweep", FakeLauncher())
    assert not (tmp_path / "sweep").exists()


def test_sigterm_stops_the_running_trials(dataset, tmp_path):
    command = [sys.executable, "-m", "experiments.sweep", "--parallel=2"]
    command += ["--config=experiments/configs/tiny_sweep.py", f"--dataset={dataset}"]
    with subprocess.Popen([*command, f"--workdir={tmp_path}"], cwd=ROOT) as sweep:
        try:
            wait_until((tmp_path / "trial-001/log.txt").exists)
            time.sleep(0.5)
            trials = psutil.Process(sweep.pid).children()
        finally:
            sweep.send_signal(signal.SIGTERM)
    assert (sweep.returncode, len(trials)) == (143, 2)
    assert not any(trial.is_running() for trial in trials)


def test_local_trials_do_not_preallocate_the_gpu(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    job = launchers.LocalJob(["printenv", "XLA_PYTHON_CLIENT_PREALLOCATE"], tmp_path / "log.txt")
    wait_until(job.has_ended)
    assert (tmp_path / "log.txt").read_text() == "false\n"


def test_a_slurm_job_runs_until_it_leaves_the_queue(tmp_path, monkeypatch):
    scripts = {
        "sbatch": 'cp "$1" script; echo 7 >queue; SLURM_JOB_ID=7 bash script &>out & echo job 7',
        "srun": 'while [[ $1 == --* ]]; do [[ $1 == --unbuffered ]] || shift; shift; done; "$@"',
        "squeue": "cat queue",
        "scancel": "[[ $2 == 7 ]] && echo 17 >queue",
    }
    for name, body in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\ncd '{tmp_path}'\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    launcher = launchers.SlurmLauncher({"partition": "gpu", "gpus_per_node": 2})
    job = launcher(["echo", "a trial"], tmp_path / "log.txt")
    wait_until(lambda: any(tmp_path.glob("slurm/*_result.pkl")))
    assert (tmp_path / "log.txt").read_text() == "a trial\n"
    script_words = set((tmp_path / "script").read_text().split())
    assert {"--partition=gpu", "--gpus-per-node=2", "--requeue"} < script_words
    assert not job.has_ended()  # The command has exited, as in a pre-emption.
    (tmp_path / "queue").unlink()
    assert not job.has_ended()  # squeue fails.
    job.cancel()
    assert job.has_ended()
    with pytest.raises(RdvpError, match="rejected the job"):
        launchers.SlurmLauncher({"partiton": "gpu"})(["echo"], tmp_path / "log.txt")
