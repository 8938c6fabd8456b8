"""`rdvp.score`: compares a result, or one of its files, with a native structure."""

import contextlib
import dataclasses
import functools
import logging
import operator
import os
from pathlib import Path
from typing import Any, Final

import numpy as np

from rdvp.core.distances import Distances, PairRestraints
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.estimates import PairMap
from rdvp.core.files import PathLike
from rdvp.core.records import BETA, CA, Backbone
from rdvp.formats import chains, profiles, queries, restraints, secondary, structures, text
from rdvp.geometry import measures
from rdvp.metrics import models, pairs, structural_alignment
from rdvp.pipeline import result_directory, secondary_scoring
from rdvp.pipeline.native import NativeStructure, match_chain, read_cached_structure_file
from rdvp.pipeline.result import Result
from rdvp.pipeline.secondary import SecondaryResult
from rdvp.report import page

_MODEL_EXTENSIONS: Final = (*structures.EXTENSIONS, ".ts")
_REPORTED_SCORES: Final[dict[str, tuple[Any, ...]]] = {
    "TM-score of the first model": ("tm",),
    "Its lDDT": ("models", 0, "lddt"),
    "Its GDT-TS": ("models", 0, "gdt_ts"),
    "Its RMSD (Å)": ("models", 0, "rmsd"),
    "Precision of the top L long-range contacts": ("contacts", "long", "L", "precision"),
    "Precision of the top L/5": ("contacts", "long", "L/5", "precision"),
    "Error (Å) of the long-range distances predicted under 15 Å": ("distances", "absolute_error"),
    "Secondary structure, Q3": ("secondary", "q3"),
    "Secondary structure, SOV": ("secondary", "sov"),
}
"""The title of each score in the report, and its keys in the output of `score`."""

_log = logging.getLogger(__name__)


def score(
    prediction: PathLike | Result | SecondaryResult,
    native: PathLike,
    chain: str | None = None,
    sequence: PathLike | None = None,
) -> dict[str, Any]:
    """Returns those of `contacts`, `distances`, `secondary`, `models` and `tm` that apply.

    `prediction` is a `Result`, a result directory or one file. `chain` selects the native's
    chain; the default is the best match. `sequence` is a FASTA file, for a prediction that
    holds no sequence. Models are normalised by the whole native chain, unless `sequence` or
    the result's region limits it to a span.
    """
    if not isinstance(prediction, str | os.PathLike | Result | SecondaryResult):
        raise InputError(f"prediction must be a Result or a path, got {type(prediction).__name__}")
    if not isinstance(native, str | os.PathLike):
        raise InputError(f"native must be the path of a structure, got {type(native).__name__}")
    letters = None if sequence is None else queries.read_query(sequence).alignment.sequence
    native_structure = NativeStructure(native, chain)
    if isinstance(prediction, str | os.PathLike):
        scores = _score_path(Path(prediction), native_structure, letters)
    else:
        scores = _score_result(prediction, native_structure, letters)
    if "models" in scores:
        scores["tm"] = scores["models"][0]["tm"]
    return scores


def score_backbone(
    model: Backbone, native: PathLike, chain: str | None = None, whole_chain: bool = True
) -> dict[str, Any]:
    """Returns the scores of `models.compute_model_scores` against a reference of any sequence.

    `pairing` tells how residues were paired: by `sequence`, else by `position` if the lengths
    agree, else by `structure`. A sequence match is normalised by the whole reference chain if
    `whole_chain` is set, and otherwise by the matched span.
    """
    reference = read_cached_structure_file(native, chain)
    for pairing, match_function in (
        ("sequence", chains.match_by_sequence),
        ("position", chains.match_by_position),
    ):
        if match := match_function(model.sequence, reference.chains):
            return {"pairing": pairing, **_score_model(model, match.build_backbone(whole_chain))}
    candidates = {c.backbone.sequence: c.backbone for c in reference.list_separate_chains()}
    chain_scores = [_score_by_structure(model, backbone) for backbone in candidates.values()]
    best_scores = max(chain_scores, key=lambda scores: scores["tm"] * scores["native_residues"])
    return {"pairing": "structure", **best_scores}


def _score_by_structure(model: Backbone, reference: Backbone) -> dict[str, Any]:
    model_coords = model.coords[model.resolved_mask]
    traces = model_coords[:, CA].astype(float), reference.coords[:, CA].astype(float)
    model_indices, reference_indices = structural_alignment.align_traces(*traces)
    coords = np.full_like(reference.coords, np.nan)
    coords[reference_indices] = model_coords[model_indices]
    return _score_model(Backbone(reference.sequence, coords), reference)


def _score_model(model: Backbone, native: Backbone) -> dict[str, Any]:
    """`native` may have further residues after those of `model`."""
    scores = models.compute_model_scores(model.pad_to_length(len(native.sequence)), native)
    return {"native_residues": int(native.resolved_mask.sum()), **scores}


