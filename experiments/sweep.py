"""Sweeps training settings by grid or by Optuna, locally or on Slurm. Run it again to resume.

python -m experiments.sweep --config=experiments/configs/tiny_sweep.py --dataset=DIR --workdir=sweep
"""

import signal
import sys
from pathlib import Path

import jax
from absl import flags

from experiments import launch, training_flags
from rdvp.sweeps import launchers, scheduler
from rdvp.sweeps.sweep_config import SweepConfig
from rdvp.training import work_directory

_PARALLEL = flags.DEFINE_integer("parallel", 1, "The number of trials at a time.", lower_bound=1)
_SLURM = flags.DEFINE_list(
    "slurm", None, "Run on Slurm with these settings: partition=gpu,gpus_per_node=1,time=600"
)


def _create_launcher() -> launchers.Launcher:
    if _SLURM.value is None:
        return launchers.LocalJob
    assignments = (assignment.partition("=") for assignment in _SLURM.value)
    return launchers.SlurmLauncher(
        {name: int(value) if value.isdecimal() else value for name, _, value in assignments}
    )


def main() -> None:
    """Runs the sweep, and prints the ranking."""
    jax.config.update("jax_platforms", "cpu")  # This process leaves the GPU to its trials.
    for signal_number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # As it is under nohup.
            # SystemExit lets the scheduler cancel the running trials.
            signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
    config = work_directory.build_config(SweepConfig, training_flags.CONFIG.value.to_dict())
    directory = Path(training_flags.WORKDIR.value)
    launcher = _create_launcher()
    table = scheduler.run_sweep(
        config, launch.DATASET.value, directory, launcher, _PARALLEL.value, launch.ALIGNMENTS.value
    )
    print(table)


if __name__ == "__main__":
    launch.run_launcher(main)
