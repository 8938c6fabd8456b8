"""The median stopping rule, on the validation loss of whole settings."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Final

from rdvp.evaluation.training_history import read_validation_losses
from rdvp.sweeps.sweep_config import SweepConfig
from rdvp.sweeps.trial_directory import Trial

_MIN_REFERENCE_COUNT: Final = 2
"""The number of other settings that must have reached a step."""


def find_stopping_step(
    config: SweepConfig, setting: Sequence[Trial], other_settings: Sequence[Sequence[Trial]]
) -> int | None:
    """Returns the step at which `setting`, a list of repetitions, is too weak to continue.

    It is compared at its latest validation in stage one, with the settings of equally many
    steps: others are at another point of the learning-rate schedule.
    """
    step_count = _get_step_count(config, setting)
    losses = _average_losses(setting)
    step = max(losses, default=0)
    if not config.early_stopping * step_count <= step < step_count:
        return None
    curves = [
        _average_losses(other)
        for other in other_settings
        if other[0].has_values and _get_step_count(config, other) == step_count
    ]
    references = [curve[step] for curve in curves if step in curve]
    if len(references) < _MIN_REFERENCE_COUNT or losses[step] <= statistics.median(references):
        return None
    return step


def _get_step_count(config: SweepConfig, setting: Sequence[Trial]) -> int:
    return config.build_train_config(setting[0].read_values()).steps


def _average_losses(setting: Sequence[Trial]) -> Mapping[int, float]:
    """Returns the mean validation loss by step, over the repetitions that have reached it."""
    losses_by_step: dict[int, list[float]] = {}
    for trial in setting:
        for step, loss in read_validation_losses(trial.work_directory).items():
            losses_by_step.setdefault(step, []).append(loss)
    return {step: statistics.fmean(losses) for step, losses in losses_by_step.items()}
