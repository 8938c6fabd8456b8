"""The average product correction (Dunn et al. 2008)."""

from typing import TypeVar

import numpy as np
from jaxtyping import Array

Square = TypeVar("Square", Array, np.ndarray)


def remove_average_product[Square: (Array, np.ndarray)](scores: Square) -> Square:
    """Subtracts the background that row and column means explain. Zero padding is inert."""
    sums = scores.sum(0)
    return scores - sums[:, None] * (sums / (sums.sum() + 1e-20))
