"""Scores folded models against a native structure."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from rdvp.core import residues
from rdvp.core.records import Backbone, Model, Structure
from rdvp.geometry import measures, ramachandran
from rdvp.metrics.models import compute_model_scores
from rdvp.refinement import clashes

CORRECT_FOLD_TM: Final = 0.5
TOP_DECOY_COUNT: Final = 5
"""`best_tm` is the highest TM-score among this many backbones, as in Li & Xu's Table 3."""


def score_models(model: Model, decoys: Sequence[Backbone], native: Backbone) -> dict[str, Any]:
    """Scores the first `model`, and the best of the ranked, unrefined `decoys`."""
    decoy_scores = [compute_model_scores(decoy, native) for decoy in decoys[:TOP_DECOY_COUNT]]
    best_tm = max(scores["tm"] for scores in decoy_scores)
    row: dict[str, Any] = {
        **decoy_scores[0],
        "best_tm": best_tm,
        "correct_fold": best_tm > CORRECT_FOLD_TM,
        "predicted_tm": model.predicted_tm,
    }
    if model.refined:
        row["backbone_tm"] = row["tm"]
        row |= compute_model_scores(model.structure.backbone, native)
        row |= _score_stereochemistry(model.structure)
    if model.predicted_tm is not None:
        for name, mask in ("resolved", native.resolved_mask), ("unresolved", ~native.resolved_mask):
            row[f"{name}_confidence"] = float(model.confidence[mask].mean()) if mask.any() else None
    return row


def _score_stereochemistry(structure: Structure) -> dict[str, float]:
    backbone = structure.backbone
    sequence = structure.sequence.replace("X", "A")
    is_glycine = residues.is_one_of(sequence, "G")
    phi = measures.compute_torsions(backbone)[0, 1:][~is_glycine[1:]]
    return {
        "clashscore": clashes.compute_clashscore(dataclasses.replace(structure, sequence=sequence)),
        "ramachandran_favoured": float(ramachandran.is_favoured(backbone).mean()),
        "positive_phi": float(np.mean(phi > 0)),
    }
