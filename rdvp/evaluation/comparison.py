"""Compares evaluations protein by protein, with confidence intervals of the differences."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.evaluation import figures, provenance, tables
from rdvp.evaluation.evaluation_directory import SUMMARY_FILE, TABLES_FILE, Evaluation
from rdvp.evaluation.tables import Row

_TABULATED_SCORES: Final = (
    "long_L/5_precision",
    "long_L_precision",
    "capped_error",
    "cb_absolute_error",
    "cb_f1",
    "tm",
    "best_tm",
    "lddt",
)
_IDENTITY_COLUMNS: Final = ("length", "trained_on")
_PROVENANCE_KEYS: Final = ("checkpoint", "step", "checkpoint_digest", "dataset", "settings")


def compare_evaluations(
    evaluations: Sequence[Evaluation], output_directory: Path, head: str | None = None
) -> str:
    """Compares each evaluation with the first, and returns the Markdown tables.

    `head` defaults to each evaluation's first one. Proteins that either checkpoint of a pair
    was trained on are left out. `output_directory` must be new, and is created atomically.
    """
    if len(evaluations) < 2:
        raise InputError(f"a comparison needs two evaluations or more, got {len(evaluations)}")
    baseline, *candidates = evaluations
    pairings = [pair_rows(baseline, candidate, head) for candidate in candidates]
    comparisons: list[dict[str, Any]] = []
    sections = []
    with files.create_directory_atomically(output_directory) as directory:
        for index, (baseline_rows, rows) in enumerate(pairings):
            candidate = candidates[index]
            comparison = {
                "evaluation": str(candidate.directory),
                "heads": [baseline_rows[0]["head"], rows[0]["head"]],
                "proteins": len(rows),
                "differences": _summarise_differences(baseline_rows, rows),
            }
            comparisons.append(comparison)
            sections.append(_format_comparison(baseline, candidate, comparison))
            labels = str(baseline.directory), str(candidate.directory)
            figure = figures.plot_paired_scores(baseline_rows, rows, *labels)
            figure.savefig(directory / (f"scatter_{index + 2}.png" if index else "scatter.png"))
        summary = {
            "evaluations": list(map(_describe_evaluation, evaluations)),
            "proteins": comparisons[0]["proteins"],
            "differences": comparisons[0]["differences"],
            "comparisons": comparisons,
            **provenance.describe_invocation(),
        }
        files.write_text(directory / SUMMARY_FILE, json.dumps(summary, indent=2) + "\n")
        files.write_text(directory / TABLES_FILE, "".join(sections))
    return "".join(sections)


def pair_rows(
    baseline: Evaluation, candidate: Evaluation, head: str | None
) -> tuple[list[Row], list[Row]]:
    """Returns the rows of the held-out proteins that have the same id and native in both."""
    for evaluation in baseline, candidate:
        if head and head not in evaluation.heads:
            raise InputError(f"{evaluation.directory}: has no scores of the {head} head")
    # Evaluations of older versions have no digests, and are matched by id and length.
    has_digests = all("native_digest" in e.rows[0] for e in (baseline, candidate))
    native_key = "native_digest" if has_digests else "length"
    first, second = (
        {(row["name"], row[native_key]): row for row in e.select_held_out_rows(head or e.heads[0])}
        for e in (baseline, candidate)
    )
    common_keys = [key for key in first if key in second]
    if not common_keys:
        raise InputError(
            f"{baseline.directory} and {candidate.directory} share no protein "
            "that neither was trained on"
        )
    return [first[key] for key in common_keys], [second[key] for key in common_keys]


def _describe_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    stored = {key: evaluation.summary.get(key) for key in _PROVENANCE_KEYS}
    return {"directory": str(evaluation.directory), **stored}


def _summarise_differences(baseline_rows: Sequence[Row], rows: Sequence[Row]) -> dict[str, Any]:
    differences = tables.compute_differences(rows, baseline_rows)
    # A protein counts towards a score's three means only if both evaluations have that score.
    first, second = (
        tables.compute_means(
            [{name: row[name] for name in d} for row, d in zip(side, differences, strict=True)]
        )
        for side in (baseline_rows, rows)
    )
    return {
        name: {
            **column,
            "interval": tables.compute_interval(column),
            "first": first[name]["mean"],
            "second": second[name]["mean"],
            "higher": sum(row.get(name, 0) > 0 for row in differences),
            "lower": sum(row.get(name, 0) < 0 for row in differences),
        }
        for name, column in tables.compute_means(differences).items()
        if name not in _IDENTITY_COLUMNS
    }


def _format_comparison(baseline: Evaluation, candidate: Evaluation, comparison: Row) -> str:
    lines = []
    for name in _TABULATED_SCORES:
        if difference := comparison["differences"].get(name):
            interval = difference["interval"]
            lines.append(
                [
                    name,
                    f"{difference['first']:.3f}",
                    f"{difference['second']:.3f}",
                    f"{difference['mean']:+.3f}",
                    f"{interval[0]:+.3f} to {interval[1]:+.3f}" if interval else "",
                    f"{difference['higher']}, {difference['lower']}",
                    _judge_difference(name, interval),
                ]
            )
    header = ["Score", "A", "B", "B - A", "95% interval", "B higher, lower", "Better"]
    heads = comparison["heads"]
    title = f"A: {baseline.directory} ({heads[0]}), B: {candidate.directory} ({heads[1]})"
    counts = [len(e.rows) // len(e.heads) for e in (baseline, candidate)]
    note = (
        f"Paired over {comparison['proteins']} proteins that are in both and were not trained on; "
        f"A has {counts[0]} and B has {counts[1]}.\n\n"
    )
    return tables.format_table(title, header, lines) + note


def _judge_difference(name: str, interval: Sequence[float] | None) -> str:
    if interval is None:
        return "too few proteins"
    if interval[0] <= 0 <= interval[1]:
        return "undecided"
    return "B" if (interval[0] > 0) != tables.is_minimised(name) else "A"
