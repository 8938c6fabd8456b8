"""Proposes a sweep's next setting with Optuna's tree-structured Parzen estimator."""

import json
from collections.abc import Sequence
from typing import Any, Final

import optuna
from optuna import distributions

from rdvp.evaluation import tables
from rdvp.sweeps.sweep_config import SweepConfig, Values, is_range

_RANDOM_SETTING_COUNT: Final = 4


def propose_setting(
    config: SweepConfig, setting_index: int, history: Sequence[tuple[Values, float | None]]
) -> Values:
    """`history` has each earlier setting and its score, which is None if it was stopped early.

    The study is rebuilt on each call, so that the trial directories are its only record.
    """
    axes = config.setting_axes
    space = {name: _to_distribution(options) for name, options in axes.items()}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(
        seed=config.train.seed + setting_index, n_startup_trials=_RANDOM_SETTING_COUNT
    )
    is_minimised = tables.is_minimised(config.metric)
    study = optuna.create_study(
        sampler=sampler, direction="minimize" if is_minimised else "maximize"
    )
    states = optuna.trial.TrialState
    for setting, score in history:
        # A categorical value is encoded as JSON, which is the same for a tuple and a list.
        encoded = {n: v if is_range(axes[n]) else json.dumps(v) for n, v in setting.items()}
        state = states.PRUNED if score is None else states.COMPLETE
        trial = optuna.create_trial(state=state, params=encoded, distributions=space, value=score)
        study.add_trial(trial)
    proposal = study.ask(space).params
    return {n: v if is_range(axes[n]) else json.loads(v) for n, v in proposal.items()}


def _to_distribution(options: Sequence[Any]) -> distributions.BaseDistribution:
    if not is_range(options):
        return distributions.CategoricalDistribution(list(map(json.dumps, options)))
    range_type, low, high = options
    if range_type == "integer":
        return distributions.IntDistribution(low, high)
    return distributions.FloatDistribution(low, high, log=range_type == "log")
