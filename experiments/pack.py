"""Packs a data set, its alignments and ESM-2 into small files, for a machine that is offline.

python -m experiments.pack --dataset=DIR --alignments=alignments --out=packed

Then train with `--dataset=packed --alignments=packed/alignments`. Run it again to resume.
"""

from pathlib import Path

from absl import flags

from experiments import launch
from rdvp.core import files
from rdvp.data import datasets, packed_dataset
from rdvp.features.esm_hub import DEFAULT_ESM, INT8_SUFFIX

_OUT = flags.DEFINE_string("out", None, "The directory of the packed data set.", required=True)
_MAX_ROWS = flags.DEFINE_integer("max_rows", 1280, "Of each alignment.", lower_bound=2)
_ESM = flags.DEFINE_string("esm", DEFAULT_ESM, "The model to pack in 8 bits; empty for none.")


def main() -> None:
    """Writes each of the three parts that the output directory lacks."""
    entries = datasets.list_entries(launch.DATASET.value, launch.ALIGNMENTS.value)
    entries = [entry for entry in entries if entry.split != "test"]
    directory = Path(_OUT.value)
    if _ESM.value and not (directory / packed_dataset.ESM_DIRECTORY).exists():
        packed_dataset.pack_esm(_ESM.value + INT8_SUFFIX, directory)
    if not (directory / datasets.INDEX_FILE).exists():
        packed_dataset.pack_chains(entries, directory)
    if not (alignment_directory := directory / packed_dataset.ALIGNMENT_DIRECTORY).exists():
        with files.create_directory_atomically(alignment_directory) as temporary_directory:
            packed_dataset.pack_alignments(entries, temporary_directory, _MAX_ROWS.value)


if __name__ == "__main__":
    launch.run_launcher(main)
