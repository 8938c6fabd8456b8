"""One protein's prediction, and the files that it is saved as."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from rdvp.core import files
from rdvp.core.distances import PairRestraints
from rdvp.core.evidence import DistanceBound
from rdvp.core.records import Alignment, Model
from rdvp.core.secondary import Secondary
from rdvp.formats import distances as distances_format
from rdvp.formats import models as model_formats
from rdvp.formats import rosetta, rr, sequences, trrosetta
from rdvp.formats import secondary as secondary_format
from rdvp.geometry.bounds import measure_bound
from rdvp.pipeline import result_loading
from rdvp.pipeline.provenance import Provenance
from rdvp.pipeline.result_directory import FileContents, ResultDirectory
from rdvp.pipeline.result_loading import ALIGNMENT_FILE, COVERAGE_ARRAY, DISTANCES_FILE
from rdvp.pipeline.settings import Settings
from rdvp.report import attachments, page, quality_summary
from rdvp.report.quality_summary import PredictionContext
from rdvp.report.report_data import ReportData


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result:
    """What `predict` and `fold` return. In a notebook it is displayed as its report."""

    name: str
    distances: PairRestraints
    """A `Distances`, unless a contact list was folded."""
    settings: Settings
    provenance: Provenance
    """The version, input, checkpoints and settings that determine the result."""
    notes: dict[str, Any]
    """More entries of `summary.json`: timings, the alignment's depth, the templates."""
    context: PredictionContext = dataclasses.field(default_factory=PredictionContext)
    secondary: Secondary | None = None
    """None if restraints were folded."""
    alignment: Alignment | None = None
    """The result of a search, if there was one."""
    models: Sequence[Model] = ()
    """Best first."""
    decoys: Sequence[Model] = ()
    """The backbones before refinement: all, if they are exported."""
    failures: Sequence[str] = ()
    """A sentence for each model that could not be refined."""
    coverage: Int[np.ndarray, " residues"] | None = None
    """The number of alignment rows that have each residue."""
    record: str = ""
    """The user's own name for the protein, of which `name` is a safe form."""
    input_paths: Sequence[Path] = ()
    """The files that it was computed from. `save` never replaces them."""

    @classmethod
    def load(cls, directory: files.PathLike) -> Result:
        """Reads a saved result. Coordinates and probabilities have the files' precision."""
        return cls(**result_loading.read_fields(files.expand_path(directory)))

    def save(self, directory: files.PathLike, overwrite: bool = False) -> None:
        """Writes `directory` atomically. Replacing other results there needs `overwrite`."""
        path = files.expand_path(directory)
        destination = ResultDirectory(path, self.provenance, overwrite, self.input_paths)
        destination.save(self.summary, _generate_files(self))

    @property
    def verdict(self) -> str | None:
        """Whether to trust the first model, in a sentence."""
        return quality_summary.format_verdict(self.models[0], self.context) if self.models else None

    @functools.cached_property
    def remarks(self) -> list[str]:
        """Sentences on the domains, the segments of low confidence and the input."""
        remarks = quality_summary.list_remarks(self.distances, self.models, self.context)
        return [*remarks, *self.failures]

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`, without the list of files."""
        summary = {
            "name": self.name,
            "record": self.record,
            "length": len(self.distances.sequence),
            "region": self._get_region(),
            "verdict": self.verdict,
            "remarks": self.remarks,
            **self.provenance,
            "templates": [],
            **self.notes,
            "context": dataclasses.asdict(self.context),
            "models": _summarise_models(self.models, "model"),
            "domains": quality_summary.summarise_domains(self.distances),
            "restraints": [_summarise_bound(self, bound) for bound in self.distances.bounds],
            "failures": list(self.failures),
        }
        if "decoys" in self.settings.export:
            summary["decoys"] = _summarise_models(self.decoys, "decoy")
        return summary

    @functools.cached_property
    def report_data(self) -> ReportData:
        """What `report.html` shows."""
        model_names = " and ".join(Path(name).name for name in self.provenance.get("model", []))
        origin = f"model {model_names}" if model_names else "from given restraints"
        return ReportData(
            name=self.name,
            title=self.record or self.name,
            subtitle=f"{self._format_size_and_version()}, {origin}",
            sequence=self.distances.sequence,
            first_residue_number=self.distances.first_residue_number,
            verdict=self.verdict,
            remarks=self.remarks,
            restraints=self.distances,
            secondary=self.secondary,
            coverage=self.coverage,
            models=self.models,
            pdb_texts=list(map(self.format_pdb, self.models)),
            domains=self.summary["domains"],
            templates=self.summary["templates"],
            bounds=self.summary["restraints"],
        )

    def format_pdb(self, model: Model) -> str:
        """Returns one of `models` or `decoys` as the text of a PDB file."""
        header = _build_header(self, model)
        return model_formats.format_pdb(model.structure, model.confidence, header)

    def __repr__(self) -> str:
        verdict = self.verdict or "No models."
        return f"<Result {self.name}: {self._format_size_and_version()}. {verdict}>"

    def _repr_html_(self) -> str:
        return page.render_iframe(self.report_data)

    def _get_region(self) -> list[int] | None:
        first = self.distances.first_residue_number
        is_region = first > 1 or self.settings.region is not None
        return [first, first + len(self.distances.sequence) - 1] if is_region else None

    def _format_size_and_version(self) -> str:
        return f"{len(self.distances.sequence):,} residues, rdvp {self.provenance['version']}"


def _summarise_models(models: Sequence[Model], file_prefix: str) -> list[dict[str, Any]]:
    entries = []
    for number, model in enumerate(models, 1):
        predicted_tm = model.predicted_tm  # An uncalibrated model has no confidence either.
        mean_confidence = round(float(model.confidence.mean()), 1)
        entries.append(
            {
                "file": f"{file_prefix}_{number}.pdb",
                "energy": round(model.energy, 2),
                "cluster": model.cluster,
                "mean_confidence": None if predicted_tm is None else mean_confidence,
                "predicted_tm": None if predicted_tm is None else round(predicted_tm, 3),
                "refined": model.refined,
            }
        )
    return entries


def _summarise_bound(result: Result, bound: DistanceBound) -> dict[str, Any]:
    offset = result.distances.first_residue_number
    measurement = measure_bound(result.models[0].structure, bound) if result.models else None
    return {
        "residue1": bound.first_index + offset,
        "residue2": bound.second_index + offset,
        "atom": bound.atom,
        "min_distance": bound.min_distance,
        "max_distance": bound.max_distance,
        "measured_atom": measurement and measurement.atom,
        "distance": measurement and round(measurement.distance, 2),
        "satisfied": measurement and measurement.satisfied,
    }


def _build_header(result: Result, model: Model) -> model_formats.ModelHeader:
    return model_formats.ModelHeader(
        result.name,
        result.provenance["version"],
        quality_summary.format_verdict(model, result.context),
        result.distances.first_residue_number,
    )


def _generate_files(result: Result) -> FileContents:
    distances, report_data = result.distances, result.report_data
    coverage = {} if result.coverage is None else {COVERAGE_ARRAY: result.coverage}
    yield DISTANCES_FILE, distances_format.to_arrays(distances) | coverage
    yield "contacts.rr", rr.format_contacts(distances, result.name)
    yield page.REPORT_FILE, page.render_page(report_data)
    yield from attachments.generate_attachments(report_data, result.notes.get("methods", ()))
    if result.secondary:
        yield from secondary_format.format_files(result.secondary, distances.first_residue_number)
    if result.alignment:
        yield ALIGNMENT_FILE, sequences.format_a3m(result.alignment, result.name)
    for number, pdb_text in enumerate(report_data.pdb_texts, 1):
        yield f"model_{number}.pdb", pdb_text
    yield from _generate_exports(result)


def _generate_exports(result: Result) -> FileContents:
    distances, formats = result.distances, result.settings.export
    if "cif" in formats:
        for number, model in enumerate(result.models, 1):
            header = _build_header(result, model)
            yield f"model_{number}.cif", model_formats.format_mmcif(model, header)
    if "decoys" in formats:
        for number, decoy in enumerate(result.decoys, 1):
            yield f"decoy_{number}.pdb", result.format_pdb(decoy)
    if "ts" in formats:
        header = _build_header(result, result.models[0])
        yield "models.ts", model_formats.format_casp_ts(result.models, header)
    if "trrosetta" in formats:
        yield "trrosetta.npz", trrosetta.to_arrays(distances)
    if "rosetta" in formats:
        from rdvp.folding import restraints  # It loads JAX.

        potentials = restraints.build_pair_potentials(distances, result.settings.potential)
        numbering = distances.sequence, distances.first_residue_number
        yield "constraints.cst", rosetta.format_constraints(potentials, *numbering)
