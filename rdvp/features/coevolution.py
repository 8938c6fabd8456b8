"""The paper's features of an alignment: profile, mutual information and couplings."""

import dataclasses
from typing import Final

import numpy as np
from jaxtyping import Array, Float, Float16, Int

from rdvp.core.pair_geometry import compute_sequence_separation
from rdvp.core.records import Alignment
from rdvp.core.residues import GAP
from rdvp.features import columns, couplings
from rdvp.features.apc import remove_average_product

MAX_ROWS: Final = 2048
PAIR_MAPS: Final = 4
BLOCKS_PER_RESIDUE: Final = 3


@dataclasses.dataclass(frozen=True)
class Coevolution:
    """Li & Xu's features of an alignment, scaled for the `couplings` input group."""

    profile: Float[np.ndarray, "residues 20"]
    gaps: Float[np.ndarray, " residues"]
    meff: Float[np.ndarray, ""]
    maps: Float16[np.ndarray, "residues residues 4"]
    """The coupling score, then mutual information, each as z-score and in absolute size."""
    block_pairs: Int[np.ndarray, "blocks 2"]
    blocks: Float16[np.ndarray, "blocks 21 21"]
    """The coupling tensor at the pairs that score highest, each block of unit variance."""

    @classmethod
    def from_profile(cls, profile: np.ndarray, gaps: np.ndarray, meff: np.ndarray) -> Coevolution:
        """Returns features without pair maps. `gaps` is resampled to the profile's length."""
        gaps = gaps[np.arange(len(profile)) * len(gaps) // len(profile)]
        maps, blocks = np.zeros((0, 0, PAIR_MAPS), np.float16), np.zeros((0, 21, 21), np.float16)
        return cls(profile, gaps, meff, maps, np.zeros((0, 2), np.int32), blocks)


def _analyse_columns(
    alignment: Alignment,
) -> tuple[Array, np.ndarray, np.ndarray, couplings.Couplings]:
    """Returns the padded row weights, frequencies, mutual information and couplings."""
    length, rows = len(alignment.sequence), columns.pad_rows(alignment)
    weights = columns.compute_row_weights(rows)
    return (
        weights,
        np.asarray(columns.compute_frequencies(rows, weights))[:length],
        np.asarray(columns.compute_mutual_information(rows, weights))[:length, :length],
        couplings.fit_padded(rows, weights, length),
    )


def compute_coevolution(alignment: Alignment) -> Coevolution:
    """Returns the features of at most MAX_ROWS random rows."""
    length = len(alignment.sequence)
    weights, frequencies, information, fitted = _analyse_columns(
        columns.subsample_rows(alignment, MAX_ROWS)
    )
    score, separation = fitted.corrected, compute_sequence_separation(length)
    corrected = remove_average_product(information) * (separation > 0)
    maps = [_standardise(score), 30 * score, _standardise(corrected), 3 * information]
    i, j = np.nonzero(np.triu(separation >= 3))
    strongest = np.argsort(-score[i, j], kind="stable")[: BLOCKS_PER_RESIDUE * length]
    pairs = np.stack([i[strongest], j[strongest]], 1).astype(np.int32)
    blocks = fitted.compute_blocks(pairs)
    return Coevolution(
        profile=_remove_gap_state(frequencies),
        gaps=frequencies[:, GAP],
        meff=np.asarray(weights.sum()),
        maps=np.arcsinh(np.stack(maps, -1)).astype(np.float16),
        block_pairs=pairs,
        blocks=(blocks / (blocks.std((1, 2), keepdims=True) + 1e-6)).astype(np.float16),
    )


def _remove_gap_state(frequencies: np.ndarray) -> Float[np.ndarray, "residues 20"]:
    return frequencies[:, :GAP] / np.maximum(frequencies[:, :GAP].sum(1, keepdims=True), 1e-9)


def compute_profile(alignment: Alignment) -> Float[np.ndarray, "residues 20"]:
    """Returns the profile of `compute_coevolution`, without the cost of the pairs."""
    rows = columns.pad_rows(columns.subsample_rows(alignment, MAX_ROWS))
    frequencies = np.asarray(columns.compute_frequencies(rows, columns.compute_row_weights(rows)))
    return _remove_gap_state(frequencies[: len(alignment.sequence)])


def compute_statistics(alignment: Alignment) -> dict[str, np.ndarray]:
    """Li & Xu's features, unscaled. States are in the order of AMINO_ACIDS, then the gap."""
    alignment = columns.subsample_rows(alignment, couplings.get_max_rows(alignment))
    weights, frequencies, information, fitted = _analyse_columns(alignment)
    return {
        "sequence": np.array(alignment.sequence),
        "score": fitted.score,
        "tensor": fitted.tensor,
        "mutual_information": information,
        "profile": frequencies,
        "weights": np.asarray(weights)[: alignment.depth],
        "meff": np.array(columns.compute_meff(alignment)),
    }


def _standardise(corrected: np.ndarray) -> np.ndarray:
    return corrected / (corrected.std() + 1e-5)
