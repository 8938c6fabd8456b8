"""Figures of evaluations, comparisons and sweeps. They use no global state of matplotlib."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Final

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from rdvp.core import files
from rdvp.core.estimates import PairMap
from rdvp.core.pair_geometry import DISTANCE_CAP
from rdvp.evaluation import tables
from rdvp.evaluation.pair_scoring import SIGMA_MULTIPLES
from rdvp.evaluation.tables import Means, Row

_AXIS_LABELS: Final = {
    "long_L/5_precision": "Top L/5 long-range precision",
    "long_L/2_precision": "Top L/2 long-range precision",
    "long_L_precision": "Top L long-range precision",
    "capped_error": "CB-CB error, capped (Å)",
    "ln_meff": "ln(Meff)",
    "predicted_tm": "Predicted TM-score",
    "tm": "First model's TM-score",
}


def create_panels(count: int, width: float = 4.0, height: float = 3.8) -> tuple[Figure, Any]:
    """Returns a figure with a row of `count` axes, each `width` by `height` inches."""
    figure = Figure((width * count, height), dpi=110, layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def save_figure(figure: Figure, path: Path) -> None:
    """Atomically writes `figure` in the format of the path's extension."""
    with files.write_atomically(path) as temporary_path:
        figure.savefig(temporary_path)


def plot_distance_maps(name: str, predicted: Mapping[str, PairMap], native: PairMap) -> Figure:
    """Draws each head's CB-CB distances above the diagonal, and the native ones below it."""
    figure, panels = create_panels(len(predicted), 4.4, 4.0)
    is_lower = np.tri(len(native), dtype=bool)
    extent = 0.5, len(native) + 0.5, len(native) + 0.5, 0.5
    for panel, (head, predicted_map) in zip(panels, predicted.items(), strict=True):
        combined = np.where(is_lower, native, predicted_map)
        image = panel.imshow(combined, "viridis", vmin=2, vmax=DISTANCE_CAP, extent=extent)
        panel.set_title(f"{name}: {head} above, native below", parse_math=False, fontsize=10)
    figure.colorbar(image, ax=panels, label="CB-CB distance (Å)", shrink=0.8)
    return figure


def _get_column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([row.get(name) for row in rows], float)


def plot_paired_scores(
    x_rows: Sequence[Row], y_rows: Sequence[Row], x_label: str, y_label: str
) -> Figure:
    """Draws one point for each protein, as in Li & Xu's Figures 1 and 2."""
    names = [n for n in ("long_L/5_precision", "tm") if n in x_rows[0] and n in y_rows[0]]
    figure, panels = create_panels(len(names))
    for panel, name in zip(panels, names, strict=True):
        panel.axline((0, 0), slope=1, color="0.7", linewidth=1)
        panel.scatter(_get_column(x_rows, name), _get_column(y_rows, name), 14, zorder=2)
        panel.set(title=_AXIS_LABELS[name], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        panel.set_xlabel(x_label, parse_math=False)
        panel.set_ylabel(y_label, parse_math=False)
    return figure


def plot_model_quality(rows_by_head: Mapping[str, Sequence[Row]]) -> Figure:
    """Draws the first model's TM-score against precision, alignment depth and its prediction."""
    names = "long_L/2_precision", "ln_meff", "predicted_tm"
    figure, panels = create_panels(len(names))
    for panel, name in zip(panels, names, strict=True):
        for head, rows in rows_by_head.items():
            panel.scatter(_get_column(rows, name), _get_column(rows, "tm"), 14, label=head)
        panel.set(xlabel=_AXIS_LABELS[name], ylabel=_AXIS_LABELS["tm"], ylim=(0, 1))
    panels[0].legend()
    return figure


def plot_sigma_coverage(rows_by_head: Mapping[str, Sequence[Row]]) -> Figure:
    """Draws each head's fraction of errors within multiples of sigma, beside a normal's."""
    figure, (panel,) = create_panels(1)
    multiples = np.linspace(0, max(SIGMA_MULTIPLES), 60)
    panel.plot(multiples, special.erf(multiples / np.sqrt(2)), color="0.7", label="normal")
    for head, rows in rows_by_head.items():
        means = tables.compute_means(rows)
        coverage = [means.get(f"within_{n}_sigma", {}).get("mean", np.nan) for n in SIGMA_MULTIPLES]
        panel.plot(SIGMA_MULTIPLES, coverage, "o", label=head)
    panel.set(xlabel="Multiples of sigma", ylabel="Fraction of CB-CB errors within")
    panel.legend()
    return figure


def _plot_means(panel: Any, positions: Sequence[Any], columns: Sequence[Row], style: str) -> None:
    means, errors = [column["mean"] for column in columns], [c["se"] or 0 for c in columns]
    panel.errorbar(positions, means, errors, fmt=style)


def plot_steps(means_by_step: Mapping[int, Means]) -> Figure:
    """Draws the main scores, with their standard errors, against the training step."""
    names = [
        name
        for name in ("long_L_precision", "capped_error", "tm")
        if all(name in means for means in means_by_step.values())
    ]
    figure, panels = create_panels(max(len(names), 1))
    for panel, name in zip(panels, names, strict=False):
        _plot_means(panel, list(means_by_step), [m[name] for m in means_by_step.values()], "o-")
        panel.set(xlabel="Step", ylabel=_AXIS_LABELS[name])
    return figure


def plot_sweep(trials: Sequence[Row], metric: str) -> Figure:
    """Draws each trial's `metric`, with its standard error, against each swept field."""
    names = list(trials[0]["values"])
    figure, panels = create_panels(len(names), 4.4, 4.2)
    for panel, name in zip(panels, names, strict=True):
        values = [trial["values"][name] for trial in trials]
        if not all(type(value) in (int, float) for value in values):
            values = list(map(str, values))
            panel.tick_params("x", labelrotation=60, labelsize=7)
        elif min(values) > 0 and max(values) > 8 * min(values):
            panel.set_xscale("log")
        _plot_means(panel, values, [trial["scores"][metric] for trial in trials], "o")
        panel.set_xlabel(name, fontsize=8, wrap=True)
    panels[0].set_ylabel(metric)
    return figure
