"""Trains on a dozen structures in about a minute, and downloads nothing."""

from ml_collections import ConfigDict

from experiments.configs import to_config_dict
from rdvp.data.examples import DataConfig
from rdvp.network.config import NetworkConfig
from rdvp.training.config import TrainConfig


def get_config() -> ConfigDict:
    """Returns the config."""
    network = NetworkConfig(
        residue_width=32, residue_blocks=1, width=16, blocks=2, triangle_width=8, head_width=32
    )
    data = DataConfig(crop_sizes=(64,), subsamples=1, pairs_per_residue=16)
    return to_config_dict(TrainConfig(network=network, data=data, steps=500, sigma_steps=100))
