"""Concatenates chains into a few rows, so that one compiled shape serves any lengths."""

import bisect
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Bool

SHORTEST_ROW: Final = 256


class Packing(NamedTuple):
    """Where each chain lies in an array of `shape`."""

    shape: tuple[int, int]
    locations: dict[int, tuple[int, slice]]
    """The row and the columns of each chain, by its index."""

    @property
    def mask(self) -> Bool[np.ndarray, "rows columns"]:
        """True where there is a chain."""
        mask = np.zeros(self.shape, bool)
        for location in self.locations.values():
            mask[location] = True
        return mask

    def pack(self, chains: Sequence[np.ndarray], value: float = 0) -> np.ndarray:
        """Returns the array of this packing's chains, with `value` between them."""
        first = chains[next(iter(self.locations))]
        packed = np.full(self.shape + first.shape[1:], value, first.dtype)
        for index, location in self.locations.items():
            packed[location] = chains[index]
        return packed

    def unpack(self, packed: np.ndarray) -> dict[int, np.ndarray]:
        """Returns each chain's part of `packed`, by its index."""
        return {index: packed[location] for index, location in self.locations.items()}


def pack_chains(
    lengths: Sequence[int], max_rows: int, gap: int = 1, min_columns: int = SHORTEST_ROW
) -> Iterator[Packing]:
    """Yields packings of one shape, in powers of two, with `gap` columns between two chains."""
    column_count = max(min_columns, 1 << (max(lengths, default=1) - 1).bit_length())
    rows: list[dict[int, slice]] = []
    remaining = sorted(range(len(lengths)), key=lengths.__getitem__)
    while remaining:
        row, start = {}, 0
        # Always the longest chain that still fits.
        while count := bisect.bisect_right(
            remaining, column_count - start, key=lengths.__getitem__
        ):
            index = remaining.pop(count - 1)
            row[index] = slice(start, start + lengths[index])
            start += lengths[index] + gap
        rows.append(row)
    row_count = 1 << min((len(rows) - 1).bit_length(), max(max_rows, 1).bit_length() - 1)
    for first_row in range(0, len(rows), row_count):
        locations = {
            index: (row_index, columns)
            for row_index, row in enumerate(rows[first_row : first_row + row_count])
            for index, columns in row.items()
        }
        yield Packing((row_count, column_count), locations)
