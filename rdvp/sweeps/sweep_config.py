"""The configuration of a sweep: a training configuration, and the values to try."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Final

from rdvp.core import limits
from rdvp.core.errors import InputError
from rdvp.core.files import PathLike
from rdvp.data.protein import Entry
from rdvp.evaluation.protein_selection import select_entries
from rdvp.training import work_directory
from rdvp.training.config import TrainConfig

type Values = dict[str, Any]
"""One value for each axis of the search space."""

SEED_AXIS: Final = "seed"
"""Trials that differ only in this axis are repetitions of one setting."""
_RANGE_TYPES: Final = ("uniform", "log", "integer")


def is_range(options: Sequence[Any]) -> bool:
    """Whether `options` is a range such as ("log", low, high), and not a list of values."""
    return len(options) == 3 and options[0] in _RANGE_TYPES


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepConfig:
    """What a sweep varies, and how it ranks the trials."""

    train: TrainConfig = TrainConfig()
    space: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    """Pairs of a field of `train`, such as "network.width", and its values. Optuna also takes
    ("log", low, high), and likewise "uniform" and "integer". Fields joined by commas vary
    together, and each of their values is a tuple."""
    search: str = "grid"
    """`grid` or `optuna`."""
    trials: int = 8
    """The number of settings that Optuna draws. Raise it to continue a sweep."""
    seeds: int = 1
    """The number of trials of each setting, with consecutive seeds from `train.seed`."""
    early_stopping: float = 0.0
    """After this fraction of `steps`, a setting is stopped if its validation loss is above the
    median of the others at the same step. Zero disables that."""
    metric: str = "long_L_precision"
    """A pair score, on the validation split. Errors are minimised and all else is maximised."""
    min_length: int = limits.MIN_RESIDUES
    max_length: int = limits.WINDOW_LENGTH
    """Of the validation proteins."""

    def __post_init__(self) -> None:
        if self.search not in ("grid", "optuna"):
            raise InputError(f"search must be grid or optuna, got {self.search!r}")
        if min(self.trials, self.seeds) < 1:
            raise InputError(f"trials={self.trials} and seeds={self.seeds} must be positive")
        if not 0 <= self.early_stopping < 1:
            raise InputError(f"early_stopping must be in [0, 1), got {self.early_stopping}")
        if not self.space or not all(options for _, options in self.space):
            raise InputError("space must have one field or more, each with values")
        for name, options in self.space:
            if is_range(options) and (self.search == "grid" or name == SEED_AXIS):
                raise InputError(f"{name}: needs a list of values here, not a range")
            if self.seeds > 1 and SEED_AXIS in _split_fields(name):
                raise InputError(f"space varies the seed, so seeds must be 1, got {self.seeds}")
            self._override_fields({name: options[1] if is_range(options) else options[0]})

    @property
    def setting_axes(self) -> dict[str, Sequence[Any]]:
        """The search space without the seed."""
        return {name: options for name, options in self.space if name != SEED_AXIS}

    @property
    def seed_values(self) -> list[Values]:
        """What each repetition adds to the values of its setting."""
        seeds = dict(self.space).get(SEED_AXIS)
        if seeds is None and self.seeds == 1:
            return [{}]
        seeds = seeds or tuple(range(self.train.seed, self.train.seed + self.seeds))
        return [{SEED_AXIS: seed} for seed in seeds]

    @property
    def setting_count(self) -> int:
        """The number of distinct settings, each of which has a trial for each seed."""
        if self.search == "optuna":
            return self.trials
        return math.prod(map(len, self.setting_axes.values()))

    def list_grid_settings(self) -> list[Values]:
        """Returns every combination of `setting_axes`."""
        axes = self.setting_axes
        return [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]

    def select_validation_entries(
        self, dataset: PathLike, alignment_directory: PathLike | None
    ) -> list[Entry]:
        """Returns the proteins that the trials are scored on."""
        return select_entries(
            dataset, "validation", self.min_length, self.max_length, None, alignment_directory
        )

    def build_train_config(self, values: Mapping[str, Any]) -> TrainConfig:
        """Returns `train` with `values` substituted."""
        return work_directory.build_config(TrainConfig, self._override_fields(values))

    def _override_fields(self, values: Mapping[str, Any]) -> dict[str, Any]:
        config = dataclasses.asdict(self.train)
        for axis, value in values.items():
            fields = _split_fields(axis)
            field_values = value if len(fields) > 1 else [value]
            if not isinstance(field_values, tuple | list) or len(field_values) != len(fields):
                raise InputError(f"{axis}: each value must be a tuple of {len(fields)}")
            for field, field_value in zip(fields, field_values, strict=True):
                *parents, name = field.split(".")
                section: Any = config
                for parent in parents:
                    section = section.get(parent) if isinstance(section, dict) else None
                if not isinstance(section, dict) or name not in section:
                    raise InputError(f"the training config has no field {field!r}")
                section[name] = field_value
        return config


def _split_fields(axis: str) -> list[str]:
    return axis.replace(" ", "").split(",")
