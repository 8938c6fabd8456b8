"""Adds the tags, linkers and disordered ends that users' sequences have."""

import zlib
from typing import Final

import numpy as np

from rdvp.data.protein import Protein

_N_TERMINAL_TAGS: Final = (
    "MHHHHHH",
    "MGSSHHHHHHSSGLVPRGSH",
    "MHHHHHHSSGVDLGTENLYFQS",
    "MGSDKIHHHHHHENLYFQG",
    "MDYKDDDDK",
    "MAWSHPQFEKGA",
    "GPLGS",
    "GGGGSGGGGS",
)
_C_TERMINAL_TAGS: Final = ("HHHHHH", "LEHHHHHH", "AAALEHHHHHH", "GSENLYFQ", "GGGGSGGGGS")
_DISORDERED_COMPOSITION: Final = list("SSSSGGGPPPEEEKKKAAADDQQTTRRNNLVHM")


def add_tags(
    protein: Protein, probability: float = 0.2, rng: np.random.Generator | None = None
) -> Protein:
    """Gives `protein` unlabelled ends with the given `probability`.

    By default the sequence seeds the choice, so that cached features stay valid.
    """
    rng = rng or np.random.default_rng(zlib.crc32(protein.sequence.encode()))
    if rng.random() >= probability:
        return protein
    termini = rng.choice(["N", "C", "NC"], p=[0.45, 0.35, 0.2])
    prefix = _sample_tag(_N_TERMINAL_TAGS, rng) if "N" in termini else ""
    suffix = _sample_tag(_C_TERMINAL_TAGS, rng) if "C" in termini else ""
    indices = np.full(len(prefix) + len(protein.sequence) + len(suffix), -1)
    indices[len(prefix) : len(prefix) + len(protein.sequence)] = np.arange(len(protein.sequence))
    return protein.select_residues(indices, prefix + protein.sequence + suffix)


def _sample_tag(tags: tuple[str, ...], rng: np.random.Generator) -> str:
    if rng.random() < 0.6:
        return tags[rng.integers(len(tags))]
    return "".join(rng.choice(_DISORDERED_COMPOSITION, rng.integers(4, 25)))
