"""The flags that select a checkpoint and the proteins to run it on."""

from absl import flags

from experiments import launch
from rdvp.core import limits
from rdvp.data.protein import Entry
from rdvp.evaluation.protein_selection import select_entries

CHECKPOINT = flags.DEFINE_multi_string(
    "checkpoint",
    None,
    "A shipped model, a checkpoint or a work directory. To evaluate, repeat it for an ensemble.",
    required=True,
)
DECOYS = flags.DEFINE_integer("decoys", 20, "The number of decoys of each protein.", lower_bound=1)
_MIN_LENGTH = flags.DEFINE_integer("min_length", limits.MIN_RESIDUES, "Of a protein, in residues.")
_MAX_LENGTH = flags.DEFINE_integer("max_length", limits.WINDOW_LENGTH, "Of a protein, in residues.")
_EVERY = flags.DEFINE_integer("every", 1, "Take every nth protein, by length.", lower_bound=1)
_SUBSET = flags.DEFINE_string("subset", None, "A text file of protein ids, one a line.")


def select_flagged_entries(split: str | None) -> list[Entry]:
    """Returns the entries of `split` that the flags select, shortest first."""
    entries = select_entries(
        launch.DATASET.value,
        split,
        _MIN_LENGTH.value,
        _MAX_LENGTH.value,
        _SUBSET.value,
        launch.ALIGNMENTS.value,
    )
    return entries[:: _EVERY.value]
