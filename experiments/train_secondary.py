"""Trains profile networks and their k-mer models. Run it again to resume.

python -m experiments.train_secondary --config=experiments/configs/secondary_paper.py \
    --dataset=DIR --workdir=runs/s
"""

from experiments import launch, training_flags
from rdvp.training import work_directory
from rdvp.training.secondary_loop import SecondaryConfig, train_secondary_model


def main() -> None:
    """Trains the model and prints its checkpoint's directory."""
    config = work_directory.build_config(SecondaryConfig, training_flags.CONFIG.value.to_dict())
    print(train_secondary_model(config, launch.DATASET.value, training_flags.WORKDIR.value))


if __name__ == "__main__":
    launch.run_launcher(main)
