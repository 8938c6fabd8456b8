"""The rows of a contact file of any format, and their conversion to restraints."""

import dataclasses
from collections.abc import Mapping
from typing import Final

import numpy as np
from jaxtyping import Float

from rdvp.core import residues
from rdvp.core.distances import ContactList, Distances, PairRestraints
from rdvp.core.errors import InputError
from rdvp.core.estimates import Binned, PairMap
from rdvp.core.pair_geometry import CONTACT_DISTANCE, DISTANCE_CAP, GEOMETRY_TYPES

SCORE_COLUMNS, RANGE_COLUMNS, HISTOGRAM_COLUMNS = 3, 5, 13
"""The column counts of `i j score`, `i j min max score`, and `i j score` with ten bins."""
_HISTOGRAM_EDGES: Final = np.linspace(2, DISTANCE_CAP, 10)


@dataclasses.dataclass(frozen=True)
class ContactTable:
    """Rows in one of the three CASP RR layouts, and what the file states about its sequence."""

    sequence: str | None
    rows: Float[np.ndarray, "pairs columns"]
    first_residue_number: int = 1
    has_couplings: bool = False
    """Whether the scores are coupling strengths, which are no probabilities in any range."""
    matrix_size: int | None = None
    letters: Mapping[int, str] = dataclasses.field(default_factory=dict)
    """The amino acids that the rows name, by residue number."""

    def build_score_matrix(self, length: int) -> PairMap:
        """Returns the file's own scores as L x L, with NaN for the pairs that it omits."""
        return self._build_matrix(self._scores, length, np.nan)

    def build_restraints(self, sequence: str) -> PairRestraints:
        """Returns `Distances` if the rows hold histograms, and otherwise a `ContactList`."""
        self._check_sequence(sequence)
        restraints: PairRestraints
        if self.rows.shape[1] == HISTOGRAM_COLUMNS:
            restraints = self._build_distances(sequence)
        else:
            restraints = self._build_contact_list(sequence)
        return dataclasses.replace(restraints, first_residue_number=self.first_residue_number)

    @property
    def _scores(self) -> Float[np.ndarray, " pairs"]:
        return self.rows[:, 4 if self.rows.shape[1] == RANGE_COLUMNS else 2]

    def _check_sequence(self, sequence: str) -> None:
        length, first = len(sequence), self.first_residue_number
        if self.matrix_size not in (None, length):
            raise InputError(f"has {self.matrix_size} rows, but the sequence has {length} residues")
        lowest, highest = int(self.rows[:, :2].min()), int(self.rows[:, :2].max())
        if lowest < first:
            raise InputError(f"names residue {lowest}, but the sequence starts at {first}")
        if highest >= first + length:
            raise InputError(f"names residue {highest}, but the sequence has {first + length - 1}")
        for number, letter in self.letters.items():
            pair = residues.standardise_sequence(letter), sequence[number - first]
            if pair[0] != pair[1] and "X" not in pair:
                raise InputError(
                    f"names residue {letter}{number}, but the sequence has {pair[1]}{number}"
                )

    def _build_distances(self, sequence: str) -> Distances:
        bins = self.rows[:, 3:]
        if bins.min() < 0 or np.abs(bins.sum(1) - 1).max() > 0.1:
            raise InputError("has a row whose ten probabilities do not sum to 1")
        histograms = self._build_matrix(bins / bins.sum(1, keepdims=True), len(sequence), 0)
        is_omitted = histograms.sum(-1) == 0
        histograms[is_omitted, -1] = 1
        estimate = Binned.from_histogram(GEOMETRY_TYPES["cb"], histograms, _HISTOGRAM_EDGES)
        return Distances.from_estimates(sequence, {"cb": estimate.mark_unpredicted(is_omitted)})

    def _build_contact_list(self, sequence: str) -> ContactList:
        length, probabilities = len(sequence), self._scores
        if self.has_couplings or probabilities.min() < 0 or probabilities.max() > 1:
            # The assumed probability decreases with the rank, to 0.5 after L/2 pairs.
            rank = np.argsort(np.argsort(-self._scores, kind="stable"))
            probabilities = 1 / (1 + (2 * rank / length) ** 2)
        min_distance = np.zeros((length, length), np.float32)
        max_distance = np.full((length, length), CONTACT_DISTANCE, np.float32)
        if self.rows.shape[1] == RANGE_COLUMNS:
            min_distance = self._build_matrix(self.rows[:, 2], length, 0)
            max_distance = self._build_matrix(self.rows[:, 3], length, CONTACT_DISTANCE)
        contact = self._build_matrix(probabilities, length, 0)
        return ContactList(sequence, contact, min_distance, max_distance)

    def _build_matrix(self, values: np.ndarray, length: int, fill_value: float) -> np.ndarray:
        """Returns `values` as a symmetric matrix. A repeated pair keeps its highest-scoring row."""
        order = np.argsort(self._scores, kind="stable")
        i, j = np.sort(self.rows[order, :2].astype(int) - self.first_residue_number).T
        matrix = np.full((length, length, *values.shape[1:]), fill_value, np.float32)
        matrix[i, j] = matrix[j, i] = values[order]
        return matrix
