"""Li & Xu's Tables 1 to 3, the calibration of sigma and of contacts, and accuracy by length."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Final

from rdvp.evaluation import tables
from rdvp.evaluation.pair_scoring import PROBABILITY_EDGES
from rdvp.evaluation.tables import Means, Row, format_cell, format_table
from rdvp.metrics.pairs import SEPARATION_RANGES

type Summary = dict[str, dict[str, Means]]
"""By class of proteins, and then by head."""

HEADLINE: Final = "all"
"""The class of all proteins that were not trained on."""
TRAINED_ON: Final = "trained_on"
HEAD_DIFFERENCE: Final = "real - discrete"
_TOP_COUNTS: Final = ("L/5", "L/2", "L")
_LENGTH_EDGES: Final = (0, 100, 200, 300, 400, 600, float("inf"))
_ATOM_PAIRS: Final = {"cb": "CB-CB", "ca": "CA-CA", "no": "N-O"}
_MEASURES: Final = ("absolute_error", "relative_error", "precision", "recall", "f1", "pha", "pdt")


def summarise_rows(rows: Sequence[Row], groups: Sequence[str]) -> Summary:
    """Averages the held-out proteins, those of each of `groups`, and the trained-on ones."""
    held_out = [row for row in rows if not row["trained_on"]]
    classes = {
        **{group: [row for row in held_out if row["group"] == group] for group in groups},
        HEADLINE: held_out,
        TRAINED_ON: [row for row in rows if row["trained_on"]],
    }
    names = dict.fromkeys((HEADLINE, *classes))
    return {name: _summarise_heads(classes[name]) for name in names if classes[name]}


def _summarise_heads(rows: Sequence[Row]) -> dict[str, Means]:
    by_head: dict[str, list[Row]] = {}
    for row in rows:
        by_head.setdefault(row["head"], []).append(row)
    if len(by_head) > 1:
        by_head[HEAD_DIFFERENCE] = tables.compute_differences(by_head["real"], by_head["discrete"])
    return {head: tables.compute_means(head_rows) for head, head_rows in by_head.items()}


def format_summary(summary: Summary) -> str:
    """Returns the Markdown tables of each class of proteins."""
    parts = ["Means over proteins, with standard errors. Those of differences are paired.\n\n"]
    for name, by_head in summary.items():
        protein_count = next(iter(by_head.values()))["length"]["count"]
        parts += [
            f"# {name}: {protein_count} proteins\n\n",
            _format_contact_table(by_head),
            _format_distance_table(by_head),
            _format_model_table(by_head),
            _format_sigma_table(by_head),
        ]
        for head, means in by_head.items():
            if head != HEAD_DIFFERENCE:
                parts.append(_format_reliability_table(head, means))
    return "".join(parts)


def _format_contact_table(by_head: Mapping[str, Means]) -> str:
    columns = list(itertools.product(("precision", "f1"), _TOP_COUNTS))
    header = ["Range", "Head", *(f"Top {top} {measure}" for measure, top in columns)]
    rows = (
        [span, head, *(format_cell(means, f"{span}_{top}_{measure}") for measure, top in columns)]
        for span in SEPARATION_RANGES
        for head, means in by_head.items()
    )
    return format_table("Table 1. Contacts (%)", header, rows)


def _format_distance_table(by_head: Mapping[str, Means]) -> str:
    rows = (
        [atoms, head, *(format_cell(means, f"{name}_{measure}", 3, 1) for measure in _MEASURES)]
        for name, atoms in _ATOM_PAIRS.items()
        for head, means in by_head.items()
    )
    return format_table("Table 2. Long-range distances", ["Atoms", "Head", *_MEASURES], rows)


def _format_model_table(by_head: Mapping[str, Means]) -> str:
    columns = {"tm": "First TM", "best_tm": "Best TM", "lddt": "First lDDT"}
    if any("template_tm" in means for means in by_head.values()):
        columns["template_tm"] = "Template's TM"
    rows = [
        [
            head,
            *(format_cell(means, name, 3, 1) for name in columns),
            round(means["correct_fold"]["mean"] * means["correct_fold"]["count"]),
        ]
        for head, means in by_head.items()
        if "tm" in means
    ]
    header = ["Head", *columns.values(), "Correct folds"]
    return format_table("Table 3. Models", header, rows) if rows else ""


def _format_sigma_table(by_head: Mapping[str, Means]) -> str:
    title = "Errors within sigma (%), of pairs 6 or more apart and predicted under 15 Å"
    header = ["Head", "One sigma (normal: 68.3)", "Two sigma (normal: 95.4)"]
    rows = (
        [head, format_cell(means, "within_1_sigma"), format_cell(means, "within_2_sigma")]
        for head, means in by_head.items()
    )
    return format_table(title, header, rows)


def _format_reliability_table(head: str, means: Means) -> str:
    rows = []
    for lower_edge in PROBABILITY_EDGES[:-1]:
        name = f"contacts_from_{lower_edge}"
        if pair_count := means[name]["mean"]:
            predicted = means[f"{name}_expected"]["mean"] / pair_count
            true = means[f"{name}_true"]["mean"] / pair_count
            rows.append([f"{100 * lower_edge:.0f}", f"{100 * predicted:.1f}", f"{100 * true:.1f}"])
    title = f"Contact probabilities (%), {head} head, pooled over pairs 6 or more apart"
    return format_table(title, ["From", "Mean predicted", "In contact"], rows)


def group_by_length(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Returns the rows in each bin of lengths that has any, by a label such as `40 to 99`."""
    groups = {}
    for lower, upper in itertools.pairwise(_LENGTH_EDGES):
        if bin_rows := [row for row in rows if lower <= row["length"] < upper]:
            lengths = [row["length"] for row in bin_rows]
            groups[f"{min(lengths)} to {max(lengths)}"] = bin_rows
    return groups


def format_length_table(rows: Sequence[Row]) -> str:
    """Returns the Markdown table of the first head's accuracy by length."""
    head, lines = rows[0]["head"], []
    for label, bin_rows in group_by_length([row for row in rows if row["head"] == head]).items():
        means = tables.compute_means(bin_rows)
        scores = [format_cell(means, name, 3, 1) for name in ("tm", "lddt", "predicted_tm")]
        lines.append([label, len(bin_rows), format_cell(means, "long_L_precision"), *scores])
    header = ["Residues", "Proteins", "Top L precision (%)", "TM", "lDDT", "Predicted TM"]
    return format_table(f"By length, {head} head", header, lines)
