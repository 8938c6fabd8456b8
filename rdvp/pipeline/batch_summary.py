"""`proteins.tsv` and `index.html`: one row for each protein of an output directory."""

import csv
import functools
import io
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Final

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.formats import structures
from rdvp.formats.naming import BATCH_SUMMARY_FILENAME
from rdvp.formats.queries import Query, QueryError
from rdvp.pipeline import result_directory, scoring, variants
from rdvp.pipeline.provenance import describe_change
from rdvp.pipeline.runner import Job, Pipeline
from rdvp.report import batch_index, page, quality_summary

_FIRST_COLUMNS: Final = "name record length alignment_depth predicted_tm mean_confidence status"
"""Every release's table starts with these."""
_COLUMNS: Final = (*_FIRST_COLUMNS.split(), "verdict", "domains", "input_file")
_OPTIONAL_COLUMNS: Final = ("reference_tm", "reference_rmsd", "mutations", "esm_llr")

type _Row = dict[str, Any]

_log = logging.getLogger(__name__)


class BatchSummary:
    """Lists every result in an output directory, whichever job made it, and a batch's others.

    Args:
        directory: The output directory.
        pipeline: Of the batch.
        queries: The whole batch, with the parts that other jobs handle.
        reference: A structure file to compare each first model with.
    """

    def __init__(
        self,
        directory: Path,
        pipeline: Pipeline,
        queries: Sequence[Query | InputError],
        reference: files.PathLike | None = None,
    ) -> None:
        self._directory = directory
        self._pipeline = pipeline
        self._queries = queries
        self._jobs: dict[str, Job] = {}
        self._failures: dict[str, str] = {}
        self._reference = None if reference is None else files.expand_path(reference)
        self._reference_scores: dict[str, _Row] = {}
        self.input_paths = [self._reference] if self._reference else []
        if self._reference:
            if pipeline.settings.until == "distances":
                raise InputError("there is no model to compare with reference at until=distances")
            structures.read_backbone(self._reference)  # To fail before any work is done.

    def expect_result(self, job: Job) -> None:
        """Makes a result of that name count as finished only if it has the job's provenance."""
        self._jobs[job.query.name] = job

    def record_failure(self, name: str, cause: str) -> None:
        """Sets the status of the protein `name`."""
        self._failures[name] = cause

    def exists(self) -> bool:
        """Returns whether the directory has a table already."""
        return (self._directory / BATCH_SUMMARY_FILENAME).exists()

    def write(self, with_comparisons: bool = True) -> None:
        """Writes both files. A single protein gets them only with a reference, or as an update.

        `with_comparisons` adds the columns that take time: the reference's and the variants'.
        """
        is_required = len(self._queries) > 1 or self._reference or self.exists()
        if not (is_required and self._directory.is_dir()):
            return
        listing = None
        # If another job saved a result meanwhile, its newer table may just have been replaced.
        while listing != (listing := self._list_directories()):
            rows = self._build_rows([path for path, _ in listing], with_comparisons)
            self._write_file(BATCH_SUMMARY_FILENAME, _format_table(rows), _is_table)
            index_page = batch_index.render_index(rows)
            self._write_file(batch_index.INDEX_FILE, index_page, batch_index.is_index)

    def _list_directories(self) -> list[tuple[Path, int]]:
        paths = sorted(self._directory.glob("[!.]*/"))
        return [(path, _get_modification_time(path)) for path in paths]

    def _write_file(self, name: str, content: str, is_replaceable: Callable[[str], bool]) -> None:
        path = self._directory / name
        old_content = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
        if path.exists() and not is_replaceable(old_content):
            _log.warning("%s: was not written by rdvp, so it is not updated", path)
        else:
            files.write_text(path, content)

    def _build_rows(self, directories: Sequence[Path], with_comparisons: bool) -> list[_Row]:
        summaries = {
            path.name: summary
            for path in directories
            if (summary := result_directory.read_summary(path))
        }
        unfinished_rows = []
        for query in self._queries:
            if row := self._describe_if_unfinished(query, summaries):
                unfinished_rows.append(row)
                summaries.pop(row.get("name", ""), None)
        rows = []
        for name, summary in summaries.items():
            rows.append(row := _describe_result(self._directory / name, summary))
            if with_comparisons and row["status"] != "unfinished":
                row |= self._compare_with_reference(self._directory / name, summary)
        variant_columns = self._variant_columns if with_comparisons else {}
        return [
            row | variant_columns.get(row.get("name", ""), {}) for row in rows + unfinished_rows
        ]

    def _describe_if_unfinished(
        self, query: Query | InputError, summaries: dict[str, dict[str, Any]]
    ) -> _Row | None:
        """Returns None if the directory holds the result that `query` should have."""
        if isinstance(query, QueryError):
            return {"name": query.name, "record": query.record, "status": f"error: {query}"}
        if isinstance(query, InputError):
            return {"status": f"error: {query}"}
        job, summary = self._jobs.get(query.name), summaries.get(query.name)
        if summary and job and not describe_change(summary, job.provenance):
            return None
        status = "outdated" if summary else "unfinished"
        if query.name in self._failures:
            status = f"error: {self._failures[query.name]}"
        return {
            "name": query.name,
            "record": query.record,
            "length": len((job.query if job else query).alignment.sequence),
            "input_file": query.source and query.source.name,
            "status": status,
        }

    def _compare_with_reference(self, directory: Path, summary: dict[str, Any]) -> _Row:
        if not (self._reference and summary["models"]):
            return {}
        model_path = directory / summary["models"][0]["file"]
        if (digest := files.compute_file_digest(model_path)) not in self._reference_scores:
            is_whole_chain = not summary.get("region")
            try:
                model = structures.read_backbone(model_path)
                scores = scoring.score_backbone(model, self._reference, whole_chain=is_whole_chain)
                tm, rmsd = round(scores["tm"], 3), round(scores["rmsd"], 2)
            except InputError as error:
                _log.warning("%s: is not compared with the reference: %s", directory.name, error)
                tm = rmsd = None
            self._reference_scores[digest] = {"reference_tm": tm, "reference_rmsd": rmsd}
        return self._reference_scores[digest]

    @functools.cached_property
    def _variant_columns(self) -> dict[str, _Row]:
        if not self._jobs or getattr(self._queries[0], "name", None) not in self._jobs:
            return {}
        sequences = {name: job.query.alignment.sequence for name, job in self._jobs.items()}
        first_residue_number = self._pipeline.settings.first_residue_number
        return variants.describe_variants(sequences, self._pipeline.esm_name, first_residue_number)


