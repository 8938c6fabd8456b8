"""Migrates the weights of a version 1 checkpoint.

Version 1 concatenated all inputs, and read them with one matrix for the residues and one for the
pairs. Their rows are split among the input groups; the other keys are unchanged.
"""

from collections.abc import Mapping
from typing import Final

import numpy as np

_ROW_RANGES: Final = {
    "read_residue.kernel": {
        "inputs.sequence.residue.kernel": slice(0, 21),
        "inputs.profile.residue.kernel": slice(21, 42),
        "inputs.couplings.residue.kernel": slice(42, 45),
        "inputs.secondary.residue.kernel": slice(45, 62),
    },
    "read_residue.bias": {"inputs.sequence.residue.bias": slice(None)},
    "read_embedding.kernel": {"inputs.esm_contacts.residue.kernel": slice(None)},
    "read_embedding.bias": {"inputs.esm_contacts.residue.bias": slice(None)},
    "reduce_blocks.kernel": {"inputs.couplings.blocks.kernel": slice(None)},
    "read_pairs.kernel": {
        "from_product.kernel": slice(0, 32),
        "inputs.couplings.pair.kernel": slice(32, 52),
        "inputs.sequence.pair.kernel": slice(52, 68),
        "inputs.esm_contacts.pair.kernel": slice(68, 134),
    },
    "read_pairs.bias": {"from_product.bias": slice(None)},
}


def upgrade_weights(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns the arrays by their current keys. Current keys pass through."""
    upgraded = {}
    for key, array in stored.items():
        *trunk, layer, field = key.split(".")
        for name, rows in _ROW_RANGES.get(f"{layer}.{field}", {f"{layer}.{field}": ...}).items():
            if array[rows].size:
                upgraded[".".join([*trunk, name])] = array[rows]
    return upgraded
