"""Evaluates checkpoints on a data set into a directory, resuming protein by protein."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Final

import filelock
import tqdm

from rdvp.core import files
from rdvp.core.errors import InputError, add_error_context
from rdvp.data import datasets
from rdvp.data.protein import Entry
from rdvp.evaluation import distance_tables, figures, provenance, training_history
from rdvp.evaluation.evaluation_directory import (
    RECORDS_DIRECTORY,
    ROWS_FILE,
    SUMMARY_FILE,
    TABLES_FILE,
)
from rdvp.evaluation.evaluator import Evaluator
from rdvp.evaluation.observation import write_observation
from rdvp.evaluation.tables import Row
from rdvp.evaluation.tasks import Task, plan_tasks
from rdvp.evaluation.training_history import TrainingProteins
from rdvp.formats import models
from rdvp.geometry import measures
from rdvp.network.checkpoint_directory import collect_digests

_REQUEST_FILE: Final = "request.json"
_MAX_CLASSES: Final = 5
"""Test data in at most this many groups is also reported by group."""


def run_evaluation(
    evaluator: Evaluator,
    dataset: files.PathLike,
    entries: Sequence[Entry],
    output_directory: Path,
    with_figures: bool = True,
) -> str:
    """Evaluates those of `entries` that have no record yet, and returns the Markdown tables.

    An existing `output_directory` must be of the same checkpoints and settings, and of a
    subset of `entries`.
    """
    for checkpoint in evaluator.predictor.checkpoints:
        checkpoint.validate()
    tasks = plan_tasks(entries)
    with _lock_directory(output_directory, _describe_request(evaluator)):
        pending_tasks = _select_pending_tasks(tasks, output_directory)
        if pending_tasks:
            (output_directory / SUMMARY_FILE).unlink(missing_ok=True)
        finished_count = len(tasks) - len(pending_tasks)
        for task in tqdm.tqdm(pending_tasks, "Evaluating", len(tasks), initial=finished_count):
            with add_error_context(task.entry.name):
                _run_task(evaluator, task, output_directory, with_figures)
        return _write_results(evaluator, dataset, tasks, output_directory, with_figures)


def _describe_request(evaluator: Evaluator) -> dict[str, Any]:
    """Returns all that determines a protein's record, beside the protein."""
    settings = evaluator.settings
    return {
        "checkpoint": collect_digests(evaluator.predictor.checkpoints),
        "heads": list(evaluator.heads),
        "until": settings.until,
        "potential": settings.potential,
        "decoys": settings.decoys,
        "seed": settings.seed,
        **evaluator.variation.describe_settings(),
    }


@contextlib.contextmanager
def _lock_directory(directory: Path, request: dict[str, Any]) -> Iterator[None]:
    """Records `request` in a new directory, or checks it against an existing one's."""
    path = directory / _REQUEST_FILE
    if not path.exists() and (directory.is_file() or any(directory.glob("[!.]*"))):
        raise InputError(f"{directory}: holds other files; choose a new directory")
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{directory}: another evaluation is running there") from None
    with lock:
        if not path.exists():
            files.write_text(path, json.dumps(request, indent=2) + "\n")
        stored = json.loads(path.read_bytes())
        if changed := [name for name, value in request.items() if stored.get(name) != value]:
            raise InputError(
                f"{directory}: holds an evaluation that differs in {', '.join(changed)}; "
                "choose a new directory"
            )
        for parent in {path.parent for path in directory.glob("**/.partial-*")}:
            files.remove_stale_temporaries(parent)
        yield


def _select_pending_tasks(tasks: Sequence[Task], directory: Path) -> list[Task]:
    finished_records = {path.stem for path in (directory / RECORDS_DIRECTORY).glob("*.json")}
    if foreign_records := finished_records - {task.record for task in tasks}:
        name = min(foreign_records).rpartition(".")[0]
        raise InputError(
            f"{directory}: holds results of {name}, which is not selected or has changed; "
            "choose a new directory"
        )
    return [task for task in tasks if task.record not in finished_records]


def _run_task(evaluator: Evaluator, task: Task, directory: Path, with_figures: bool) -> None:
    """Writes the scores last, so that they mark the protein as finished."""
    result = evaluator.evaluate_protein(task.entry)
    for head, model in result.first_models.items():
        content = models.format_pdb(model.structure, model.confidence)
        files.write_text(directory / head / f"{task.file_stem}.pdb", content)
    if with_figures:
        maps = {head: distances.cb_mean for head, distances in result.distances.items()}
        native_map = measures.compute_pair_map(result.native)
        figure = figures.plot_distance_maps(task.entry.name, maps, native_map)
        figures.save_figure(figure, directory / "maps" / f"{task.file_stem}.png")
    records = directory / RECORDS_DIRECTORY
    if result.observation:
        write_observation(records / f"{task.record}.npz", result.observation)
    files.write_text(records / f"{task.record}.json", json.dumps(result.scores) + "\n")


