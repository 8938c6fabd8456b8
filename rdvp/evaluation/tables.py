"""Means with standard errors and confidence intervals, and Markdown tables of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

type Row = Mapping[str, Any]
type Means = dict[str, dict[str, Any]]
"""For each column: `mean`, `se` (the standard error, None for a single row) and `count`."""


def is_minimised(score_name: str) -> bool:
    """Whether lower values of the score are better."""
    return score_name.endswith("error")


def compute_means(rows: Sequence[Row], weight: str = "") -> Means:
    """Averages each numeric column over the rows that have a value, weighted by column `weight`."""
    columns: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        for name, value in row.items():
            if isinstance(value, int | float):
                columns.setdefault(name, []).append((value, row[weight] if weight else 1))
    return {name: _summarise_column(*np.array(pairs, float).T) for name, pairs in columns.items()}


def _summarise_column(values: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    count = len(values)
    mean = np.average(values, weights=weights)
    standard_error = None
    if count > 1:
        biased_error = np.linalg.norm(weights * (values - mean)) / weights.sum()
        standard_error = round(float(biased_error * np.sqrt(count / (count - 1))), 5)
    return {"mean": round(float(mean), 5), "se": standard_error, "count": count}


def compute_differences(minuends: Sequence[Row], subtrahends: Sequence[Row]) -> list[Row]:
    """Subtracts row by row, in the columns where both have a number."""
    return [
        {
            name: value - subtrahend[name]
            for name, value in minuend.items()
            if isinstance(value, int | float) and isinstance(subtrahend.get(name), int | float)
        }
        for minuend, subtrahend in zip(minuends, subtrahends, strict=True)
    ]


def compute_half_width(standard_error: float, degrees_of_freedom: int) -> float:
    """Returns half the width of Student's 95% confidence interval."""
    return float(special.stdtrit(degrees_of_freedom, 0.975)) * standard_error


def compute_interval(column: Mapping[str, Any]) -> tuple[float, float] | None:
    """Returns Student's 95% confidence interval of a column of `Means`; None for a single row."""
    if column["se"] is None:
        return None
    half_width = compute_half_width(column["se"], column["count"] - 1)
    return round(column["mean"] - half_width, 5), round(column["mean"] + half_width, 5)


def format_cell(means: Means, name: str, digits: int = 1, scale: float = 100) -> str:
    """Returns `mean ± standard error` of column `name` times `scale`; empty if it is absent."""
    if name not in means:
        return ""
    values = means[name]["mean"], means[name]["se"]
    return " ± ".join(f"{scale * value:.{digits}f}" for value in values if value is not None)


def format_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Returns a Markdown section with one table."""
    return f"## {_escape_cell(title)}\n\n{format_table_body(header, rows)}\n"


def format_table_body(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Returns a Markdown table."""
    lines = [header, len(header) * ["---"], *rows]
    return "".join(f"| {' | '.join(map(_escape_cell, line))} |\n" for line in lines)


def _escape_cell(value: object) -> str:
    return " ".join(str(value).split()).replace("|", "\\|").replace("<", "\\<")
