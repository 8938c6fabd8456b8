"""Trains a distance network in two stages, on all devices. Run it again to resume.

python -m experiments.train --config=experiments/configs/tiny.py --dataset=DIR --workdir=runs/a
"""

import logging
import os
from pathlib import Path

import jax
from absl import flags

from experiments import launch, training_flags
from rdvp.core import allocator, limits
from rdvp.data import datasets
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.training import devices, loop, work_directory
from rdvp.training.config import TrainConfig

_MINUTES = flags.DEFINE_float(
    "minutes", None, "Compress the first stage's schedule to end after this time.", lower_bound=0
)
_CALIBRATE = flags.DEFINE_bool(
    "calibrate", True, "Calibrate the result, if the validation split has 10 groups or more."
)
_DISTRIBUTED = flags.DEFINE_bool(
    "distributed", False, "Join the other tasks of a Slurm, Open MPI or Cloud TPU job."
)
_COORDINATOR = flags.DEFINE_string("coordinator", None, "Elsewhere: HOST:PORT of process 0.")
_PROCESSES = flags.DEFINE_integer("processes", None, "With --coordinator: how many.", lower_bound=1)
_PROCESS = flags.DEFINE_integer("process", None, "With --coordinator: this one.", lower_bound=0)
flags.register_multi_flags_validator(
    ["coordinator", "processes", "process"],
    lambda values: len({value is None for value in values.values()}) == 1,
    "They go together.",
)
_MAX_CALIBRATION_PROTEINS = 120

_log = logging.getLogger("rdvp.training")


def main() -> None:
    """Trains and calibrates the network, and prints its checkpoint's directory."""
    allocator.retain_freed_memory()
    config = work_directory.build_config(TrainConfig, training_flags.CONFIG.value.to_dict())
    if _DISTRIBUTED.value or _COORDINATOR.value:
        address = _COORDINATOR.value
        jax.distributed.initialize(
            address,
            _PROCESSES.value,
            _PROCESS.value,
            local_device_ids=_list_slurm_gpus(),
            coordinator_bind_address=address,
        )
    directory = loop.train(
        config,
        launch.DATASET.value,
        training_flags.WORKDIR.value,
        launch.ALIGNMENTS.value,
        _MINUTES.value,
    )
    if _CALIBRATE.value and devices.is_leader():
        _calibrate_result(directory)
    print(directory)


def _list_slurm_gpus() -> list[int] | None:
    """Returns all GPUs of the host for a Slurm task that is alone there. JAX would take one."""
    is_alone = os.environ.get("SLURM_NTASKS") == os.environ.get("SLURM_STEP_NUM_NODES", "")
    gpu_count = int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
    return list(range(gpu_count)) if is_alone and gpu_count else None


def _calibrate_result(directory: Path) -> None:
    from rdvp.evaluation import calibration  # Training itself needs no folding or refinement.

    metadata = Checkpoint(directory).metadata
    if metadata.calibration_source == "own":
        return
    entries = [
        entry
        for entry in datasets.list_entries(launch.DATASET.value, launch.ALIGNMENTS.value)
        if entry.split == "validation" and limits.MIN_RESIDUES <= entry.length <= 400
    ]
    entries.sort(key=lambda entry: datasets.hash_to_unit_interval(entry.name))
    entries = entries[:_MAX_CALIBRATION_PROTEINS]
    if calibration.can_calibrate(entries):
        _log.info("Calibrating on %d validation proteins", len(entries))
        calibration.calibrate_checkpoint(directory, entries)
    elif metadata.inherited_from:
        _log.warning(
            "The validation split is too small to calibrate on: the checkpoint keeps the "
            "calibration of %s, and its results say so",
            metadata.inherited_from,
        )
    else:
        _log.warning(
            "The validation split is too small to calibrate on: the checkpoint's models will "
            "have a confidence of 0 and no predicted TM-score"
        )


if __name__ == "__main__":
    launch.run_launcher(main)
