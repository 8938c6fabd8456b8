"""Calibrates a checkpoint's confidence and error bars, and stores the fit in its metadata."""

import dataclasses
import logging
import shutil
from collections.abc import Sequence
from typing import Any

import tqdm

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.core.files import PathLike
from rdvp.core.version import VERSION
from rdvp.data.protein import Entry
from rdvp.evaluation.calibration_fit import MIN_GROUPS, check_group_count, fit_calibration
from rdvp.evaluation.evaluation_directory import Evaluation, read_evaluation
from rdvp.evaluation.evaluator import Evaluator
from rdvp.evaluation.observation import Observation, read_observation, write_observation
from rdvp.evaluation.tasks import plan_tasks
from rdvp.evaluation.training_history import TrainingProteins
from rdvp.network.checkpoint_directory import Checkpoint, collect_digests
from rdvp.network.checkpoint_metadata import write_metadata
from rdvp.pipeline.predictor import Predictor
from rdvp.pipeline.settings import Settings

_log = logging.getLogger(__name__)


def can_calibrate(entries: Sequence[Entry]) -> bool:
    """Whether `entries` have enough groups of homologues for `calibrate_checkpoint`."""
    return len({entry.group for entry in entries}) >= MIN_GROUPS


def calibrate_checkpoint(
    name: PathLike, entries: Sequence[Entry], decoys: int = 20, consult_msa: bool = False
) -> dict[str, Any]:
    """Folds the held-out `entries`, stores the fit, and returns its cross-validation report.

    `consult_msa` first sets the checkpoint's `consults_msa`. Until the fit is stored, each
    protein's observation is kept in the cache directory, so an interrupted call resumes.
    """
    checkpoint = Checkpoint(name)
    if consult_msa:
        checkpoint = Checkpoint(name, dataclasses.replace(checkpoint.metadata, consults_msa=True))
    training_proteins = TrainingProteins.read(checkpoint)
    tasks = [
        task
        for task in plan_tasks(entries)
        if not training_proteins.contains(task.entry.name, task.sequence)
    ]
    check_group_count(len({task.entry.group for task in tasks}))

    request = repr((VERSION, str(checkpoint.directory), collect_digests([checkpoint]), decoys))
    directory = files.get_cache_directory() / "calibration" / files.compute_digest(request.encode())
    evaluator = Evaluator(Predictor([checkpoint]), Settings(until="backbone", decoys=decoys))
    observations = []
    for task in tqdm.tqdm(tasks, desc="Calibrating"):
        path = directory / f"{task.record}.npz"
        if not path.exists():
            observation = evaluator.evaluate_protein(task.entry).observation
            assert observation is not None
            write_observation(path, observation)
        observations.append(read_observation(path))
    report = _fit_and_store(checkpoint, observations)
    shutil.rmtree(directory, ignore_errors=True)
    return report


def calibrate_from_evaluations(name: PathLike, directories: Sequence[PathLike]) -> dict[str, Any]:
    """Like `calibrate_checkpoint`, from the observations that finished evaluations stored."""
    checkpoint = Checkpoint(name)
    evaluations = {e.directory.resolve(): e for e in map(read_evaluation, directories)}
    observations = []
    for evaluation in evaluations.values():
        evaluation.check_checkpoint(checkpoint)
        observations += read_validation_observations(evaluation)
    return _fit_and_store(checkpoint, observations)


def read_validation_observations(evaluation: Evaluation) -> list[Observation]:
    """Returns the observations of the proteins that are neither trained on nor test data."""
    rows = [row for row in evaluation.rows if row["head"] == "real" and "tm" in row]
    if not rows:
        raise InputError(
            f"{evaluation.directory}: has no models of the real head; "
            "evaluate with --head=real --until=backbone"
        )
    held_out = [row for row in rows if row["split"] != "test" and not row["trained_on"]]
    if not held_out:
        raise InputError(f"{evaluation.directory}: has only training or test proteins")
    if excluded_count := len(rows) - len(held_out):
        _log.info("%s: skipping %d training or test proteins", evaluation.directory, excluded_count)
    return [evaluation.read_observation(row) for row in held_out]


def _fit_and_store(checkpoint: Checkpoint, observations: Sequence[Observation]) -> dict[str, Any]:
    fit = fit_calibration(observations)
    metadata = dataclasses.replace(
        checkpoint.metadata, calibration=fit.calibration, scaling=fit.scaling, inherited_from=None
    )
    write_metadata(checkpoint.directory, metadata)
    return fit.report
