"""Runs the stages of a prediction. JAX is loaded only once there is work to do."""

import contextlib
import dataclasses
import functools
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final

import numpy as np

from rdvp.core import files
from rdvp.core.distances import Distances
from rdvp.core.errors import InputError, RdvpError, format_one_line
from rdvp.core.evidence import DistanceBound, Evidence, Template
from rdvp.core.records import Alignment
from rdvp.core.secondary import Secondary
from rdvp.formats import bounds as bound_formats
from rdvp.formats.queries import Query, split_into_chunks
from rdvp.network.checkpoint_directory import Checkpoint, collect_digests
from rdvp.pipeline import folding_runner
from rdvp.pipeline.provenance import Provenance, build_provenance, identify_esm
from rdvp.pipeline.result import Result
from rdvp.pipeline.secondary import summarise_kmer_model
from rdvp.pipeline.settings import SERVER_TEMPLATES, Settings
from rdvp.pipeline.timing import StageTimer
from rdvp.search.protocol import Search, SearchResult
from rdvp.search.templates import TemplateLibrary

if TYPE_CHECKING:
    from rdvp.pipeline.predictor import Predictor

_ESM_PREFETCH_RESIDUES: Final = 1536


@dataclasses.dataclass(frozen=True)
class Job:
    """A query that has been checked against the settings."""

    query: Query
    """Cropped to the region."""
    bounds: tuple[DistanceBound, ...]
    provenance: Provenance
    input_paths: tuple[Path, ...]


