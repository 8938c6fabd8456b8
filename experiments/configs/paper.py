"""Li & Xu's network and schedule: 60 blocks, 50 M parameters a trunk. It needs a GPU."""

from ml_collections import ConfigDict

from experiments.configs import to_config_dict
from rdvp.data.examples import DataConfig
from rdvp.features.coevolution import MAX_ROWS
from rdvp.network.config import NetworkConfig
from rdvp.training.config import TrainConfig


def get_config() -> ConfigDict:
    """Returns the config of one member of the paper's ensemble."""
    network = NetworkConfig(
        width=216,
        blocks=60,
        dilations=(1, 1, 2, 4, 2, 1),
        second_kernel=3,
        triangle_width=0,
        shared_trunk=False,
        censored=False,
        precision="bfloat16",
        rematerialise=True,
    )
    epoch = 15000
    config = TrainConfig(
        network=network,
        data=DataConfig(
            subsamples=10,
            most_rows=MAX_ROWS,
            shallow=False,
            alignment_share=1.0,
            hide_alignment=0.0,
            hide_profile=0.0,
            crop_sizes=(96, 160, 256, 352),
        ),
        steps=22 * epoch,
        sigma_steps=10 * epoch,
        muon=False,
        learning_rate=2e-4,
        sigma_learning_rate=2e-4,
        # Twenty epochs at the full rate, then one at a fifth and one at a twenty-fifth.
        rate_knots=(0.0, 0.909, 0.91, 0.954, 0.955, 1.0),
        rate_factors=(1.0, 1.0, 0.2, 0.2, 0.04, 0.04),
        weight_decay=0.35,
    )
    return to_config_dict(config)
