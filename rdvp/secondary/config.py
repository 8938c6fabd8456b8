"""The architecture of a secondary-structure model, and its `config.json`."""

import dataclasses
import zlib
from pathlib import Path
from typing import Any, Final

from rdvp.core.alphabets import DSSP8, STATE3, STR2
from rdvp.core.errors import InputError
from rdvp.formats import checkpoint_json

SEQUENCE, ALIGNMENT, EITHER = "sequence", "alignment", "either"
"""The tracks: networks for single sequences, for alignments, or for both."""
EXTERNAL_MODEL_NAMES: Final = {
    STATE3: "foreign_state3",
    DSSP8: "foreign_dssp8",
    STR2: "foreign_str2",
}
"""The file stems of the k-mer models for other predictors' profiles, by their alphabet."""

_SECTION: Final = "profiles"
_FIELD_BY_STORED_KEY: Final = {
    "tracks": "tracks",
    "esm": "esm",
    "esm_width": "esm_width",
    "width": "width",
    "kernels": "kernels",
    "dropout": "dropout",
    "accessibility": "accessibility",
    "folds": "folds",
}
"""The schema of that section of `config.json`, version 1. Only the field names may change."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProfileConfig:
    """The profile networks' architecture.

    The defaults are the paper's: four layers over a window of 27 residues, with one network for
    single sequences and one for alignments.
    """

    tracks: tuple[str, ...] = (SEQUENCE, ALIGNMENT)
    """A network for each type of input, or one for `either`."""
    esm: str = ""
    """The ESM-2 model that is read, as named on huggingface.co; empty for none."""
    esm_width: int = 0
    """The width of that model's embedding."""
    width: int = 48
    """The number of hidden channels."""
    kernels: tuple[int, ...] = (9, 7, 7, 7)
    """Each layer's kernel size, in residues."""
    dropout: float = 0.0
    """The dropout rate of ESM-2's features; the hidden layers get a third of it."""
    accessibility: bool = True
    """Whether accessibility was learned too. Training clears it if the data has none."""
    folds: int = 3
    """The number of networks of each track. Each holds out one fold of the sequence groups."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "tracks", tuple(self.tracks))
        object.__setattr__(self, "kernels", tuple(self.kernels))
        if self.tracks not in ((SEQUENCE,), (SEQUENCE, ALIGNMENT), (EITHER,)):
            raise InputError(
                f"tracks must be (sequence,), (sequence, alignment) or (either,), got {self.tracks}"
            )
        for name, minimum in (("folds", 2), ("width", 1), ("esm_width", 0)):
            value = getattr(self, name)
            if not isinstance(value, int) or value < minimum:
                raise InputError(f"{name} must be an integer of at least {minimum}, got {value!r}")
        if len(self.kernels) < 2 or any(size not in range(1, 256, 2) for size in self.kernels):
            raise InputError(f"kernels must be two or more odd sizes under 256, got {self.kernels}")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout must be at least 0 and under 1, got {self.dropout}")

    def select_track(self, has_profile: bool) -> str:
        """Returns the track that reads a protein with or without an amino-acid profile."""
        return self.tracks[-1 if has_profile else 0]

    def assign_fold(self, group: str) -> int:
        """Returns the index of the network that holds out the sequence group `group`."""
        return zlib.crc32(f"fold of {group}".encode()) % self.folds

    @property
    def gap(self) -> int:
        """The number of padding residues between two chains that no layer can span."""
        return max(1, max(self.kernels) // 2)


def read_config(directory: Path) -> ProfileConfig:
    """Reads the `config.json` of a secondary-structure model."""

    def parse_config(content: dict[str, Any]) -> ProfileConfig:
        section = content[_SECTION]
        return ProfileConfig(**{field: section[key] for key, field in _FIELD_BY_STORED_KEY.items()})

    return checkpoint_json.read_json(directory, parse_config)


def write_config(directory: Path, config: ProfileConfig) -> None:
    """Writes the `config.json` of a secondary-structure model."""
    section = {key: getattr(config, field) for key, field in _FIELD_BY_STORED_KEY.items()}
    checkpoint_json.write_json(directory, {_SECTION: section})
