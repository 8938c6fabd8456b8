"""The settings of a prediction. Importing this does not load JAX."""

import dataclasses
import numbers
import os
import re
from collections.abc import Sequence
from typing import Final

from rdvp.core import limits
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.files import PathLike
from rdvp.network.config import HEADS
from rdvp.network.registry import DEFAULT_MODEL

MAX_DECOYS: Final = 1000
CHOICES: Final = {
    "head": HEADS,
    "until": ("distances", "backbone", "refined"),
    "refine": ("openmm", "pyrosetta"),
    "potential": ("spline", "harmonic", "gaussian"),
    "export": ("cif", "ts", "trrosetta", "rosetta", "decoys"),
}
SERVER_TEMPLATES: Final = "server"
"""The value of `template` that stands for the server's hits."""
_INTEGER_RANGES: Final = {"decoys": (1, MAX_DECOYS), "models": (1, MAX_DECOYS), "seed": (0, 2**63)}
_MODEL_EXPORTS: Final = frozenset({"cif", "ts", "decoys"})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `rdvp predict`, which docs/usage.md explains. A bad value is an InputError."""

    model: PathLike | Sequence[PathLike] = DEFAULT_MODEL
    esm: PathLike | None = None
    database: PathLike | Sequence[PathLike] = ()
    server: str | None = None
    template: PathLike | Sequence[PathLike] = ()
    restraints: PathLike | None = None
    region: str | tuple[int, int] | None = None
    """`"94-312"` or `(94, 312)`: residue numbers, from 1 and inclusive."""
    head: str = "real"
    until: str = "refined"
    refine: str = "openmm"
    potential: str = "spline"
    decoys: int = 20
    models: int = 5
    seed: int = 0
    export: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "export", sorted(set(_as_string_list(self.export))))
        for name, choices in CHOICES.items():
            for value in self.export if name == "export" else [getattr(self, name)]:
                if value not in choices:
                    raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        for name, (minimum, maximum) in _INTEGER_RANGES.items():
            value = getattr(self, name)
            if not (isinstance(value, numbers.Integral) and minimum <= int(value) <= maximum):
                raise InputError(f"{name} must be from {minimum} to {maximum}, not {value!r}")
            object.__setattr__(self, name, int(value))  # JSON takes no NumPy integer.
        if not self.checkpoints:
            raise InputError("model must name at least one checkpoint")
        if self.until == "distances" and (formats := _MODEL_EXPORTS.intersection(self.export)):
            raise InputError(f"there is no model to export as {min(formats)} with until=distances")
        if self.uses_server_templates and self.server is None:
            raise InputError("--template server needs --server, such as --server colabfold")
        if "" in (self.restraints, *self.template_specs, *self.databases):
            raise InputError("database, template and restraints must name a file, and one is empty")
        _parse_region(self.region)

    @property
    def checkpoints(self) -> list[str]:
        """`model` as a list."""
        return _as_string_list(self.model)

    @property
    def esm_directory(self) -> str | None:
        """`esm` as a string, with `~` expanded."""
        return None if self.esm is None else os.path.expanduser(self.esm)

    @property
    def databases(self) -> list[str]:
        """`database` as a list."""
        return _as_string_list(self.database)

    @property
    def template_specs(self) -> list[str]:
        """The local files, `FILE:CHAIN` and directories in `template`."""
        return [spec for spec in _as_string_list(self.template) if spec != SERVER_TEMPLATES]

    @property
    def uses_server_templates(self) -> bool:
        """Whether `template` includes the server's hits."""
        return SERVER_TEMPLATES in _as_string_list(self.template)

    @property
    def residue_range(self) -> tuple[int, int] | None:
        """`region` as its first and last residue number."""
        return _parse_region(self.region)

    @property
    def first_residue_number(self) -> int:
        """The number of the first modelled residue."""
        return residue_range[0] if (residue_range := self.residue_range) else 1


def _as_string_list(value: PathLike | Sequence[PathLike] | None) -> list[str]:
    values = [value] if isinstance(value, str | os.PathLike) else value or ()
    return [os.fspath(path) for path in values]


def _parse_region(region: str | tuple[int, int] | None) -> tuple[int, int] | None:
    if region is None:
        return None
    text = "-".join(map(str, region)) if isinstance(region, tuple | list) else str(region)
    match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–—:]|\.\.)\s*(\d{1,9})\s*", text)
    first, last = map(int, match.groups()) if match else (0, 0)
    if not 1 <= first <= last:
        raise InputError(f"region must be FIRST-LAST, counted from 1, as in 94-312, not {region!r}")
    with add_error_context(f"region {first}-{last}"):
        limits.check_length(last - first + 1)
    return first, last
