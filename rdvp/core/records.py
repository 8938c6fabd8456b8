"""The alignment and structure records that the stages exchange."""

import dataclasses
from typing import Final

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from rdvp.core import residues
from rdvp.core.padding import pad_array

BACKBONE_ATOMS: Final = ("N", "CA", "C", "O", "CB")
N, CA, C, O, CB = range(5)  # noqa: E741
BETA: Final = 5
"""Index of the point that defines a contact: CB, or CA in glycine."""


@dataclasses.dataclass(frozen=True)
class Alignment:
    """A query and its homologues, restricted to the query's columns. Row 0 is the query."""

    sequence: str
    rows: UInt8[np.ndarray, "rows residues"]
    """Indices into `residues.AMINO_ACIDS`, or `residues.GAP`."""

    @classmethod
    def from_sequence(cls, sequence: str) -> Alignment:
        """Returns the alignment whose only row is `sequence`."""
        return cls(sequence, residues.encode_sequence(sequence)[None])

    @property
    def depth(self) -> int:
        """The number of rows, including the query."""
        return len(self.rows)

    @property
    def has_homologues(self) -> bool:
        """Whether any row differs from the query. ColabFold repeats the query's row."""
        return bool((self.rows != self.rows[0]).any())

    @property
    def coverage(self) -> Int[np.ndarray, " residues"]:
        """The number of rows that have a residue in each column."""
        return np.count_nonzero(self.rows < residues.GAP, 0)

    def select_columns(self, window: slice) -> Alignment:
        """Returns the columns of `window`, without the homologues that are all gaps there."""
        rows = self.rows[:, window]
        if rows.shape == self.rows.shape:
            return self
        row_mask = np.r_[True, rows[1:].min(1) < residues.GAP]
        return Alignment(self.sequence[window], rows[row_mask])

    def sample(self, count: int, rng: np.random.Generator) -> Alignment:
        """Returns the query and a random subset of the homologues, `count` rows in total."""
        if count >= self.depth:
            return self
        homologue_indices = 1 + rng.choice(self.depth - 1, max(count, 1) - 1, replace=False)
        return Alignment(self.sequence, self.rows[np.r_[0, np.sort(homologue_indices)]])


@dataclasses.dataclass(frozen=True)
class Backbone:
    """The BACKBONE_ATOMS of one chain, in Å. A missing atom is NaN."""

    sequence: str
    coords: Float[np.ndarray, "residues 5 3"]

    @property
    def resolved_mask(self) -> Bool[np.ndarray, " residues"]:
        """True for the residues that have a CA atom."""
        return np.isfinite(self.coords[:, CA, 0])

    def pad_to_length(self, length: int) -> Backbone:
        """Appends unknown, unresolved residues until the chain has `length` residues."""
        coords = pad_array(self.coords, length, value=np.nan)
        return Backbone(self.sequence.ljust(length, "X"), coords)


@dataclasses.dataclass(frozen=True)
class Structure:
    """The heavy atoms of one chain, in Å, ordered by residue."""

    sequence: str
    residue: Int[np.ndarray, " atoms"]
    """The zero-based residue index of each atom."""
    names: tuple[str, ...]
    """The PDB name of each atom."""
    coords: Float[np.ndarray, "atoms 3"]

    @classmethod
    def from_backbone(cls, backbone: Backbone) -> Structure:
        """Returns the atoms of `backbone` that have coordinates, without CB in glycine."""
        atom_mask = np.isfinite(backbone.coords[..., 0])
        atom_mask[residues.is_one_of(backbone.sequence, "G"), CB] = False
        residue_indices, atom_indices = np.nonzero(atom_mask)
        names = tuple(BACKBONE_ATOMS[index] for index in atom_indices)
        return cls(backbone.sequence, residue_indices, names, backbone.coords[atom_mask])

    def get_coords_by_atom(self) -> dict[tuple[int, str], Float[np.ndarray, " 3"]]:
        """Returns the coordinates keyed by residue index and atom name, in atom order."""
        keys = zip(self.residue.tolist(), self.names, strict=True)
        return dict(zip(keys, self.coords, strict=True))

    @property
    def backbone(self) -> Backbone:
        """The BACKBONE_ATOMS of this structure."""
        coords = np.full((len(self.sequence), 5, 3), np.nan, np.float32)
        names = np.array(self.names)
        for atom_index, name in enumerate(BACKBONE_ATOMS):
            atom_mask = names == name
            coords[self.residue[atom_mask], atom_index] = self.coords[atom_mask]
        return Backbone(self.sequence, coords)


@dataclasses.dataclass(frozen=True)
class Model:
    """A folded structure with its energy and predicted accuracy."""

    structure: Structure
    energy: float
    cluster: int
    """Numbered from 1, in the order of each cluster's lowest energy."""
    confidence: Float[np.ndarray, " residues"]
    """The predicted lDDT of each CA, from 0 to 100. All 0 without a calibration."""
    predicted_tm: float | None
    """The predicted TM-score, or None without a calibration."""
    refined: bool = False

    def apply_transform(
        self, rotation: Float[np.ndarray, "3 3"], translation: Float[np.ndarray, "1 3"]
    ) -> Model:
        """Returns the model with the coordinates `coords @ rotation + translation`."""
        coords = self.structure.coords @ rotation + translation
        structure = dataclasses.replace(self.structure, coords=coords)
        return dataclasses.replace(self, structure=structure)


def fill_chain_breaks(
    chain: Backbone, numbers: Int[np.ndarray, " residues"], max_gap_length: int = 10
) -> tuple[Backbone, Int[np.ndarray, " residues"]]:
    """Inserts up to `max_gap_length` unknown, unresolved residues at each gap in `numbers`.

    Returns the new backbone, and the index in it of each residue of `chain`.
    """
    indices = np.r_[0, np.cumsum(np.clip(np.diff(numbers), 1, max_gap_length + 1))]
    letters = np.full(indices[-1] + 1, "X")
    letters[indices] = list(chain.sequence)
    coords = np.full((len(letters), 5, 3), np.nan, np.float32)
    coords[indices] = chain.coords
    return Backbone("".join(letters), coords), indices
