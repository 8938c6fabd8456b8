"""Builds a result's models: the job of `rdvp fold`, and the last stages of `rdvp predict`."""

import dataclasses
from pathlib import Path
from typing import Any, Final

from rdvp.core import files
from rdvp.core.distances import Distances, PairRestraints
from rdvp.core.errors import InputError
from rdvp.core.records import Alignment
from rdvp.formats import bounds as bound_formats
from rdvp.formats import distances as distances_format
from rdvp.formats import naming, queries, text, trrosetta
from rdvp.formats import restraints as restraint_formats
from rdvp.pipeline.batch import BatchOptions, BatchReport
from rdvp.pipeline.provenance import build_provenance
from rdvp.pipeline.result import Result
from rdvp.pipeline.result_directory import ResultDirectory, read_summary
from rdvp.pipeline.result_loading import DISTANCES_FILE
from rdvp.pipeline.settings import Settings
from rdvp.pipeline.timing import StageTimer
from rdvp.refinement import rosetta
from rdvp.report.quality_summary import PredictionContext

DEFAULT_NAME: Final = "protein"
"""Of a protein that is passed from Python without a name."""
_FOLDING_SETTINGS: Final = ("until", "refine", "potential", "decoys", "models", "seed", "export")


def check_refiner(settings: Settings) -> None:
    """Raises RdvpError if the settings need a refinement back end that is not installed."""
    if (settings.until, settings.refine) == ("refined", "pyrosetta"):
        rosetta.check_installed()


def summarise_settings(settings: Settings) -> dict[str, Any]:
    """Returns the settings that affect folding, refinement and the exported files."""
    return {name: getattr(settings, name) for name in _FOLDING_SETTINGS}


def build_context(restraints: PairRestraints, settings: Settings) -> PredictionContext:
    """Returns the caveats of the confidence of models that are folded from `restraints`."""
    if not isinstance(restraints, Distances):
        return PredictionContext()
    uncalibrated_settings = list(restraints.uncalibrated_settings)
    if settings.potential != Settings.potential:
        uncalibrated_settings.append(f"--potential {settings.potential}")
    return PredictionContext(
        calibration_parent=restraints.calibration_parent,
        uncalibrated_settings=uncalibrated_settings,
    )


def read_named_restraints(path: Path, sequence: str | None) -> PairRestraints:
    """Reads a restraint file, named after its stem or, for `distances.npz`, after its protein."""
    restraints = restraint_formats.read_restraints(path, sequence)
    name = text.split_name(path)[0]
    if path.name == DISTANCES_FILE:
        names = [restraints.name, (read_summary(path.parent) or {}).get("name")]
        stored_names = (str(name) for name in names if name and name != DEFAULT_NAME)
        name = next(stored_names, path.resolve().parent.name)
    return dataclasses.replace(restraints, name=naming.sanitise_name(name))


def prepare_result(
    restraints: PairRestraints, settings: Settings, source: Path | None = None
) -> Result:
    """Returns the result of folding `restraints`, from the file `source`, without its models."""
    check_refiner(settings)
    if settings.databases or settings.server or settings.template_specs or settings.region:
        raise InputError("database, server, template and region are settings of predict, not fold")
    if "trrosetta" in settings.export:
        trrosetta.check_writable(restraints)
    restraints = dataclasses.replace(restraints, name=restraints.name or DEFAULT_NAME)
    if settings.restraints is not None:
        restraints = _replace_bounds(restraints, settings.restraints)
    arrays = distances_format.to_arrays(restraints).values()
    return Result(
        name=restraints.name,
        distances=restraints,
        settings=settings,
        provenance=build_provenance(arrays, summarise_settings(settings)),
        notes={"input_file": source and source.name, "methods": []},
        context=build_context(restraints, settings),
        input_paths=[source] if source else [],
    )


def add_models(result: Result, timer: StageTimer | None = None) -> Result:
    """Folds and refines `result.distances` as far as its settings say, and adds the timings."""
    timer, settings = timer or StageTimer(result.name), result.settings
    notes = {"timings": timer.timings, **result.notes}
    if settings.until == "distances":
        return dataclasses.replace(result, notes=notes)
    from rdvp.pipeline import model_building  # It loads JAX.

    built = model_building.build_models(result.distances, settings, timer)
    if any(model.refined for model in built.models):
        notes["methods"] = [*notes["methods"], settings.refine]
    return dataclasses.replace(
        result, notes=notes, models=built.models, decoys=built.decoys, failures=built.failures
    )


def run_folding(
    path: Path, sequence: str | None, settings: Settings, options: BatchOptions
) -> BatchReport:
    """Folds the restraint file at `path` and saves the result, unless it is finished."""
    result = prepare_result(read_named_restraints(path, sequence), settings, path)
    directory, report = options.output_directory / result.name, BatchReport(protein_count=1)
    if directory.resolve() == path.resolve().parent:  # It holds the input.
        directory = directory.with_name(f"{result.name}_fold")
    files.remove_stale_temporaries(options.output_directory)
    if ResultDirectory(directory, result.provenance, options.overwrite, [path]).is_finished():
        report.record_skipped(directory)
    else:
        save_result(add_models(result), directory, options, report)
    return report


def save_result(result: Result, path: Path, options: BatchOptions, report: BatchReport) -> None:
    """Saves `result` in the directory `path`, and records its success or failure in `report`."""
    try:
        result.save(path, options.overwrite)
    except InputError as error:  # Another job has saved other results since the check.
        report.failures.append(str(error))
        return
    report.record_saved(path, result.verdict)
    if result.failures:
        report.failures.append(f"{path.name}: not every model could be refined")


def _replace_bounds(restraints: PairRestraints, table_path: files.PathLike) -> PairRestraints:
    query = queries.Query(restraints.name, Alignment.from_sequence(restraints.sequence))
    table = bound_formats.read_bound_table(table_path)
    table.check_proteins([query])
    bounds = table.select_bounds(query, first_residue_number=restraints.first_residue_number)
    return dataclasses.replace(restraints, bounds=bounds)