def _get_modification_time(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:  # Another job is replacing it.
        return 0


def _describe_result(directory: Path, summary: dict[str, Any]) -> _Row:
    row: _Row = {"name": directory.name}
    row |= {key: summary.get(key) for key in ("record", "length", "input_file")}
    if result_directory.find_altered_files(directory, summary, compare_content=False):
        return row | {"status": "unfinished"}
    first_model = (summary["models"] or [{}])[0]
    has_report = page.REPORT_FILE in summary["files"]
    return row | {
        "alignment_depth": summary.get("alignment_depth"),
        "predicted_tm": first_model.get("predicted_tm"),
        "mean_confidence": first_model.get("mean_confidence"),
        "status": "; ".join(summary.get("failures", [])) or "finished",
        "verdict": summary.get("verdict"),
        "domains": quality_summary.format_domains(summary.get("domains", [])),
        "report": f"{directory.name}/{page.REPORT_FILE}" if has_report else None,
    }


def _is_table(text: str) -> bool:
    return text.startswith(_FIRST_COLUMNS.replace(" ", "\t"))


def _format_table(rows: Sequence[_Row]) -> str:
    columns = [*_COLUMNS, *(c for c in _OPTIONAL_COLUMNS if any(c in row for row in rows))]
    writer = csv.writer(table := io.StringIO(), dialect="excel-tab", lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)
    return table.getvalue()


def _escape_formula(value: object) -> object:
    """A spreadsheet would evaluate a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value
