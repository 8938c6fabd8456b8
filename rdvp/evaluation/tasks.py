"""Identifies each protein of an evaluation by its content, so that its results can be resumed."""

import collections
import dataclasses
import urllib.parse
from collections.abc import Sequence

from rdvp.core import files
from rdvp.data.protein import Entry


@dataclasses.dataclass(frozen=True)
class Task:
    """One protein to evaluate."""

    entry: Entry
    sequence: str
    native_digest: str
    record: str
    """The stem of its stored results: the id, and a digest of the native and the alignment."""
    file_stem: str
    """Of its model and its map: the id, or `record` if several proteins have that id."""


def plan_tasks(entries: Sequence[Entry]) -> list[Task]:
    """Reads each of `entries` once, and keeps none of its arrays."""
    name_counts = collections.Counter(entry.name for entry in entries)
    tasks = []
    for entry in entries:
        protein = entry.load()
        sequence = protein.sequence
        native_digest = files.compute_digest(sequence.encode(), protein.native.coords.tobytes())
        alignment_bytes = protein.alignment.rows.tobytes() if protein.alignment else b""
        input_digest = files.compute_digest(native_digest.encode(), alignment_bytes)
        escaped_name = urllib.parse.quote(entry.name, safe="")
        record = f"{escaped_name}.{input_digest[:8]}"
        file_stem = escaped_name if name_counts[entry.name] == 1 else record
        tasks.append(Task(entry, sequence, native_digest, record, file_stem))
    return tasks
