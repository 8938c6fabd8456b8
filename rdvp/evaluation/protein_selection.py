"""Selects the proteins of a data set to evaluate on."""

from collections.abc import Sequence
from pathlib import Path

from rdvp.core.errors import InputError, add_error_context
from rdvp.core.files import PathLike
from rdvp.data import datasets
from rdvp.data.protein import Entry
from rdvp.formats import text


def select_entries(
    dataset: PathLike,
    split: str | None,
    min_length: int,
    max_length: int,
    subset: PathLike | None = None,
    alignment_directory: PathLike | None = None,
) -> list[Entry]:
    """Returns the entries of `split` within the length limits, shortest first.

    `split` defaults to validation, or to test if the data set has no other. `subset` is a text
    file of protein ids, each of which must pass that selection. `alignment_directory` has
    further alignments, named after their proteins.
    """
    entries = datasets.list_entries(dataset, alignment_directory)
    if split is None:
        split = "test" if all(entry.split == "test" for entry in entries) else "validation"
    selected = [
        entry
        for entry in entries
        if split in (entry.split, "all") and min_length <= entry.length <= max_length
    ]
    description = f"protein of {min_length} to {max_length} residues in split={split}"
    if not selected:
        raise InputError(f"{dataset}: has no {description}")
    if subset is not None:
        selected = _select_subset(selected, Path(subset), description)
    return sorted(selected, key=lambda entry: entry.length)


def _select_subset(entries: Sequence[Entry], path: Path, description: str) -> list[Entry]:
    """The file has one id a line. Empty lines and those that start with # are skipped."""
    with add_error_context(path):
        lines = [line.strip() for line in text.read_text(path).splitlines()]
    names = {line for line in lines if line and not line.startswith("#")}
    if not names:
        raise InputError(f"{path}: lists no protein id")
    if missing := sorted(names - {entry.name for entry in entries}):
        others = f" (nor are {len(missing) - 1} other ids)" if len(missing) > 1 else ""
        raise InputError(f"{path}: {missing[0][:80]!r} is not a {description}{others}")
    return [entry for entry in entries if entry.name in names]
