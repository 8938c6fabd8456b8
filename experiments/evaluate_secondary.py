"""Scores what `rdvp secondary` predicts, on a data set's validation split or on a table.

python -m experiments.evaluate_secondary --checkpoint=esm --dataset=DIR/families
python -m experiments.evaluate_secondary --checkpoint=esm --dataset=DIR/secondary/cb513.tsv

A table has the columns `sequence` and `dssp8`. Means are weighted by length.
"""

from pathlib import Path

from absl import flags

from experiments import launch
from rdvp.core import limits
from rdvp.evaluation import protein_selection, secondary_evaluation
from rdvp.network.checkpoint_directory import Checkpoint

_CHECKPOINT = flags.DEFINE_multi_string("checkpoint", None, "Each is scored alone.", required=True)
_MIN_LENGTH = flags.DEFINE_integer("min_length", 40, "Of a data set's proteins.")
_MAX_LENGTH = flags.DEFINE_integer("max_length", limits.WINDOW_LENGTH, "Of a data set's proteins.")


def main() -> None:
    """Prints a table with a row for each checkpoint, type of input and decoder."""
    path = Path(launch.DATASET.value)
    checkpoints = [Checkpoint(name) for name in _CHECKPOINT.value]
    if path.is_dir():
        entries = protein_selection.select_entries(path, None, _MIN_LENGTH.value, _MAX_LENGTH.value)
        examples = secondary_evaluation.load_examples(entries)
    else:
        examples = secondary_evaluation.read_table_examples(path)
    rows = [
        row
        for checkpoint in checkpoints
        for row in secondary_evaluation.evaluate_checkpoint(checkpoint, examples)
    ]
    print(secondary_evaluation.format_rows(f"Secondary structure of {path.name} (%)", rows))


if __name__ == "__main__":
    launch.run_launcher(main)
