"""The secondary-structure part of the shipped `esm`. `secondary_esm.py:gpu` suits `esm.py:gpu`."""

from ml_collections import ConfigDict

from experiments.configs import to_config_dict
from rdvp.core.errors import InputError
from rdvp.data.selection import Selection
from rdvp.features.esm_hub import DEFAULT_ESM, INT8_SUFFIX
from rdvp.secondary.config import EITHER, ProfileConfig
from rdvp.training.secondary_loop import SecondaryConfig


def get_config(variant: str = "") -> ConfigDict:
    """Returns the config. The variant `gpu` is wider, and reads 8-bit ESM-2 on all proteins."""
    if variant not in ("", "gpu"):
        raise InputError(f"the variant must be gpu or absent, got {variant!r}")
    network = ProfileConfig(
        tracks=(EITHER,),
        esm=DEFAULT_ESM,
        esm_width=1280,
        width=96,
        kernels=(3, 5, 5, 5, 3),
        dropout=0.6,
    )
    data = Selection(min_length=40, max_length=220, max_chain_length=220, chain_share=0.27)
    config = to_config_dict(
        SecondaryConfig(network=network, data=data, batch_residues=1024, weight_decay=0.7)
    )
    if variant == "gpu":
        config.network.update(esm=DEFAULT_ESM + INT8_SUFFIX, width=128, dropout=0.5)
        config.data.update(max_length=700, max_chain_length=700, chain_share=1.0)
        config.update(steps=5000, batch_residues=4096, learning_rate=3e-3, weight_decay=0.3)
    return config
