"""The input of a result's page, plots and confidence file."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from rdvp.core.distances import PairRestraints
from rdvp.core.records import Backbone, Model
from rdvp.core.secondary import Secondary


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportData:
    """Everything that is shown of one protein. An absent field hides its part of the page.

    Arrays are indexed from 0 along `sequence`. `domains`, `regions`, `templates` and `bounds`
    have the layout of summary.json, and use the protein's residue numbers.
    """

    name: str
    """The stem of downloaded files."""
    title: str
    sequence: str
    subtitle: str = ""
    first_residue_number: int = 1
    verdict: str | None = None
    remarks: Sequence[str] = ()
    restraints: PairRestraints | None = None
    secondary: Secondary | None = None
    coverage: Int[np.ndarray, " residues"] | None = None
    """The number of alignment rows with a residue in each column."""
    models: Sequence[Model] = ()
    """Best first, and superposed."""
    pdb_texts: Sequence[str] = ()
    """The PDB file of each of `models`."""
    aligned_error: Float[np.ndarray, "residues residues"] | None = None
    """The first model's expected error in Å at residue j, when superposed on residue i."""
    domains: Sequence[Mapping[str, Any]] = ()
    """Each has `residues` (a list of `[first, last]`) and optionally `predicted_tm`."""
    regions: Sequence[Mapping[str, Any]] = ()
    """Each has `kind` (`signal`, `membrane` or `disordered`), `first` and `last`."""
    templates: Sequence[Mapping[str, Any]] = ()
    """Each has `name`, `identity` and `coverage` (0 to 1), and optionally `residues`."""
    bounds: Sequence[Mapping[str, Any]] = ()
    """The user's restraints. Each has `residue1`, `residue2`, `atom`, `min_distance`,
    `max_distance`, and the first model's `distance`, `satisfied` and `measured_atom`."""
    native: Backbone | None = None
    """An experimental structure, aligned to `sequence`."""
    scores: Sequence[Sequence[str]] = ()
    """The title and the formatted value of each score against `native`."""

    @property
    def has_confidence(self) -> bool:
        """Whether there are models, with a calibrated confidence."""
        return bool(self.models) and self.models[0].predicted_tm is not None

    @property
    def has_homologues(self) -> bool:
        """Whether the alignment has more rows than the query."""
        return self.coverage is not None and bool(self.coverage.max() > 1)