def _score_result(
    result: Result | SecondaryResult, native: NativeStructure, sequence: str | None
) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    if isinstance(result, Result):
        if sequence not in (None, result.distances.sequence):
            raise InputError(f"{result.name}: has another sequence than the one given")
        scores |= _score_pairs(result.distances, result.distances.contact, native)
    if result.secondary:
        summary = {**result.provenance, **result.notes}
        if string_scores := secondary_scoring.score_secondary(result.secondary, native, summary):
            scores["secondary"] = string_scores
    if isinstance(result, Result) and result.models:
        whole_chain = sequence is None and not result.summary["region"]
        backbone = native.align(result.distances.sequence, whole_chain)
        scores["models"] = [
            {"file": entry["file"], **_score_model(model.structure.backbone, backbone)}
            for model, entry in zip(result.models, result.summary["models"], strict=True)
        ]
    return scores


def _score_path(path: Path, native: NativeStructure, sequence: str | None) -> dict[str, Any]:
    if path.name == result_directory.SUMMARY_FILE:
        path = path.parent
    summary = result_directory.read_summary(path if path.is_dir() else path.parent)
    whole_chain = sequence is None and not (summary or {}).get("region")
    paths = _list_result_files(path, summary) if path.is_dir() else [path]
    scores: dict[str, Any] = {}
    for path in paths:
        if text.split_name(path)[1] in _MODEL_EXTENSIONS:
            model_scores = _score_model_file(path, native, sequence, whole_chain)
            scores.setdefault("models", []).append({"file": path.name, **model_scores})
        elif not _is_secondary_file(path):
            distances, ranking = restraints.read_restraints_with_scores(path, sequence)
            sequence = distances.sequence
            scores |= _score_pairs(distances, ranking, native)
        elif string_scores := secondary_scoring.score_secondary_file(path, native, sequence):
            scores["secondary"] = string_scores
        elif len(paths) == 1:
            raise InputError(f"{native.file.path}: lacks the N, C and O atoms that DSSP needs")
    return scores


def _list_result_files(directory: Path, summary: dict[str, Any] | None) -> list[Path]:
    if summary is None:
        raise InputError(
            f"{directory}: is not a result directory; those are DIR/NAME for --out DIR"
        )
    names = [n for n in ("distances.npz", secondary.TABLE_FILENAME) if n in summary["files"]]
    names += [model["file"] for model in summary["models"]]
    return [directory / name for name in names]


def _is_secondary_file(path: Path) -> bool:
    if (extension := text.split_name(path)[1]) in (".npz", ".ss2", ".horiz"):
        return extension != ".npz"
    with add_error_context(path):
        return profiles.is_profile_text(text.read_text(path))


def _score_model_file(
    path: Path, native: NativeStructure, sequence: str | None, whole_chain: bool
) -> dict[str, Any]:
    model_file = structures.read_structure_file(path)
    if sequence is None:
        model = native.select_model_chain(model_file)
    else:
        model = match_chain(model_file, [sequence]).build_backbone()
    aligned_native = native.align(model.sequence, whole_chain)
    with add_error_context(path):
        return _score_model(model, aligned_native)


def _score_pairs(
    distances: PairRestraints, ranking: PairMap, native: NativeStructure
) -> dict[str, Any]:
    backbone = native.align(distances.sequence)
    resolved_count = int(backbone.resolved_mask.sum())
    has_beta = np.isfinite(measures.compute_atom_positions(backbone)[:, BETA, 0])
    missing_count = resolved_count - int(has_beta.sum())
    atom = "ca" if 2 * missing_count > resolved_count else "cb"
    if missing_count:
        _log.warning(
            "%s: %d of %d residues lack CB and the atoms to build it; %s",
            native.file.path,
            missing_count,
            resolved_count,
            "scoring contacts on CA atoms" if atom == "ca" else "their pairs are left out",
        )
    native_distances = measures.compute_pair_map(backbone, atom)
    scores: dict[str, Any] = {
        "length": len(native_distances),
        "resolved": resolved_count,
        "contacts": pairs.compute_contact_scores(ranking, native_distances),
    }
    if isinstance(distances, Distances) and (estimate := distances.estimates.get(atom)):
        scores["distances"] = pairs.compute_distance_scores(estimate.mean, native_distances)
    return scores


def render_scored_report(
    directory: PathLike, native: PathLike, chain: str | None, scores: dict[str, Any]
) -> str:
    """Returns the report of a result directory, with the native and `scores` added."""
    report_data = Result.load(directory).report_data
    backbone = NativeStructure(native, chain).align(report_data.sequence)
    rows = []
    for title, keys in _REPORTED_SCORES.items():
        with contextlib.suppress(KeyError, TypeError):  # A score may be absent, or None.
            rows.append((title, f"{functools.reduce(operator.getitem, keys, scores):.2f}"))
    return page.render_page(dataclasses.replace(report_data, native=backbone, scores=rows))
