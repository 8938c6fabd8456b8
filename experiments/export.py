"""Copies a checkpoint, with other prediction settings, another secondary part or no ESM-2.

python -m experiments.export --checkpoint=runs/esm --noesm --secondary=msa --out=runs/msa

The copy is uncalibrated.
"""

import dataclasses
from pathlib import Path

from absl import flags

from experiments import launch
from rdvp.core.errors import InputError
from rdvp.network import serialisation
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.network.checkpoint_metadata import CheckpointMetadata

_CHECKPOINT = flags.DEFINE_string("checkpoint", None, "A shipped model or a run.", required=True)
_OUT = flags.DEFINE_string("out", None, "A new directory.", required=True)
_ESM = flags.DEFINE_bool(
    "esm", True, "Keep the ESM-2 input. Training must have hidden it at times."
)
_SECONDARY = flags.DEFINE_string("secondary", None, "Take this model's secondary-structure part.")
_RECYCLES = flags.DEFINE_integer("recycles", None, "Of prediction.", lower_bound=1)
_LONGEST_WHOLE = flags.DEFINE_integer("longest_whole", None, "Read longer chains in tiles.")


def main() -> None:
    """Writes the copy."""
    source = Checkpoint(_CHECKPOINT.value)
    config = source.metadata.network
    config = dataclasses.replace(
        config,
        recycles=_RECYCLES.value or config.recycles,
        longest_whole=_LONGEST_WHOLE.value or config.longest_whole,
    )
    if not _ESM.value:
        config = dataclasses.replace(config, esm="", esm_width=0)
    secondary = Checkpoint(_SECONDARY.value) if _SECONDARY.value else source
    if (esm := secondary.secondary_config.esm) not in ("", config.esm):
        raise InputError(f"{secondary.name}: its secondary part reads {esm}; use --secondary")
    if (output_directory := Path(_OUT.value)).exists():
        raise InputError(f"{output_directory}: exists; choose a new directory")
    network = serialisation.load_network(source.directory, config)
    metadata = CheckpointMetadata(config, step=source.metadata.step)
    serialisation.save_network(output_directory, network, secondary.secondary_directory, metadata)


if __name__ == "__main__":
    launch.run_launcher(main, requires_dataset=False)
