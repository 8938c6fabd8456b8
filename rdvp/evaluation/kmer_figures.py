"""Madera et al.'s figures."""

from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np
from jaxtyping import Float, Int
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rdvp.core.alphabets import STR2
from rdvp.evaluation.figures import create_panels

_COLOURS: Final = {
    **{"H": "#c0392b", "G": "#f1948a", "T": "#f7dc6f", "S": "#d5d8dc", "C": "#ffffff"},
    **{"A": "#1a5276", "Y": "#3498db", "Z": "#aed6f1", "P": "#196f3d", "Q": "#7dcea0"},
    **{"M": "#7d3c98", "E": "#222222", "B": "#e67e22"},
}


def plot_convergence(divergences: Mapping[str, Float[np.ndarray, "folds rounds k"]]) -> Figure:
    """Plots the k-mer divergences against the round of the fit, with a panel for each title."""
    figure, axes = create_panels(len(divergences))
    for panel, (title, curves) in zip(axes, divergences.items(), strict=True):
        for index in range(curves.shape[-1]):
            lines = panel.semilogy(curves[..., index].T, f"C{index}")
            lines[0].set_label(f"k = {index + 1}")
        panel.set(title=title, xlabel="Round", ylabel="Divergence from the true k-mers")
    axes[0].legend()
    return figure


def plot_samples(
    name: str,
    profile: Float[np.ndarray, "residues 13"],
    blocks: Mapping[str, Int[np.ndarray, "rows residues"]],
) -> Figure:
    """Plots a chain's profile above titled blocks of strings."""
    figure = Figure((10, 6.5), dpi=110, layout="constrained")
    heights = [12, *(len(rows) + 1 for rows in blocks.values())]
    profile_panel, *axes = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    colours = [_COLOURS[letter] for letter in STR2]
    profile_panel.stackplot(np.arange(len(profile)), profile.T, colors=colours, step="mid")
    profile_panel.set(ylim=(0, 1), ylabel="Profile")
    profile_panel.set_title(name, parse_math=False)
    for panel, (title, rows) in zip(axes, blocks.items(), strict=True):
        panel.imshow(
            rows, ListedColormap(colours), vmin=-0.5, vmax=12.5, aspect="auto", interpolation="none"
        )
        panel.set(yticks=[], ylabel=title)
    patches = [Patch(fc=colour, ec="0.5", label=letter) for letter, colour in _COLOURS.items()]
    figure.legend(handles=patches, loc="outside right center")
    return figure


def plot_score_scatter(
    sample_scores: Mapping[str, Sequence[np.ndarray]], true_scores: Sequence[np.ndarray]
) -> Figure:
    """Plots k-mer score against profile score for two sets of samples and the true string.

    Each has its profile scores first and its k-mer scores second, in nats.
    """
    figure, (panel,) = create_panels(1, 5.5, 4.5)
    for colour, (label, scores) in zip(("C3", "C0"), sample_scores.items(), strict=True):
        panel.plot(*scores, ".", color=colour, markersize=1, alpha=0.4, label=label)
    panel.plot(*true_scores, "ko", fillstyle="none", markersize=9, label="true string")
    panel.set(xlabel="Profile score, ln P(y | X)", ylabel="k-mer score")
    panel.legend(markerscale=1.5)
    return figure
