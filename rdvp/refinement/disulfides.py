"""Selects the disulfide bonds that refinement forms."""

import itertools
from collections.abc import Sequence
from typing import Final

import numpy as np

from rdvp.core.evidence import DistanceBound
from rdvp.core.records import CB, Backbone
from rdvp.geometry.bounds import MAX_DISULFIDE_CB_DISTANCE

_MAX_REQUESTED_CB_DISTANCE: Final = 6.5
"""In Å. A requested bond whose CB atoms are further apart after folding is treated as false."""
_MIN_SEPARATION: Final = 3


def find_disulfides(
    backbone: Backbone, bounds: Sequence[DistanceBound] = ()
) -> list[tuple[int, int]]:
    """Returns disjoint pairs of cysteine indices whose CB atoms are close.

    Pairs that an SG bound requests take precedence. Otherwise the closest pair does.
    """
    requested = [{bound.first_index, bound.second_index} for bound in bounds if bound.atom == "SG"]
    cysteines = [index for index, letter in enumerate(backbone.sequence) if letter == "C"]
    candidates = []
    for i, j in itertools.combinations(cysteines, 2):
        distance = np.linalg.norm(backbone.coords[i, CB] - backbone.coords[j, CB])
        is_requested = {i, j} in requested
        max_distance = _MAX_REQUESTED_CB_DISTANCE if is_requested else MAX_DISULFIDE_CB_DISTANCE
        if distance < max_distance and j - i >= _MIN_SEPARATION:
            candidates.append((not is_requested, distance, i, j))
    disulfides, bonded = [], set[int]()
    for *_, i, j in sorted(candidates):
        if bonded.isdisjoint((i, j)):
            disulfides.append((i, j))
            bonded.update((i, j))
    return disulfides
