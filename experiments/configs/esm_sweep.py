"""Shapes of the `esm` network and learning rates, in runs of about equal time on two cores."""

import dataclasses

from ml_collections import ConfigDict

from experiments.configs import esm, to_config_dict
from rdvp.sweeps.sweep_config import SweepConfig
from rdvp.training import work_directory
from rdvp.training.config import TrainConfig


def get_config(length: str = "short") -> ConfigDict:
    """`esm_sweep.py:long` gives the two depths of the best width four times as long."""
    train = work_directory.build_config(TrainConfig, esm.get_config().to_dict())
    data = dataclasses.replace(train.data, crop_sizes=(96,))
    shapes: tuple[tuple[int, ...], ...]
    shapes = ((32, 4, 16, 480), (32, 10, 16, 290), (64, 4, 16, 250), (32, 6, 0, 480))
    if length == "long":
        shapes = ((32, 4, 16, 2000), (32, 10, 16, 1040))
    space = (
        ("network.width,network.blocks,network.triangle_width,steps", shapes),
        ("learning_rate", (2e-3, 6e-3)),
    )
    train = dataclasses.replace(train, data=data, sigma_steps=40)
    return to_config_dict(SweepConfig(train=train, space=space, min_length=50, max_length=160))
