"""Four short runs of the tiny network."""

from ml_collections import ConfigDict

from experiments.configs import tiny, to_config_dict
from rdvp.sweeps.sweep_config import SweepConfig
from rdvp.training import work_directory
from rdvp.training.config import TrainConfig


def get_config() -> ConfigDict:
    """Returns a grid of two learning rates and two depths."""
    train = work_directory.build_config(TrainConfig, {**tiny.get_config().to_dict(), "steps": 200})
    space = (("learning_rate", (1e-3, 4e-3)), ("network.blocks", (1, 2)))
    return to_config_dict(SweepConfig(train=train, space=space, metric="capped_error"))
