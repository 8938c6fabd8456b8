"""Madera et al.'s profile networks: the secondary-structure part of the shipped `msa` model."""

from ml_collections import ConfigDict

from experiments.configs import to_config_dict
from rdvp.data.selection import Selection
from rdvp.training.secondary_loop import SecondaryConfig


def get_config() -> ConfigDict:
    """Returns the config, for `experiments.train_secondary --config`."""
    return to_config_dict(
        SecondaryConfig(data=Selection(min_length=40, max_length=300), foreign=True)
    )
