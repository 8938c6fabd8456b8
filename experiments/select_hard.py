"""Selects the hard validation set, and writes its ids for `experiments.evaluate --subset`.

python -m experiments.select_hard --dataset=DIR --out=hard.txt

It has small proteins, long ones, and those of medium length of whose contacts ESM-2 is least
confident. No structure and no distance network takes part in the selection.
"""

import collections
from pathlib import Path

import numpy as np
from absl import flags
from scipy import special

from experiments import launch
from rdvp.core import files
from rdvp.core.estimates import compute_contact_confidence
from rdvp.data import datasets
from rdvp.data.protein import Entry
from rdvp.features.esm import EsmEncoder

_OUT = flags.DEFINE_string("out", None, "A new text file.", required=True)
_SMALL_LENGTHS, _SMALL_COUNT = range(40, 100), 32
_MEDIUM_LENGTHS, _UNCERTAIN_COUNT = range(100, 220), 52
_LONG_LENGTHS, _LONG_COUNT = range(320, 620), 16


def main() -> None:
    """Writes one id a line."""
    entries = [e for e in datasets.list_entries(launch.DATASET.value) if e.split == "validation"]
    name_counts = collections.Counter(entry.name for entry in entries)
    entries = [entry for entry in entries if name_counts[entry.name] == 1]
    entries.sort(key=lambda entry: datasets.hash_to_unit_interval(entry.name))
    small, medium, long = (
        [entry for entry in entries if entry.length in lengths]
        for lengths in (_SMALL_LENGTHS, _MEDIUM_LENGTHS, _LONG_LENGTHS)
    )
    uncertain = _sort_by_esm_confidence(medium)[:_UNCERTAIN_COUNT]
    selected = [*small[:_SMALL_COUNT], *uncertain, *long[:_LONG_COUNT]]
    files.write_text(Path(_OUT.value), "".join(f"{e.name}\n" for e in selected), replace=False)


def _sort_by_esm_confidence(entries: list[Entry]) -> list[Entry]:
    sequences = [entry.load().sequence for entry in entries]
    confidences = {
        index: compute_contact_confidence(special.expit(features.contact_logit.astype(np.float32)))
        for index, features in EsmEncoder().encode_many(sequences)
    }
    return [entries[index] for index in sorted(confidences, key=confidences.__getitem__)]


if __name__ == "__main__":
    launch.run_launcher(main)
