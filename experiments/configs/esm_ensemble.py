"""Six small networks on six splits, to be evaluated as an ensemble."""

import dataclasses

from ml_collections import ConfigDict

from experiments.configs import esm_sweep, to_config_dict
from rdvp.sweeps.sweep_config import SweepConfig
from rdvp.training import work_directory


def get_config() -> ConfigDict:
    """Returns the sweep over the six splits."""
    sweep = work_directory.build_config(SweepConfig, esm_sweep.get_config().to_dict())
    train = sweep.build_train_config({"network.blocks": 4, "steps": 480, "learning_rate": 6e-3})
    space = (("data.split,seed", tuple((split, split) for split in range(1, 7))),)
    return to_config_dict(dataclasses.replace(sweep, train=train, space=space))
