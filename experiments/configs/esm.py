"""Networks that read ESM-2.

`esm.py` is the shipped network: 32 channels on cached features, which trains on a CPU.
`esm.py:gpu` trains a larger one from scratch, which reads all of ESM-2's layers, the whole
precision matrix, templates and distance bounds. `esm.py:large` fine-tunes that on a CPU.
"""

import dataclasses

from ml_collections import ConfigDict

from experiments.configs import to_config_dict
from rdvp.core.errors import InputError
from rdvp.data.selection import DataConfig
from rdvp.features.esm_hub import DEFAULT_ESM, INT8_SUFFIX
from rdvp.network.config import NetworkConfig
from rdvp.training.config import TrainConfig

_SHIPPED = TrainConfig(
    network=NetworkConfig(
        esm=DEFAULT_ESM,
        esm_width=1280,
        width=32,
        blocks=10,
        recycles=2,
        dropout=0.4,
        least_meff=16.0,
    ),
    data=DataConfig(
        min_length=40,
        alignment_share=0.2,
        hide_alignment=0.1,
        hide_profile=0.7,
        simulate=True,
        # Multiples of 32 would make the rows of a pair map collide in a CPU's cache.
        crop_sizes=(88, 120, 152, 200),
    ),
    secondary="esm",
    sigma_steps=120,
    rate_knots=(0.0, 0.02, 0.2, 1.0),
    weight_decay=0.1,
)
_LARGE_NETWORK = NetworkConfig(
    inputs=("esm_layers", "alignment", "templates", "bounds"),
    esm=DEFAULT_ESM + INT8_SUFFIX,
    esm_width=1280,
    residue_width=192,
    residue_blocks=3,
    product_width=64,
    width=64,
    blocks=24,
    triangle_width=32,
    recycles=2,
    head_width=128,
    dropout=0.3,
    longest_whole=576,
    stretch=256,
)
_LARGE_DATA = DataConfig(
    min_length=30,
    alignment_share=0.55,
    hide_esm=0.33,
    doubt_esm=0.4,
    homologue_rate=0.35,
    pairs_per_residue=64,
    crop_sizes=(104, 152),
)
_LARGE = TrainConfig(
    network=_LARGE_NETWORK,
    data=_LARGE_DATA,
    robust_loss=True,
    bins_weight=1.0,
    steps=2000,
    sigma_steps=120,
    learning_rate=1e-4,
    sigma_learning_rate=5e-4,
    rate_knots=(0.0, 0.02, 0.3, 1.0),
    weight_decay=0.06,
)
_GPU = dataclasses.replace(
    _LARGE,
    network=dataclasses.replace(_LARGE_NETWORK, precision="bfloat16"),
    data=dataclasses.replace(
        _LARGE_DATA,
        crop_sizes=(104, 144, 200, 288),
        pairs_per_batch=450_000,
        # These groups are for learning confidence.
        split=1,
        split_share=0.04,
    ),
    steps=60_000,
    sigma_steps=300,
    learning_rate=2.5e-3,
    sigma_learning_rate=4e-3,
    rate_knots=(0.0, 0.012, 0.3, 1.0),
    max_skipped_steps=200,
    log_every=250,
    validation_batches=30,
    validation_proteins=1000,
    save_every=1500,
    keep_last=0,
)
_VARIANTS = {"all": _SHIPPED, "large": _LARGE, "gpu": _GPU}


def get_config(variant: str = "all") -> ConfigDict:
    """Returns the config of `variant`. The default trains on all of a data set."""
    if variant not in _VARIANTS:
        raise InputError(f"the variant must be one of {', '.join(_VARIANTS)}, got {variant!r}")
    return to_config_dict(_VARIANTS[variant])
