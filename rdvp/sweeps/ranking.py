"""Ranks a sweep's settings, and marks those that the data cannot separate from the best."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any, Final

from rdvp.evaluation import tables
from rdvp.evaluation.tables import Row
from rdvp.sweeps.sweep_config import SweepConfig

MIN_VALIDATION_GROUPS: Final = 5
"""With fewer groups of homologues in the validation split, no setting is ranked or stopped."""


@dataclasses.dataclass(frozen=True)
class RankedSetting:
    """The finished repetitions of one setting."""

    outcomes: Sequence[Row]
    """Best first."""
    means: tables.Means
    """Of the column `score`, over proteins, after averaging each protein over the seeds."""
    seed_deviation: float | None
    """The standard deviation of the repetitions' scores. None for a single one."""
    rank: int | None
    """From 1. None if the validation split is too small."""
    interval: tuple[float, float] | None
    """The 95% confidence interval of its score minus the best setting's."""
    is_tied: bool
    """Whether it is not the best, and that interval contains zero or is unknown."""


def rank_settings(
    settings: Sequence[Sequence[Row]], metric: str, is_rankable: bool
) -> list[RankedSetting]:
    """Sorts `settings`, each a list of finished trials' outcomes, by their mean `metric`."""
    sign = 1 if tables.is_minimised(metric) else -1
    ordered = sorted(settings, key=lambda s: sign * statistics.fmean(_get_scores(s, metric)))
    seed_variance = _pool_seed_variance([_get_scores(outcomes, metric) for outcomes in ordered])
    ranking = []
    for index, outcomes in enumerate(ordered):
        scores = _get_scores(outcomes, metric)
        interval = None
        if index and is_rankable:
            interval = _compute_difference_interval(outcomes, ordered[0], *seed_variance)
        ranking.append(
            RankedSetting(
                outcomes=sorted(outcomes, key=lambda o: sign * o["scores"][metric]["mean"]),
                means=tables.compute_means(_average_seeds(outcomes)),
                seed_deviation=statistics.stdev(scores) if len(scores) > 1 else None,
                rank=index + 1 if is_rankable else None,
                interval=interval,
                is_tied=index > 0 and (interval is None or interval[0] <= 0 <= interval[1]),
            )
        )
    return ranking


def _get_scores(outcomes: Sequence[Row], metric: str) -> list[float]:
    return [outcome["scores"][metric]["mean"] for outcome in outcomes]


def _average_seeds(outcomes: Sequence[Row]) -> list[Row]:
    """Returns a row for each protein. Its `score` is None where a repetition has none."""
    by_protein = zip(*(outcome["protein_scores"] for outcome in outcomes), strict=True)
    return [{"score": None if None in s else statistics.fmean(s)} for s in by_protein]


def _pool_seed_variance(scores_by_setting: Sequence[Sequence[float]]) -> tuple[float, int]:
    """Returns the variance between seeds over all settings, and its degrees of freedom."""
    degrees = sum(len(scores) - 1 for scores in scores_by_setting)
    squares = sum(len(scores) * statistics.pvariance(scores) for scores in scores_by_setting)
    return squares / max(degrees, 1), degrees


def _compute_difference_interval(
    outcomes: Sequence[Row], best: Sequence[Row], seed_variance: float, seed_degrees: int
) -> tuple[float, float] | None:
    """Adds in quadrature the half-widths from the choice of proteins (paired) and of seeds."""
    differences = tables.compute_differences(_average_seeds(outcomes), _average_seeds(best))
    column = tables.compute_means(differences).get("score")
    if column is None or column["se"] is None:
        return None
    half_width = tables.compute_half_width(column["se"], column["count"] - 1)
    if seed_degrees:
        seed_error = math.sqrt(seed_variance * (1 / len(outcomes) + 1 / len(best)))
        half_width = math.hypot(half_width, tables.compute_half_width(seed_error, seed_degrees))
    return column["mean"] - half_width, column["mean"] + half_width


def list_ranked_trials(ranking: Sequence[RankedSetting]) -> list[dict[str, Any]]:
    """Returns each trial's outcome with the statistics of its setting, best first."""
    return [
        {
            **outcome,
            "rank": setting.rank,
            "tied_with_best": setting.is_tied,
            "interval": setting.interval,
            "setting_score": setting.means.get("score"),
            "seed_deviation": setting.seed_deviation,
        }
        for setting in ranking
        for outcome in setting.outcomes
    ]


def format_ranking(
    config: SweepConfig, ranking: Sequence[RankedSetting], unranked_outcomes: Sequence[Row]
) -> str:
    """Returns a Markdown table of the settings, and then of the stopped and failed trials."""
    lines = [_format_setting(config, setting) for setting in ranking]
    for outcome in unranked_outcomes:
        status, reason = "failed", outcome.get("error")
        if step := outcome.get("stopped_at_step"):
            status, reason = "stopped", f"above the median loss at step {step}"
        values = _format_values(config, outcome)
        lines.append([status, outcome["name"], *values, reason, "", "", ""])
    columns = [config.metric, "SD over seeds", "Minus the best (95%)", "Training (s)"]
    header = ["Rank", "Trials", *config.setting_axes, *columns]
    table = tables.format_table("Settings, on the validation split", header, lines)
    if ranking and ranking[0].rank is None:
        return table + (
            f"Not ranked: the validation split has fewer than {MIN_VALIDATION_GROUPS} groups of "
            "homologues, too few to tell settings apart. `checkpoint` is the first row's.\n"
        )
    return table + "± is the standard error over proteins. A tie may be as good as the best.\n"


def _format_setting(config: SweepConfig, setting: RankedSetting) -> list[object]:
    rank = "none" if setting.rank is None else f"{setting.rank}{' (tie)' * setting.is_tied}"
    digits = 2 if setting.rank is None else 3
    interval = setting.interval
    return [
        rank,
        ", ".join(outcome["name"] for outcome in setting.outcomes),
        *_format_values(config, setting.outcomes[0]),
        tables.format_cell(setting.means, "score", digits, 1),
        "" if setting.seed_deviation is None else f"{setting.seed_deviation:.{digits}f}",
        f"{interval[0]:+.3f} to {interval[1]:+.3f}" if interval else "",
        round(statistics.fmean(outcome["seconds"] for outcome in setting.outcomes)),
    ]


def _format_values(config: SweepConfig, outcome: Row) -> list[str]:
    values = (outcome["values"][name] for name in config.setting_axes)
    return [f"{value:.4g}" if isinstance(value, float) else str(value) for value in values]