class Pipeline:
    """Predicts any number of proteins with the same settings.

    Creating one reads and checks the checkpoints, databases, templates and restraints.
    """

    def __init__(self, settings: Settings) -> None:
        folding_runner.check_refiner(settings)
        self.settings = settings
        self._checkpoints = list(map(Checkpoint, settings.checkpoints))
        for checkpoint in self._checkpoints:
            checkpoint.validate()
        self._search = None
        if settings.databases or settings.server is not None:
            self._search = Search(
                settings.databases,
                server=settings.server,
                with_templates=settings.uses_server_templates,
            )
        self._template_library = TemplateLibrary.from_paths(settings.template_specs)
        self._template_paths = tuple(self._template_library.paths)
        self._bound_table = None
        if settings.restraints is not None:
            self._bound_table = bound_formats.read_bound_table(settings.restraints)

    @property
    def esm_name(self) -> str | None:
        """The ESM-2 model that the checkpoints read, as a directory or a hub name, or None."""
        names = (checkpoint.metadata.network.esm for checkpoint in self._checkpoints)
        name = next(filter(None, names), None)
        return name and (self.settings.esm_directory or name)

    def check_queries(self, queries: Sequence[Query]) -> None:
        """Raises InputError if the restraints cannot be matched to the proteins of a batch."""
        if self._bound_table is not None and queries:
            self._bound_table.check_proteins(queries)

    def prepare_job(self, query: Query) -> Job:
        """Applies the region and the restraints. Raises InputError if they do not fit `query`."""
        region, bounds = self.settings.residue_range, tuple[DistanceBound, ...]()
        alignment = _crop_to_region(query, region)
        if self._bound_table is not None:
            bounds = self._bound_table.select_bounds(query, region)
        search = self._search if self._needs_search(alignment) else None
        settings = {
            "head": self.settings.head,
            **folding_runner.summarise_settings(self.settings),
            "esm": self._esm_identity,
            "region": region,
            "search": search and search.identity,
            "template": self._template_identity or None,
            "restraints": files.compute_digest(repr(bounds).encode()) if bounds else None,
        }
        provenance = build_provenance(
            [np.array(alignment.sequence), alignment.rows],
            settings,
            self.settings.checkpoints,
            collect_digests(self._checkpoints),
        )
        input_paths = tuple(filter(None, [query.source, *self._template_paths]))
        return Job(dataclasses.replace(query, alignment=alignment), bounds, provenance, input_paths)

    def run_jobs(self, jobs: Sequence[Job]) -> Generator[Result | RdvpError]:
        """Yields each job's result, or its failure to search or to fit in memory, in order.

        An error that would recur for every job, such as a failed download of ESM-2, is raised.
        """
        with contextlib.closing(self._start_searches(jobs)) as searches:
            for job in self._prefetch_esm_features(jobs):
                try:
                    outcome = self._run_job(job, searches)
                except (MemoryError, RuntimeError) as error:  # JAX's lack of memory is the latter.
                    outcome = RdvpError(format_one_line(error))
                yield outcome

    @functools.cached_property
    def _predictor(self) -> Predictor:
        from rdvp.pipeline.predictor import Predictor  # It loads JAX.

        return Predictor(self._checkpoints, self.settings.esm_directory)

    @functools.cached_property
    def _esm_identity(self) -> str | None:
        return identify_esm(self.settings.esm_directory) if self.esm_name else None

    @functools.cached_property
    def _template_identity(self) -> list[str]:
        local_digests = [self._template_library.digest] if self.settings.template_specs else []
        return local_digests + [SERVER_TEMPLATES] * self.settings.uses_server_templates

    def _needs_search(self, alignment: Alignment) -> bool:
        if self._search is None:
            return False
        return self.settings.uses_server_templates or not alignment.has_homologues

    def _start_searches(self, jobs: Sequence[Job]) -> Generator[SearchResult | RdvpError]:
        if self._search is not None:
            alignments = [job.query.alignment for job in jobs]
            yield from self._search.search_many(list(filter(self._needs_search, alignments)))

    def _prefetch_esm_features(self, jobs: Sequence[Job]) -> Iterator[Job]:
        """Yields `jobs`. On a GPU, ESM-2 runs on the next several at once."""
        remaining_jobs = iter(jobs)
        for chunk in split_into_chunks([job.query for job in jobs], _ESM_PREFETCH_RESIDUES):
            # This also loads ESM-2, so that its absence is reported before any search.
            self._predictor.prefetch_esm_features([query.alignment.sequence for query in chunk])
            yield from (next(remaining_jobs) for _ in chunk)

    def _run_job(
        self, job: Job, searches: Iterator[SearchResult | RdvpError]
    ) -> Result | RdvpError:
        query, timer = job.query, StageTimer(job.query.name)
        search = SearchResult(query.alignment)
        if self._needs_search(query.alignment):
            with timer.measure_stage("search"):
                outcome = next(searches, RdvpError("search failed after an earlier error"))
            if isinstance(outcome, RdvpError):
                return outcome
            search = outcome
        alignment, first_residue_number = search.alignment, self.settings.first_residue_number
        is_searched = self._search is not None and not query.alignment.has_homologues
        evidence = Evidence(alignment, self._find_templates(search, timer), job.bounds)
        with timer.measure_stage("distances"):
            distances, secondary = self._predict_distances(evidence)
        distances = self._annotate_distances(distances, job, bool(evidence.templates))
        context = dataclasses.replace(
            folding_runner.build_context(distances, self.settings),
            alignment_depth=alignment.depth,
            has_homologues=alignment.has_homologues,
            searched=is_searched,
            ignored_alignment=self._predictor.ignored_alignment,
        )
        result = Result(
            name=query.name,
            record=query.record,
            distances=distances,
            secondary=secondary,
            settings=self.settings,
            provenance=job.provenance,
            notes={
                "input_file": query.source and query.source.name,
                "alignment_depth": alignment.depth,
                **summarise_kmer_model(self._checkpoints, alignment.has_homologues),
                "templates": [t.summarise(first_residue_number) for t in evidence.templates],
                "methods": ["esm"] * bool(self.esm_name) + sorted(set(search.engines)),
            },
            context=context,
            alignment=alignment if is_searched else None,
            coverage=alignment.coverage,
            input_paths=job.input_paths,
        )
        return folding_runner.add_models(result, timer)

    def _find_templates(self, search: SearchResult, timer: StageTimer) -> tuple[Template, ...]:
        if not self._template_identity:
            return ()
        with timer.measure_stage("templates"):
            library = self._template_library.extend(search.template_specs)
            return library.find_templates(search.alignment, timer.name)

    def _predict_distances(self, evidence: Evidence) -> tuple[Distances, Secondary]:
        # Loading and tracing occupy one core, so the features are computed meanwhile.
        self._predictor.start_features(evidence)
        if self.settings.until != "distances":
            from rdvp.folding import protocol  # It loads JAX.

            length = len(evidence.alignment.sequence)
            protocol.precompile_minimiser(length, self.settings.decoys, len(evidence.bounds))
        return self._predictor.predict(evidence, self.settings.head)

    def _annotate_distances(self, distances: Distances, job: Job, has_templates: bool) -> Distances:
        """Adds what `distances.npz` must carry for `fold` to give the same result."""
        parents = [c.metadata.inherited_from for c in self._checkpoints if c.calibration]
        uncalibrated_settings = []
        if self.settings.head != Settings.head:
            uncalibrated_settings.append(f"--head {self.settings.head}")
        if len(self._checkpoints) > 1:
            uncalibrated_settings.append("an ensemble")
        if has_templates and not all(c.reads_templates for c in self._checkpoints):
            uncalibrated_settings.append("templates")
        return dataclasses.replace(
            distances,
            name=job.query.name,
            first_residue_number=self.settings.first_residue_number,
            bounds=job.bounds,
            calibration_parent=next(filter(None, parents), ""),
            uncalibrated_settings=tuple(uncalibrated_settings),
        )


def _crop_to_region(query: Query, region: tuple[int, int] | None) -> Alignment:
    if region is None:
        return query.alignment
    first, last = region
    if last > (length := len(query.alignment.sequence)):
        raise InputError(f"{query.name}: region {first}-{last} is outside its {length} residues")
    return query.alignment.select_columns(slice(first - 1, last))
