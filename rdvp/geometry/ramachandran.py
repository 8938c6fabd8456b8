"""The distribution of phi and psi, by residue class."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Final

import numpy as np
from jaxtyping import Bool, Float, Int

from rdvp.core.records import Backbone
from rdvp.geometry import measures

COUNTS_PATH: Final = Path(__file__).with_name("ramachandran.npy")
"""Counts in training chains, written by `python -m experiments.fit_ramachandran`."""
CELL_COUNT: Final = 36
"""Along each axis. Cell k is centred on -180 + 10 k degrees."""
_CLASS_COUNT: Final = 5
_GENERAL, _GLYCINE, _PROLINE, _PRE_PROLINE, _BRANCHED = range(_CLASS_COUNT)
_CLASSES: Final = {"G": _GLYCINE, "P": _PROLINE, "I": _BRANCHED, "V": _BRANCHED}
_FAVOURED_FRACTION: Final = 0.98

Table = Float[np.ndarray, "5 36 36"]
"""Indexed by residue class, phi cell and psi cell."""


def classify_residues(sequence: str) -> Int[np.ndarray, " residues"]:
    """Returns the index of each residue's MolProbity class. All prolines are trans."""
    classes = [
        _PRE_PROLINE if successor == "P" and letter not in "GP" else _CLASSES.get(letter, _GENERAL)
        for letter, successor in zip(sequence, sequence[1:] + "X", strict=True)
    ]
    return np.array(classes, np.int32)


def count_torsions(backbones: Iterable[Backbone]) -> Table:
    """Returns the histogram of phi and psi over `backbones`."""
    counts = np.zeros((_CLASS_COUNT, CELL_COUNT, CELL_COUNT), np.float32)
    for backbone in backbones:
        np.add.at(counts, _find_cells(backbone), 1)
    return counts


@functools.cache
def compute_density(sigma: float = 0.4) -> Table:
    """Returns each cell's probability in its class, after a Gaussian filter of `sigma` cells."""
    index = np.arange(CELL_COUNT)
    offsets = (np.subtract.outer(index, index) + CELL_COUNT / 2) % CELL_COUNT - CELL_COUNT / 2
    kernel = np.exp(-0.5 * (offsets / sigma) ** 2)
    smoothed = kernel @ np.load(COUNTS_PATH) @ kernel
    return smoothed / smoothed.sum((1, 2), keepdims=True)


def compute_energies() -> Table:
    """Returns the negative log density. A broad component gives disallowed regions a gradient."""
    energy = -np.log(compute_density(0.6) + 0.01 * compute_density(3.0) + 1e-9)
    return (energy - energy.min((1, 2), keepdims=True)).astype(np.float32)


def is_favoured(backbone: Backbone) -> Bool[np.ndarray, " inner_residues"]:
    """Returns which inner residues lie in the densest cells that hold 98% of their class."""
    density = compute_density()
    ascending = np.sort(density.reshape(_CLASS_COUNT, -1))
    outlier_cell_count = (ascending.cumsum(1) < 1 - _FAVOURED_FRACTION).sum(1)
    min_density = ascending[np.arange(_CLASS_COUNT), outlier_cell_count]
    cells = _find_cells(backbone)
    return density[cells] >= min_density[cells[0]]


def _find_cells(backbone: Backbone) -> tuple[np.ndarray, ...]:
    """Returns the class, phi cell and psi cell of each residue that has both angles."""
    angles = measures.compute_torsions(backbone)[:2]
    valid_mask = np.isfinite(angles).all(0)
    cells = np.round((angles[:, valid_mask] / (2 * np.pi) + 0.5) * CELL_COUNT).astype(int)
    return classify_residues(backbone.sequence)[valid_mask], *(cells % CELL_COUNT)
