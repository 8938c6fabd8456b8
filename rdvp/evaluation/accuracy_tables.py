"""The tables of docs/accuracy.md, from finished evaluations."""

import re
from collections.abc import Mapping, Sequence
from typing import Final

from rdvp.core.errors import InputError
from rdvp.evaluation import distance_tables, tables
from rdvp.evaluation.calibration import read_validation_observations
from rdvp.evaluation.calibration_fit import fit_calibration
from rdvp.evaluation.comparison import pair_rows
from rdvp.evaluation.evaluation_directory import Evaluation
from rdvp.evaluation.pair_scoring import PROBABILITY_EDGES
from rdvp.evaluation.tables import Row

_CONFIDENCE_COLUMNS: Final = {
    "Proteins": "proteins",
    "TM-score: correlation": "tm_correlation",
    "TM-score: mean error": "tm_mean_error",
    "Residue lDDT: correlation": "lddt_correlation",
    "Residue lDDT: mean error": "lddt_mean_error",
    "Within one sigma": "within_1_sigma",
    "Within two sigma": "within_2_sigma",
}


def format_score_table(
    evaluations: Mapping[str, Evaluation], by: str = "", paired: bool = False
) -> str:
    """Returns a row for each labelled evaluation's held-out proteins, under its first head.

    `by` is `group` or `length` to split each row. `paired` adds the difference in TM-score from
    the first evaluation, over the proteins of both.
    """
    if by not in ("", "group", "length"):
        raise InputError(f"by must be group or length, got {by!r}")
    baseline, lines = next(iter(evaluations.values())), []
    for label, evaluation in evaluations.items():
        rows = evaluation.select_held_out_rows(evaluation.heads[0])
        for subset_label, subset_rows in _split_rows(rows, by).items():
            means = tables.compute_means(subset_rows)
            cells = [label, *[subset_label] * bool(by), len(subset_rows)]
            cells.append(tables.format_cell(means, "long_L_precision"))
            cells += [tables.format_cell(means, name, 3, 1) for name in ("tm", "lddt")]
            if paired:
                cells.append(_format_tm_gain(baseline, evaluation, subset_rows))
            lines.append(cells)
    header = ["Model and input", *["Residues" if by == "length" else "Class"] * bool(by)]
    header += ["Proteins", "Precision (%)", "TM-score", "lDDT"]
    header += ["TM-score minus the first's"] * paired
    return tables.format_table_body(header, lines)


def _split_rows(rows: Sequence[Row], by: str) -> Mapping[str, Sequence[Row]]:
    if by == "length":
        return distance_tables.group_by_length(rows)
    if by == "group":
        groups = sorted({row["group"] for row in rows})
        return {group: [row for row in rows if row["group"] == group] for group in groups}
    return {"": rows}


def _format_tm_gain(baseline: Evaluation, evaluation: Evaluation, subset: Sequence[Row]) -> str:
    if evaluation is baseline:
        return ""
    baseline_rows, rows = pair_rows(baseline, evaluation, None)
    differences = tables.compute_differences(rows, baseline_rows)
    selected = [d for d, row in zip(differences, rows, strict=True) if row in subset]
    return tables.format_cell(tables.compute_means(selected), "tm", 3, 1)


def format_confidence_tables(evaluations: Mapping[str, Sequence[Evaluation]]) -> str:
    """Returns the cross-validated accuracy of a calibration to each labelled set of evaluations."""
    accuracy_lines, contact_lines = [], []
    for label, members in evaluations.items():
        observations = [o for member in members for o in read_validation_observations(member)]
        report = fit_calibration(observations).report
        accuracy_lines.append([label, *(report[key] for key in _CONFIDENCE_COLUMNS.values())])
        reliability = report["contacts_predicted_and_true"]
        bins = [reliability.get(str(edge), []) for edge in PROBABILITY_EDGES[:-1]]
        contact_lines.append([label, *(", ".join(f"{100 * p:.0f}" for p in pair) for pair in bins)])
    bin_labels = [f"From {edge:.0%}" for edge in PROBABILITY_EDGES[:-1]]
    accuracy_table = tables.format_table_body(["Model", *_CONFIDENCE_COLUMNS], accuracy_lines)
    contact_header = ["Contacts: predicted, true (%)", *bin_labels]
    return f"{accuracy_table}\n{tables.format_table_body(contact_header, contact_lines)}"


def replace_table(page: str, name: str, table: str) -> str:
    """Puts `table` between the lines `<!-- table: NAME -->` and `<!-- end -->` of `page`."""
    pattern = rf"<!-- table: {re.escape(name)} -->\n((?:(?!<!--).)*)<!-- end -->"
    if not (match := re.search(pattern, page, re.DOTALL)):
        raise InputError(f"has no lines '<!-- table: {name} -->' and '<!-- end -->'")
    return f"{page[: match.start(1)]}\n{table}\n{page[match.end(1) :]}"
