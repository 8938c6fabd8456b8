"""Reads what a training run recorded: its saved steps, validation losses and proteins."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.data.protein import Entry
from rdvp.network.checkpoint_directory import Checkpoint

TRAINING_PROTEINS_FILE: Final = "training_proteins.txt"
METRICS_FILE: Final = "metrics.jsonl"
_RUN_FILE: Final = "run.json"
_STATES_DIRECTORY: Final = "states"
_FINAL_DIRECTORY: Final = "checkpoint"


def read_metrics(work_directory: Path) -> list[dict[str, Any]]:
    """Returns the complete rows of `metrics.jsonl`, to which a run may still be appending."""
    path = work_directory / METRICS_FILE
    content = path.read_text(encoding="utf-8") if path.exists() else ""
    return [json.loads(line) for line in content.split("\n")[:-1]]


def read_validation_losses(work_directory: Path) -> dict[int, float]:
    """Returns the validation loss by step."""
    rows = read_metrics(work_directory)
    return {r["step"]: r["validation_loss"] for r in rows if r.get("validation_loss") is not None}


def find_step(checkpoint: Checkpoint) -> int | None:
    """Returns the training step of `checkpoint`, or None if nothing records it."""
    directory = checkpoint.directory
    if checkpoint.metadata.step is not None:
        return checkpoint.metadata.step
    if directory.parent.name == _STATES_DIRECTORY and directory.name.isdecimal():
        return int(directory.name)
    if directory.name == _FINAL_DIRECTORY:
        return max((row["step"] for row in read_metrics(directory.parent)), default=None)
    return None


def list_saved_steps(work_directory: Path) -> dict[int, Path]:
    """Returns each saved step's checkpoint directory, in order. The last may be the final one."""
    states = (work_directory / _STATES_DIRECTORY).glob("*")
    directories = {int(path.name): path for path in states if path.name.isdecimal()}
    final = work_directory / _FINAL_DIRECTORY
    if final.is_dir() and (step := find_step(Checkpoint(final))) is not None:
        directories[step] = final
    if not directories:
        raise InputError(f"{work_directory}: is not a work directory with saved steps")
    return dict(sorted(directories.items()))


def find_best_step(work_directory: Path) -> int | None:
    """Returns the saved step with the lowest validation loss, or None if none was validated.

    Of equal ones it takes the latest, since stage two fits sigma and leaves that loss unchanged.
    """
    losses = read_validation_losses(work_directory)
    steps = losses.keys() & list_saved_steps(work_directory)
    return min(steps, key=lambda step: (losses[step], -step), default=None)


def locate_step(work_directory: Path, step: str) -> Path:
    """Returns the checkpoint of a step: its number, or `best` for the lowest validation loss."""
    directories = list_saved_steps(work_directory)
    if step == "best":
        if (best_step := find_best_step(work_directory)) is None:
            raise InputError(f"{work_directory}: no saved step has a validation loss")
        return directories[best_step]
    if not (step.isdecimal() and int(step) in directories):
        choices = ", ".join(map(str, directories))
        raise InputError(f"{work_directory}: step must be {choices}, best or all, got {step}")
    return directories[int(step)]


@dataclasses.dataclass(frozen=True)
class TrainingProteins:
    """The proteins that a checkpoint was trained on, by sequence where that is recorded."""

    sequences: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    """Of the proteins that are recorded without a sequence."""
    is_recorded: bool = False

    @classmethod
    def read(cls, checkpoint: Checkpoint, entries: Sequence[Entry] = ()) -> TrainingProteins:
        """Reads the lines `NAME` or `NAME<tab>SEQUENCE` of the checkpoint or its work directory.

        A work directory without that file stands for the training split of `entries`, if they
        are the whole data set that it was trained on.
        """
        work_directory = _find_work_directory(checkpoint.directory)
        for directory in checkpoint.directory, work_directory:
            if (path := directory / TRAINING_PROTEINS_FILE).exists():
                rows = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]
                sequences = frozenset(row[1] for row in rows if len(row) > 1)
                return cls(sequences, frozenset(row[0] for row in rows if len(row) == 1), True)
        if _has_listing_digest(work_directory, entries):
            names = frozenset(entry.name for entry in entries if entry.split == "train")
            return cls(names=names, is_recorded=True)
        return cls()

    def contains(self, name: str, sequence: str) -> bool:
        """Whether the protein was trained on."""
        return sequence in self.sequences or name in self.names


def _find_work_directory(checkpoint_directory: Path) -> Path:
    if checkpoint_directory.parent.name == _STATES_DIRECTORY:
        return checkpoint_directory.parents[1]
    if checkpoint_directory.name == _FINAL_DIRECTORY:
        return checkpoint_directory.parent
    return checkpoint_directory


def _has_listing_digest(work_directory: Path, entries: Sequence[Entry]) -> bool:
    """Whether `run.json` has the digest that version 1 work directories gave to `entries`."""
    if not (path := work_directory / _RUN_FILE).exists():
        return False
    listing = repr([(e.name, e.length, e.split, e.group, e.has_alignment) for e in entries])
    return json.loads(path.read_bytes()).get("data set") == files.compute_digest(listing.encode())
