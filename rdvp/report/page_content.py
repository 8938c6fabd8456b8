"""Converts a `ReportData` to the JSON that the scripts in `assets/` read."""

import base64
import dataclasses
import zlib
from collections.abc import Mapping
from typing import Any, Final

import numpy as np
from jaxtyping import Float

from rdvp.core import alphabets
from rdvp.core.distances import Distances
from rdvp.core.pair_geometry import DISTANCE_CAP
from rdvp.core.records import BETA, CA, Backbone, Model, Structure
from rdvp.core.secondary import Secondary
from rdvp.formats.models import format_pdb
from rdvp.geometry import measures, superposition
from rdvp.metrics.models import compute_residue_lddt
from rdvp.report import palettes
from rdvp.report.report_data import ReportData

MAX_MODELS: Final = 10
"""The number of models that a page holds."""

Content = dict[str, Any]


def build_content(data: ReportData) -> Content:
    """Returns the page's content. Large values are deflated and encoded as Base64."""
    shown_models = zip(data.models[:MAX_MODELS], data.pdb_texts[:MAX_MODELS], strict=True)
    return {
        "name": data.name,
        "title": data.title,
        "subtitle": data.subtitle,
        "sequence": data.sequence,
        "firstNumber": data.first_residue_number,
        "verdict": data.verdict,
        "remarks": list(data.remarks),
        "models": [_encode_model(model, pdb_text, data) for model, pdb_text in shown_models],
        "maps": _encode_maps(data),
        "secondary": data.secondary and _encode_secondary(data.secondary),
        "coverage": np.asarray(data.coverage).tolist() if data.has_homologues else None,
        "domains": list(data.domains),
        "regions": list(data.regions),
        "templates": list(data.templates),
        "bounds": list(map(_encode_bound, data.bounds)),
        "native": data.native and _encode_native(data.native),
        "scores": list(data.scores),
        "distanceCap": DISTANCE_CAP,
        "maxAlignedError": palettes.MAX_ALIGNED_ERROR,
        "confidenceBands": palettes.CONFIDENCE_BANDS,
        "colourRamps": palettes.COLOUR_RAMPS,
    }


def _encode_model(model: Model, pdb_text: str, data: ReportData) -> Content:
    backbone = model.structure.backbone
    return {
        "pdb": _compress(pdb_text.encode()),
        "states": _assign_cartoon_states(backbone),
        "confidence": _round_to_list(model.confidence, 2) if data.has_confidence else None,
        "predictedTm": model.predicted_tm,
        "energy": float(model.energy),
        "cluster": int(model.cluster),
        "refined": model.refined,
        "comparison": data.native and _compare(backbone, data.native),
    }


def _encode_bound(bound: Mapping[str, Any]) -> Content:
    """JSON has no infinity, so a bound without a maximum gets null."""
    max_distance = bound["max_distance"]
    return {**bound, "max_distance": None if max_distance == np.inf else max_distance}


def _encode_native(native: Backbone) -> Content:
    return {"betaCoords": _round_to_list(measures.compute_atom_positions(native)[:, BETA], 3)}


def _compare(model: Backbone, native: Backbone) -> Content:
    """Superposes `native` on `model`, and returns it with each residue's deviation and lDDT."""
    mask = native.resolved_mask
    rotation, shift = superposition.superpose_cores(native.coords[mask, CA], model.coords[mask, CA])
    superposed = dataclasses.replace(native, coords=native.coords @ rotation + shift)
    deviation = np.linalg.norm(superposed.coords[:, CA] - model.coords[:, CA], axis=-1)
    pdb_text = format_pdb(Structure.from_backbone(superposed))
    return {
        "pdb": _compress(pdb_text.encode()),
        "deviation": _round_to_list(deviation, 1),
        "lddt": _round_to_list(100 * compute_residue_lddt(model, native), 0),
    }


def _assign_cartoon_states(backbone: Backbone) -> str:
    """Returns H, E or C for each residue. An isolated bridge counts as coil."""
    # It loads scipy.spatial, which would delay input errors and finished batches.
    from rdvp.secondary import labels

    return alphabets.to_state3(labels.str2(backbone).replace("B", "C"))


def _encode_secondary(secondary: Secondary) -> Content:
    probabilities = _round_to_list(secondary.state3_probabilities.T, 2)
    return {
        "states": secondary.state3,
        "str2": secondary.str2,
        "probabilities": dict(zip(alphabets.STATE3, probabilities, strict=True)),
    }


def _encode_maps(data: ReportData) -> Content:
    maps = {}
    if data.restraints is not None:
        maps["contact"] = _encode_map(data.restraints.contact, decimals=2)
    if isinstance(data.restraints, Distances):
        maps["distance"] = _encode_map(data.restraints.cb_mean, decimals=1)
        maps["sigma"] = _encode_map(data.restraints.cb_sigma, decimals=1)
        maps["beyondCap"] = _encode_map(data.restraints.near < 0.5, decimals=0)
    if data.aligned_error is not None:
        maps["alignedError"] = _encode_map(data.aligned_error, decimals=1)
    return maps


def _encode_map(values: Float[np.ndarray, "residues residues"], decimals: int) -> Content:
    """Stores `values` as integers, at exactly the number of `decimals` that the page prints."""
    scale = 10**decimals
    levels = np.rint(np.multiply(values, scale, dtype=float)).clip(0, 2**16 - 1)
    levels = levels.astype("<u1" if levels.max() < 2**8 else "<u2")
    return {"scale": scale, "itemSize": levels.itemsize, "data": _compress(levels.tobytes())}


def _compress(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, level=1)).decode()


def _round_to_list(values: Float[np.ndarray, "..."], decimals: int) -> list[Any]:
    """Returns nested lists, with None for NaN."""
    rounded = values.astype(float).round(decimals).astype(object)
    rounded[np.isnan(values)] = None
    return rounded.tolist()