def _write_results(
    evaluator: Evaluator,
    dataset: files.PathLike,
    tasks: Sequence[Task],
    directory: Path,
    with_figures: bool,
) -> str:
    training_proteins = _read_training_proteins(evaluator, dataset, tasks)
    rows = [row for task in tasks for row in _read_rows(task, directory, training_proteins)]
    classes = sorted({task.entry.group for task in tasks if task.entry.split == "test"})
    means = distance_tables.summarise_rows(rows, classes if len(classes) <= _MAX_CLASSES else [])
    headline_rows = [row for row in rows if not row["trained_on"]] or rows
    content = (
        _format_training_note(rows, len(evaluator.heads), training_proteins)
        + distance_tables.format_summary(means)
        + distance_tables.format_length_table(headline_rows)
    )
    files.write_text(directory / ROWS_FILE, "".join(json.dumps(row) + "\n" for row in rows))
    files.write_text(directory / TABLES_FILE, content)
    if with_figures:
        _save_figures(headline_rows, evaluator.heads, directory)
    if not (directory / SUMMARY_FILE).exists():  # A finished one keeps its command and commit.
        summary = _describe_evaluation(evaluator, dataset, tasks)
        summary |= {name: values for name, values in means.items() if name not in summary}
        files.write_text(directory / SUMMARY_FILE, json.dumps(summary, indent=2) + "\n")
    return content


def _read_training_proteins(
    evaluator: Evaluator, dataset: files.PathLike, tasks: Sequence[Task]
) -> list[TrainingProteins]:
    checkpoints = evaluator.predictor.checkpoints
    records = [TrainingProteins.read(checkpoint) for checkpoint in checkpoints]
    has_training_split = any(task.entry.split == "train" for task in tasks)
    if has_training_split and not all(record.is_recorded for record in records):
        entries = datasets.list_entries(dataset)
        records = [TrainingProteins.read(checkpoint, entries) for checkpoint in checkpoints]
    return records


def _read_rows(
    task: Task, directory: Path, training_proteins: Sequence[TrainingProteins]
) -> list[Row]:
    entry = task.entry
    identity = {
        "name": entry.name,
        "group": entry.group,
        "split": entry.split,
        "trained_on": any(p.contains(entry.name, task.sequence) for p in training_proteins),
        "native_digest": task.native_digest,
        "record": task.record,
        "length": entry.length,
    }
    by_head = json.loads((directory / RECORDS_DIRECTORY / f"{task.record}.json").read_bytes())
    return [identity | {"head": head} | scores for head, scores in by_head.items()]


def _format_training_note(
    rows: Sequence[Row], head_count: int, training_proteins: Sequence[TrainingProteins]
) -> str:
    total_count = len(rows) // head_count
    trained_count = sum(row["trained_on"] for row in rows) // head_count
    if trained_count == total_count:
        return f"All {total_count} proteins were trained on, so no figure here is held out.\n\n"
    note = ""
    if trained_count:
        note = (
            f"{trained_count} of the {total_count} proteins were trained on. They are reported "
            f"under `{distance_tables.TRAINED_ON}`, and left out of all other figures.\n\n"
        )
    unmarked_count = sum(row["split"] == "train" and not row["trained_on"] for row in rows)
    if unmarked_count and not all(proteins.is_recorded for proteins in training_proteins):
        note += (
            f"{unmarked_count // head_count} proteins are in this data set's training split. "
            "A checkpoint does not list its training proteins, so it may have seen them.\n\n"
        )
    return note


def _describe_evaluation(
    evaluator: Evaluator, dataset: files.PathLike, tasks: Sequence[Task]
) -> dict[str, Any]:
    """Each property of the checkpoint is a list for an ensemble."""
    checkpoints = evaluator.predictor.checkpoints
    properties: dict[str, list[Any]] = {
        "checkpoint": [checkpoint.name for checkpoint in checkpoints],
        "step": [training_history.find_step(checkpoint) for checkpoint in checkpoints],
        "checkpoint_digest": [checkpoint.digest for checkpoint in checkpoints],
        "uncalibrated_digest": [checkpoint.uncalibrated_digest for checkpoint in checkpoints],
    }
    request = _describe_request(evaluator)
    return {
        **{key: values[0] if len(values) == 1 else values for key, values in properties.items()},
        "dataset": str(Path(dataset).resolve()),
        "dataset_digest": files.compute_digest(*sorted(task.record.encode() for task in tasks)),
        "splits": sorted({task.entry.split for task in tasks}),
        "settings": {name: value for name, value in request.items() if name != "checkpoint"},
        **provenance.describe_invocation(),
    }


def _save_figures(rows: Sequence[Row], heads: Sequence[str], directory: Path) -> None:
    by_head = {head: [row for row in rows if row["head"] == head] for head in heads}
    figures.save_figure(figures.plot_sigma_coverage(by_head), directory / "sigma.png")
    if len(heads) > 1:
        figure = figures.plot_paired_scores(
            by_head["discrete"], by_head["real"], "discrete", "real"
        )
        figures.save_figure(figure, directory / "heads.png")
    if "tm" in rows[0]:
        figures.save_figure(figures.plot_model_quality(by_head), directory / "models.png")
