"""The job of `rdvp secondary`. JAX is loaded only once there is work to do."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from rdvp.core import alphabets, files
from rdvp.core.errors import InputError
from rdvp.core.secondary import Secondary
from rdvp.formats import kmers
from rdvp.formats import secondary as secondary_format
from rdvp.formats.queries import Query, split_into_chunks
from rdvp.network import registry
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.pipeline.batch import BatchOptions, BatchReport, select_pending_queries, track_progress
from rdvp.pipeline.provenance import Provenance, build_provenance, identify_esm
from rdvp.pipeline.result_directory import ResultDirectory
from rdvp.pipeline.settings import Settings
from rdvp.report import page
from rdvp.report.report_data import ReportData
from rdvp.secondary.config import EXTERNAL_MODEL_NAMES

if TYPE_CHECKING:
    from rdvp.pipeline.predictor import Predictor

_CHUNK_RESIDUES: Final = 16_384
_ESM_CHUNK_RESIDUES: Final = 4096
"""Smaller, because an interruption loses the chunk in progress."""

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SecondaryResult:
    """What `predict_secondary` returns. In a notebook it is displayed as tracks."""

    name: str
    secondary: Secondary
    provenance: Provenance
    """The version, input and models that determine the result."""
    notes: dict[str, Any]
    """More entries of `summary.json`."""
    input_paths: Sequence[Path] = ()
    """The files that it was computed from. `save` never replaces them."""

    def save(self, directory: files.PathLike, overwrite: bool = False) -> None:
        """Writes `directory` atomically. Replacing other results there needs `overwrite`."""
        summary = {
            "name": self.name,
            "length": len(self.secondary.sequence),
            **self.provenance,
            **self.notes,
            "models": [],
        }
        path = files.expand_path(directory)
        destination = ResultDirectory(path, self.provenance, overwrite, self.input_paths)
        destination.save(summary, secondary_format.format_files(self.secondary))

    def _repr_html_(self) -> str:
        name, sequence = self.name, self.secondary.sequence
        data = ReportData(name=name, title=name, sequence=sequence, secondary=self.secondary)
        return page.render_iframe(data)


def summarise_kmer_model(checkpoints: Sequence[Checkpoint], has_homologues: bool) -> dict[str, str]:
    """Returns the `kmer_digest` by which `score` finds the k-mer model. An ensemble has none."""
    if len(checkpoints) > 1:
        return {}
    return {"kmer_digest": files.compute_file_digest(checkpoints[0].get_kmer_path(has_homologues))}


class SecondaryPipeline:
    """Predicts secondary structure from sequences, alignments or other predictors' profiles."""

    def __init__(self, settings: Settings, crf: files.PathLike | None = None) -> None:
        """Uses `settings.model` and `settings.esm`. `crf` is a k-mer model's file, for profiles."""
        self._settings = settings
        self._checkpoints = list(map(Checkpoint, settings.checkpoints))
        configs = [checkpoint.secondary_config for checkpoint in self._checkpoints]
        self._reads_esm = any(config.esm for config in configs)
        self._crf_path = None if crf is None else files.expand_path(crf)
        self._read_kmer_model = functools.cache(kmers.read_model)
        self._compute_digest = functools.cache(files.compute_file_digest)
        if self._crf_path:
            if self._read_kmer_model(self._crf_path).terms.alphabet != alphabets.STR2:
                raise InputError(f"{crf}: is not a model of STR2 strings")

    def build_provenance(self, query: Query) -> Provenance:
        """Returns what determines the result. Raises InputError if no model reads `query`."""
        if profile := query.profile:
            return build_provenance(
                [np.array(profile.sequence), profile.probabilities],
                {"until": "secondary"},
                [str(self._crf_path)] if self._crf_path else [],
                [self._compute_digest(self._get_kmer_path(profile.alphabet))],
            )
        if self._crf_path:
            raise InputError(f"{query.name}: --crf is for profiles, and this is a sequence")
        return build_provenance(
            [np.array(query.alignment.sequence), query.alignment.rows],
            {"until": "secondary", "esm": self._esm_identity},
            self._settings.checkpoints,
            [checkpoint.secondary_digest for checkpoint in self._checkpoints],
        )

    def run_queries(self, queries: Sequence[Query]) -> Iterator[SecondaryResult]:
        """Yields the results in order. Neighbouring queries of one type are batched."""
        chunk_residues = _ESM_CHUNK_RESIDUES if self._reads_esm else _CHUNK_RESIDUES
        for alphabet, group in itertools.groupby(queries, _get_profile_alphabet):
            predict_chunk = self._decode_profiles if alphabet else self._predict_from_alignments
            for chunk in split_into_chunks(list(group), chunk_residues):
                for query, (secondary, notes) in zip(chunk, predict_chunk(chunk), strict=True):
                    notes = {"input_file": query.source and query.source.name, **notes}
                    provenance = self.build_provenance(query)
                    input_paths = [query.source] if query.source else []
                    yield SecondaryResult(query.name, secondary, provenance, notes, input_paths)

    @functools.cached_property
    def _esm_identity(self) -> str | None:
        return identify_esm(self._settings.esm_directory) if self._reads_esm else None

    @functools.cached_property
    def _predictor(self) -> Predictor:
        from rdvp.pipeline.predictor import Predictor  # It loads JAX.

        return Predictor(self._checkpoints, self._settings.esm_directory)

    @functools.cached_property
    def _external_model_directory(self) -> Path:
        return Checkpoint(registry.OFFLINE_MODEL).secondary_directory

    def _get_kmer_path(self, alphabet: str) -> Path:
        if self._crf_path is None:
            return self._external_model_directory / f"{EXTERNAL_MODEL_NAMES[alphabet]}.npz"
        if (expected := self._read_kmer_model(self._crf_path).profile_alphabet) != alphabet:
            raise InputError(f"{self._crf_path}: reads profiles of {expected}, not of {alphabet}")
        return self._crf_path

    def _decode_profiles(self, queries: list[Query]) -> Iterator[tuple[Secondary, dict[str, Any]]]:
        from rdvp.secondary import prediction  # It loads JAX.

        profiles = [query.profile for query in queries if query.profile]
        path = self._get_kmer_path(profiles[0].alphabet)
        for secondary in prediction.predict_from_profiles(self._read_kmer_model(path), profiles):
            yield secondary, {"kmer_digest": self._compute_digest(path)}

    def _predict_from_alignments(
        self, queries: list[Query]
    ) -> Iterator[tuple[Secondary, dict[str, Any]]]:
        alignments = [query.alignment for query in queries]
        summarise = functools.cache(functools.partial(summarise_kmer_model, self._checkpoints))
        predictions = self._predictor.predict_secondary(alignments)
        for alignment, secondary in zip(alignments, predictions, strict=True):
            notes = {"alignment_depth": alignment.depth, **summarise(alignment.has_homologues)}
            yield secondary, notes


def run_secondary_batch(
    pipeline: SecondaryPipeline, queries: Sequence[Query | InputError], options: BatchOptions
) -> BatchReport:
    """Predicts and saves the secondary structure of the unfinished proteins."""

    def find_finished_result(query: Query) -> Path | None:
        path, provenance = options.output_directory / query.name, pipeline.build_provenance(query)
        input_paths = [query.source] if query.source else []
        destination = ResultDirectory(path, provenance, options.overwrite, input_paths)
        return path if destination.is_finished() else None

    pending, report = select_pending_queries(queries, options, find_finished_result)
    pending.sort(key=_get_profile_alphabet)
    with track_progress(pending, options) as advance_progress:
        for query, result in zip(pending, pipeline.run_queries(pending), strict=True):
            try:
                result.save(path := options.output_directory / result.name, options.overwrite)
                report.saved.append(path)
            except InputError as error:  # Another job has saved other results since the check.
                report.failures.append(str(error))
            advance_progress(query)
    if report.saved:
        _log.info("%s: saved", options.output_directory if report.saved[1:] else report.saved[0])
    return report


def _get_profile_alphabet(query: Query) -> str:
    return query.profile.alphabet if query.profile else ""
