"""`index.html`: a sortable table of a batch's proteins, with a link to each report."""

import html
import urllib.parse
from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple

from rdvp.report.html_document import DOCUMENT_START, read_resource, render_document

INDEX_FILE: Final = "index.html"

Row = Mapping[str, Any]


class _Column(NamedTuple):
    key: str
    title: str
    explanation: str
    number_format: str = ""
    """Empty for a text column."""
    is_higher_better: bool = False


_COLUMNS: Final = (
    _Column("name", "Protein", "The record's name, which links to its report."),
    _Column("length", "Length", "The number of modelled residues.", ",.0f"),
    _Column(
        "predicted_tm",
        "Predicted TM",
        "The first model's expected TM-score against the true structure, from 0 to 1. Above 0.5 "
        "the fold is probably right. It measures the prediction, not the protein: do not rank "
        "mutants by it, as a mutant that cannot fold may score above the wild type.",
        ".2f",
        is_higher_better=True,
    ),
    _Column(
        "mean_confidence",
        "Confidence",
        "The first model's mean predicted lDDT, from 0 to 100: how well each residue's "
        "surroundings are expected to match the true structure. It does not rank mutants either.",
        ".0f",
        is_higher_better=True,
    ),
    _Column(
        "reference_tm",
        "TM to reference",
        "The first model's TM-score against the structure given with --reference, from 0 to 1. "
        "Filter designs by it, together with the confidence.",
        ".2f",
        is_higher_better=True,
    ),
    _Column(
        "reference_rmsd",
        "RMSD to reference",
        "The root-mean-square deviation of the CA atoms from the reference, in Å. Lower is closer.",
        ".2f",
    ),
    _Column("mutations", "Mutations", "The differences from the batch's first sequence."),
    _Column(
        "esm_llr",
        "ESM-2 LLR",
        "The log-likelihood ratio of this variant to the batch's first sequence, under the protein "
        "language model ESM-2. Below 0 the variant is less like natural proteins, and more likely "
        "harmful. Rank variants by this column. It is not a stability in kcal/mol.",
        "+z.2f",
        is_higher_better=True,
    ),
    _Column("domains", "Domains", "The residues of each domain; semicolons separate domains."),
    _Column(
        "alignment_depth",
        "Sequences",
        "The number of sequences in the alignment, the query included.",
        ",.0f",
        is_higher_better=True,
    ),
    _Column("verdict", "Verdict", "Whether to rely on the first model's fold."),
    _Column("status", "Status", "Whether the protein is finished, or why it is not."),
)


def render_index(rows: Sequence[Row]) -> str:
    """Returns the HTML of the table. A column for which no row has a value is omitted.

    Args:
        rows: For each protein, the columns of `proteins.tsv`, and `report`: its page's path
            relative to the index, or None.
    """
    columns = [
        column
        for column in _COLUMNS
        if column.key == "name" or not all(_is_missing(row.get(column.key)) for row in rows)
    ]
    body = read_resource("assets/index.html").format(
        header="".join(map(_render_header_cell, columns)),
        rows="\n".join(_render_row(row, columns) for row in rows),
        explanations="\n".join(
            f"<dt>{column.title}</dt><dd>{column.explanation}</dd>" for column in columns
        ),
    )
    return render_document("rdvp results", body, "index.css", ["index.js"])


def is_index(text: str) -> bool:
    """Returns whether `text` is the result of `render_index`, and so may be replaced."""
    return text.startswith(DOCUMENT_START) and '<table id="proteins">' in text


def _is_missing(value: object) -> bool:
    return value is None or value == ""


def _render_header_cell(column: _Column) -> str:
    data_type = "number" if column.number_format else "text"
    first_order = "descending" if column.is_higher_better else "ascending"
    return (
        f'<th scope="col" class="{data_type}" data-first-order="{first_order}">'
        f'<button title="{html.escape(column.explanation)}">{column.title}</button></th>'
    )


def _render_row(row: Row, columns: Sequence[_Column]) -> str:
    return f"<tr>{''.join(_render_cell(row, column) for column in columns)}</tr>"


def _render_cell(row: Row, column: _Column) -> str:
    if column.key == "name":
        label = html.escape(row.get("record") or row.get("name") or "")
        if row.get("report"):
            label = f'<a href="./{urllib.parse.quote(str(row["report"]))}">{label}</a>'
        return f'<th scope="row">{label}</th>'
    value = row.get(column.key)
    if _is_missing(value):
        return "<td></td>"
    if column.number_format:
        number = float(row[column.key])
        return f'<td class="number" data-value="{number}">{number:{column.number_format}}</td>'
    return f'<td class="{column.key}">{html.escape(str(value))}</td>'
