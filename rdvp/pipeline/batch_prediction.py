"""The resumable job of `rdvp predict`, which writes a directory for each protein and a table."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from rdvp.core import files
from rdvp.core.errors import InputError, RdvpError
from rdvp.formats.queries import Query
from rdvp.pipeline.batch import BatchOptions, BatchReport, select_pending_queries, track_progress
from rdvp.pipeline.batch_summary import BatchSummary
from rdvp.pipeline.folding_runner import save_result
from rdvp.pipeline.result_directory import ResultDirectory
from rdvp.pipeline.runner import Job, Pipeline


def run_prediction_batch(
    pipeline: Pipeline,
    queries: Sequence[Query | InputError],
    options: BatchOptions,
    reference: files.PathLike | None = None,
) -> BatchReport:
    """Predicts the unfinished proteins, and writes the batch's table.

    A protein's failure does not stop the others. A fault of the models or the disk is raised.
    """
    valid_queries = [query for query in queries if isinstance(query, Query)]
    pipeline.check_queries(valid_queries)
    summary = BatchSummary(options.output_directory, pipeline, queries, reference)
    jobs: dict[str, Job] = {}
    errors: dict[str, InputError] = {}
    for query in valid_queries:
        try:
            jobs[query.name] = pipeline.prepare_job(query)
            summary.expect_result(jobs[query.name])
        except InputError as error:
            errors[query.name] = error
            summary.record_failure(query.name, str(error))

    def find_finished_result(query: Query) -> Path | None:
        if query.name in errors:
            raise errors[query.name]
        job, path = jobs[query.name], options.output_directory / query.name
        input_paths = [*job.input_paths, *summary.input_paths]
        destination = ResultDirectory(path, job.provenance, options.overwrite, input_paths)
        return path if destination.is_finished() else None

    pending_queries, report = select_pending_queries(queries, options, find_finished_result)
    if pending_queries and summary.exists():
        summary.write(with_comparisons=False)  # After a kill, no outdated row reads as finished.
    try:
        _run_jobs(pipeline, [jobs[q.name] for q in pending_queries], options, report, summary)
        summary.write()
    except BaseException:
        with contextlib.suppress(OSError):  # The first error is the one to report.
            summary.write(with_comparisons=False)
        raise
    return report


def _run_jobs(
    pipeline: Pipeline,
    jobs: Sequence[Job],
    options: BatchOptions,
    report: BatchReport,
    summary: BatchSummary,
) -> None:
    with (
        track_progress([job.query for job in jobs], options) as advance_progress,
        contextlib.closing(pipeline.run_jobs(jobs)) as outcomes,
    ):
        for job, outcome in zip(jobs, outcomes, strict=True):
            name = job.query.name
            if isinstance(outcome, RdvpError):
                report.failures.append(f"{name}: {outcome}")
                summary.record_failure(name, str(outcome))
            else:
                save_result(outcome, options.output_directory / name, options, report)
            advance_progress(job.query)
