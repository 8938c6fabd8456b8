"""Per-residue predictions: secondary structure and solvent exposure."""

import dataclasses
from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Float

from rdvp.core import alphabets
from rdvp.core.errors import InputError

EXPOSURE_LIMITS: Final = (0.1, 0.4)
"""The relative accessibilities that separate buried, medium and exposed residues."""


@dataclasses.dataclass(frozen=True)
class Profile:
    """A predictor's probabilities for each residue, before any CRF."""

    sequence: str
    alphabet: str
    probabilities: Float[np.ndarray, "residues letters"]

    def __post_init__(self) -> None:
        if self.alphabet not in (alphabets.STATE3, alphabets.DSSP8, alphabets.STR2):
            raise InputError(
                f"a profile's alphabet must be STATE3, DSSP8 or STR2, got {self.alphabet!r}"
            )
        shape = len(self.sequence), len(self.alphabet)
        has_shape = np.shape(self.probabilities) == shape
        if not (self.sequence and has_shape and (np.asarray(self.probabilities) >= 0).all()):
            raise InputError(
                "a profile needs a probability for each residue and letter: "
                f"non-negative values of shape {shape}"
            )


class ResidueProfiles(NamedTuple):
    """A profile network's outputs."""

    str2: Float[np.ndarray, "... 13"]
    """The probabilities of the letters of `alphabets.STR2`."""
    exposure: Float[np.ndarray, "... 3"]
    """The probabilities of buried, medium and exposed."""
    accessibility: Float[np.ndarray, " ..."]
    """The expected relative accessibility, from 0 to 1."""

    @property
    def features(self) -> Float[np.ndarray, "... 16"]:
        """The distance network's input: the STR2 and exposure probabilities."""
        return np.concatenate([self.str2, self.exposure], -1)


@dataclasses.dataclass(frozen=True)
class Secondary:
    """A chain's predicted secondary structure."""

    sequence: str
    str2: str
    """The decoded string."""
    probabilities: Float[np.ndarray, "residues 13"]
    """Of each letter of `alphabets.STR2`."""
    accessibility: Float[np.ndarray, " residues"]
    """Relative, from 0 to 1. NaN if the input was another predictor's profile."""
    profile: Profile | None
    """The k-mer model's input. None for an ensemble."""

    @property
    def dssp8(self) -> str:
        """The decoded string in DSSP's states."""
        return alphabets.to_dssp8(self.str2)

    @property
    def state3(self) -> str:
        """The decoded string as coil (C), helix (H) and strand (E)."""
        return alphabets.to_state3(self.str2)

    @property
    def state3_probabilities(self) -> Float[np.ndarray, "residues 3"]:
        """The probabilities of coil, helix and strand."""
        return self.probabilities @ alphabets.build_membership_matrix(alphabets.STATE3).T
