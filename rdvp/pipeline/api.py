"""`rdvp.predict`, `rdvp.predict_batch`, `rdvp.predict_secondary` and `rdvp.fold`."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, overload

from rdvp.core import files
from rdvp.core.distances import PairRestraints
from rdvp.core.errors import InputError, RdvpError
from rdvp.core.files import PathLike
from rdvp.network.registry import DEFAULT_MODEL
from rdvp.pipeline import batch_prediction, folding_runner, python_inputs
from rdvp.pipeline.batch import BatchOptions, BatchReport
from rdvp.pipeline.python_inputs import Protein, Proteins
from rdvp.pipeline.result import Result
from rdvp.pipeline.runner import Job, Pipeline
from rdvp.pipeline.secondary import SecondaryPipeline, SecondaryResult
from rdvp.pipeline.settings import Settings


@overload
def predict(protein: Protein, *, alignment: bool | None = None, **settings: Any) -> Result: ...
@overload
def predict(
    protein: Proteins, *, alignment: bool | None = None, **settings: Any
) -> Iterator[Result]: ...
def predict(
    protein: Protein | Proteins, *, alignment: bool | None = None, **settings: Any
) -> Result | Iterator[Result]:
    """Predicts distances, secondary structure and models.

    Args:
        protein: A sequence, a Biopython `Seq`, `SeqRecord` or alignment, an `Alignment`, a file
            or a directory; or a list of these, or a mapping from names to them.
        alignment: Whether a file's records are one alignment. By default the file decides.
        **settings: The fields of `Settings`, such as `model="msa", until="backbone"`.

    Returns:
        A `Result`. For a list, a mapping, or a path with several proteins, an iterator that
        computes each `Result` when it is reached.

    Raises:
        InputError: At once, if any protein or setting is invalid.
        RdvpError: If a search fails, or a protein does not fit in memory.
    """
    pipeline = Pipeline(Settings(**settings))
    region = pipeline.settings.residue_range
    collected = python_inputs.collect_queries(protein, alignment, region=region)
    queries = python_inputs.require_valid_queries(collected)
    pipeline.check_queries(queries)
    results = _run_jobs(pipeline, list(map(pipeline.prepare_job, queries)))
    return _unwrap_single_result(results, protein, len(queries))


def predict_batch(
    proteins: Protein | Proteins,
    output_directory: PathLike,
    *,
    overwrite: bool = False,
    part: str = "1/1",
    reference: PathLike | None = None,
    alignment: bool | None = None,
    **settings: Any,
) -> BatchReport:
    """Does what `rdvp predict` does: saves each result, skips finished ones, writes the table.

    The keywords are the command's flags. A protein's failure is reported, and not raised.
    """
    options = BatchOptions(files.expand_path(output_directory), overwrite, part)
    pipeline = Pipeline(Settings(**settings))
    region = pipeline.settings.residue_range
    queries = python_inputs.collect_queries(proteins, alignment, region=region)
    return batch_prediction.run_prediction_batch(pipeline, queries, options, reference)


@overload
def predict_secondary(  # type: ignore[overload-overlap]  # A string is also an iterable.
    protein: Protein,
    model: PathLike | Sequence[PathLike] = ...,
    esm: PathLike | None = ...,
    crf: PathLike | None = ...,
) -> SecondaryResult: ...
@overload
def predict_secondary(
    protein: Proteins,
    model: PathLike | Sequence[PathLike] = ...,
    esm: PathLike | None = ...,
    crf: PathLike | None = ...,
) -> Iterator[SecondaryResult]: ...
def predict_secondary(
    protein: Protein | Proteins,
    model: PathLike | Sequence[PathLike] = DEFAULT_MODEL,
    esm: PathLike | None = None,
    crf: PathLike | None = None,
) -> SecondaryResult | Iterator[SecondaryResult]:
    """Predicts secondary structure alone, for one protein or lazily for several, like `predict`.

    `protein` may also be another predictor's profile, which the k-mer model `crf` decodes.
    """
    pipeline = SecondaryPipeline(Settings(model=model, esm=esm), crf)
    collected = python_inputs.collect_queries(protein, with_profiles=True)
    queries = python_inputs.require_valid_queries(collected)
    for query in queries:
        pipeline.build_provenance(query)  # To fail before any work is done.
    return _unwrap_single_result(pipeline.run_queries(queries), protein, len(queries))


def fold(
    source: PathLike | PairRestraints, sequence: Protein | None = None, **settings: Any
) -> Result:
    """Builds models from a restraint file or a `Distances`.

    `sequence` is needed for a file that holds none. The keywords are the fields of `Settings`.
    """
    if isinstance(source, PairRestraints):
        restraints, path = source, None
    elif isinstance(source, str | os.PathLike):
        path = files.expand_path(source)
        letters = None if sequence is None else python_inputs.read_sequence(sequence)
        restraints = folding_runner.read_named_restraints(path, letters)
    else:
        raise InputError(f"expected a path or a result's distances, got {type(source).__name__}")
    result = folding_runner.prepare_result(restraints, Settings(**settings), path)
    return folding_runner.add_models(result)


def _run_jobs(pipeline: Pipeline, jobs: Sequence[Job]) -> Iterator[Result]:
    with contextlib.closing(pipeline.run_jobs(jobs)) as outcomes:
        for job, outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, RdvpError):
                raise RdvpError(f"{job.query.name}: {outcome}")
            yield outcome


def _unwrap_single_result[T](results: Iterator[T], protein: object, count: int) -> T | Iterator[T]:
    if count != 1 or python_inputs.is_collection(protein):
        return results
    (result,) = results
    return result
