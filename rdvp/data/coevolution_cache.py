"""Alignment features on disk, keyed by the alignment's content."""

import dataclasses
import zlib
from pathlib import Path

import numpy as np

from rdvp.core import files
from rdvp.core.records import Alignment
from rdvp.data.store import Store
from rdvp.features import coevolution


def subsample_alignment(
    alignment: Alignment, count: int, max_rows: int, shallow: bool
) -> list[Alignment]:
    """Returns `count` row subsamples, seeded by the query.

    Each has 40 to 60% of the rows, as in the paper. With `shallow`, the first has all rows and the
    others have down to 2 instead, so that every depth is learned.
    """
    rng = np.random.default_rng(zlib.crc32(alignment.sequence.encode()))
    depths = alignment.depth * rng.uniform(0.4, 0.6, count)
    if shallow:
        quantiles = np.r_[0, (np.arange(count - 1) + rng.random(count - 1)) / max(count - 1, 1)]
        depths = min(alignment.depth, max_rows) ** (1 - quantiles**1.5)
    return [alignment.sample(round(depth), rng) for depth in depths.clip(2, max_rows)]


class CoevolutionCache:
    """The results of `coevolution.compute_coevolution`."""

    def __init__(self, directory: Path) -> None:
        self._store = Store(directory / "coevolution", "2")

    def add(self, alignment: Alignment) -> str:
        """Computes the features if they are missing, and returns their key."""
        key = files.compute_digest(alignment.sequence.encode(), b"\n", alignment.rows.tobytes())
        if key not in self._store:
            self._store[key] = dataclasses.asdict(coevolution.compute_coevolution(alignment))
        return key

    def __getitem__(self, key: str) -> coevolution.Coevolution:
        return coevolution.Coevolution(**self._store[key])
