"""The networks of `esm.py` without ESM-2. Plain `msa.py` is the shipped `msa`."""

from ml_collections import ConfigDict

from experiments.configs import esm


def get_config(variant: str = "all") -> ConfigDict:
    """Returns the same variant of `esm.py`, without ESM-2."""
    config = esm.get_config(variant)
    config.secondary = "msa"
    config.network.update(esm="", esm_width=0)
    if variant != "all":
        config.data.alignment_share = 0.95
        return config
    config.network.update(residue_blocks=4, blocks=8, least_meff=0.0)
    config.network.update(longest_whole=300, stretch=128)
    config.data.update(alignment_share=0.4, hide_alignment=0.03, hide_profile=0.08)
    config.data.crop_sizes = (88, 120, 152)
    return config
