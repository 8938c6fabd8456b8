"""One protein of a data set."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from rdvp.core import residues
from rdvp.core.records import Alignment, Backbone


@dataclasses.dataclass(frozen=True)
class Protein:
    """A native structure, with an alignment, a precomputed profile, both or neither."""

    native: Backbone
    alignment: Alignment | None = None
    profile: Float[np.ndarray, "residues 20"] | None = None
    accessibility: Float[np.ndarray, " residues"] | None = None
    """Relative, from 0 to 1, or NaN."""
    source_indices: Int[np.ndarray, " residues"] | None = None
    """After `select_residues`: each residue's index in the stored protein, or -1."""

    @property
    def sequence(self) -> str:
        """The native's sequence."""
        return self.native.sequence

    def select_residues(self, indices: Int[np.ndarray, " residues"], sequence: str) -> Protein:
        """Returns the residues `indices` as `sequence`. An index of -1 adds an unlabelled one."""
        is_added, states = indices < 0, residues.encode_sequence(sequence)

        def select(array: np.ndarray, fill_value: float | np.ndarray) -> np.ndarray:
            selected = array[indices]
            selected[is_added] = fill_value
            return selected

        alignment = profile = accessibility = None
        if self.alignment is not None:
            rows = self.alignment.rows.take(indices, 1)
            rows[:, is_added] = residues.GAP
            rows[0] = states
            alignment = Alignment(sequence, rows)
        if self.profile is not None:
            one_hot = states[is_added, None] == np.arange(residues.GAP)
            profile = select(self.profile, one_hot)
        if self.accessibility is not None:
            accessibility = select(self.accessibility, np.nan)
        source_indices = indices if self.source_indices is None else select(self.source_indices, -1)
        native = Backbone(sequence, select(self.native.coords, np.nan))
        return Protein(native, alignment, profile, accessibility, source_indices)


class TemplateHit(NamedTuple):
    """The alignment of a protein to a homologue in the same data set."""

    template_name: str
    query_start: int
    """Zero-based, like `template_start`."""
    template_start: int
    cigar: str


@dataclasses.dataclass(frozen=True)
class Entry:
    """What is known of a protein without reading it."""

    name: str
    length: int
    split: str
    group: str
    has_alignment: bool
    load: Callable[[], Protein]
    near_cb513: bool = False
    """Related to the test set for secondary structure."""
    paths: tuple[Path, ...] = ()
    """The files that `load` reads."""
    template_hits: tuple[TemplateHit, ...] = ()
    """Best first."""
