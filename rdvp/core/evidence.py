"""The inputs of a prediction: an alignment, structure templates and distance bounds."""

import dataclasses
import re
from typing import Any

import numpy as np
from jaxtyping import Float

from rdvp.core.records import Alignment


@dataclasses.dataclass(frozen=True)
class Template:
    """A structure aligned to the query, with one position for each query residue."""

    name: str
    sequence: str
    """The template's residue at each query position, or `-` where it has none."""
    coords: Float[np.ndarray, "residues 5 3"]
    """BACKBONE_ATOMS in Å. NaN where the template has no atom."""
    identity: float = 0.0
    """The fraction of the covered residues that are identical to the query's."""

    @property
    def coverage(self) -> float:
        """The fraction of the query's residues at which the template has a residue."""
        return 1 - self.sequence.count("-") / len(self.sequence)

    def summarise(self, first_residue_number: int = 1) -> dict[str, Any]:
        """Returns the entry of `summary.json`. `residues` lists each covered `[first, last]`."""
        segments = [
            [match.start() + first_residue_number, match.end() - 1 + first_residue_number]
            for match in re.finditer("[^-]+", self.sequence)
        ]
        return {
            "name": self.name,
            "identity": round(self.identity, 3),
            "coverage": round(self.coverage, 3),
            "residues": segments,
        }


@dataclasses.dataclass(frozen=True)
class DistanceBound:
    """A user's bound on the distance between the same atom of two residues, in Å."""

    first_index: int
    """Zero-based, along the modelled sequence."""
    second_index: int
    max_distance: float
    min_distance: float = 0.0
    atom: str = "CA"
    """`SG` denotes a disulfide."""


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Everything that is known of one protein before the prediction."""

    alignment: Alignment
    templates: tuple[Template, ...] = ()
    """Best first."""
    bounds: tuple[DistanceBound, ...] = ()
