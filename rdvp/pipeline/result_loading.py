"""Reads a result directory back into the fields of a `Result`."""

from pathlib import Path
from typing import Any, Final

import numpy as np

from rdvp.core.errors import InputError, add_error_context, format_one_line
from rdvp.core.records import Alignment, Model
from rdvp.core.secondary import Secondary
from rdvp.formats import archives, queries, text
from rdvp.formats import distances as distances_format
from rdvp.formats import models as model_formats
from rdvp.formats import secondary as secondary_format
from rdvp.pipeline import result_directory
from rdvp.pipeline.provenance import get_command
from rdvp.pipeline.settings import CHOICES, Settings
from rdvp.report.quality_summary import PredictionContext

DISTANCES_FILE: Final = "distances.npz"
ALIGNMENT_FILE: Final = "alignment.a3m"
COVERAGE_ARRAY: Final = "alignment_coverage"
"""The array of DISTANCES_FILE that holds `Result.coverage`."""
_PROVENANCE_KEYS: Final = ("input_digest", "model_digest", "model", "settings", "version")
_NOTE_KEYS: Final = "timings input_file alignment_depth kmer_digest templates methods".split()
_RESTORED_SETTINGS: Final = (*CHOICES, "decoys", "models", "seed", "region")


def read_fields(directory: Path) -> dict[str, Any]:
    """Returns the fields of the `Result` that was saved in `directory`."""
    with add_error_context(directory):
        if (summary := result_directory.read_summary(directory)) is None:
            raise InputError("is not a result directory; those are DIR/NAME for --out DIR")
        if get_command(summary) == "secondary":
            raise InputError("holds only secondary structure, from rdvp secondary")
        # Pages and plots are not read, so they may have been deleted or changed.
        for name in result_directory.find_altered_files(directory, summary):
            if Path(name).suffix in (".npz", ".pdb", ".tsv", ".a3m"):
                raise InputError(f"{name} is missing, or was altered after it was saved")
        try:
            return _read_checked_fields(directory, summary)
        except (KeyError, TypeError) as error:
            cause = format_one_line(error)
            raise InputError(f"{result_directory.SUMMARY_FILE} is malformed ({cause})") from error


def _read_checked_fields(directory: Path, summary: dict[str, Any]) -> dict[str, Any]:
    arrays = archives.read_archive(directory / DISTANCES_FILE)
    distances = distances_format.from_arrays(arrays)
    settings = {k: v for k, v in summary["settings"].items() if k in _RESTORED_SETTINGS}
    if "model" in summary:
        settings["model"] = summary["model"]

    def read_models(key: str) -> list[Model]:
        return [_read_model(directory, entry, distances.sequence) for entry in summary.get(key, [])]

    context = summary.get("context") or {"alignment_depth": summary.get("alignment_depth")}
    return {
        "name": summary["name"],
        "record": summary["record"],
        "distances": distances,
        "settings": Settings(**settings),
        "provenance": {key: summary[key] for key in _PROVENANCE_KEYS if key in summary},
        "notes": {key: summary[key] for key in _NOTE_KEYS if key in summary},
        "context": PredictionContext(**context),
        "secondary": _read_secondary(directory, summary["files"]),
        "alignment": _read_alignment(directory, summary["files"]),
        "models": read_models("models"),
        "decoys": read_models("decoys"),
        "failures": summary["failures"],
        "coverage": arrays.get(COVERAGE_ARRAY),
    }


def _read_model(directory: Path, entry: dict[str, Any], sequence: str) -> Model:
    pdb_text = text.read_text(directory / entry["file"])
    ca_lines = [line for line in pdb_text.splitlines() if line[:4] + line[12:16] == "ATOM CA "]
    b_factors = np.array([float(line[60:66]) for line in ca_lines])
    return Model(
        structure=model_formats.parse_heavy_atoms(pdb_text, sequence),
        energy=entry["energy"],
        cluster=entry["cluster"],
        # Earlier releases wrote the decoys' agreement there for an uncalibrated model.
        confidence=0 * b_factors if entry["predicted_tm"] is None else b_factors,
        predicted_tm=entry["predicted_tm"],
        refined=entry["refined"],
    )


def _read_secondary(directory: Path, file_names: list[str]) -> Secondary | None:
    table, profile = (
        text.read_text(directory / name) if name in file_names else None
        for name in (secondary_format.TABLE_FILENAME, secondary_format.PROFILE_FILENAME)
    )
    return None if table is None else secondary_format.parse_secondary(table, profile)


def _read_alignment(directory: Path, file_names: list[str]) -> Alignment | None:
    if ALIGNMENT_FILE not in file_names:
        return None
    return queries.read_query(directory / ALIGNMENT_FILE).alignment
