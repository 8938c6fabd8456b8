"""Predicts, folds and scores one protein, through the same stages as `rdvp predict`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from rdvp.core.distances import Distances
from rdvp.core.evidence import Evidence
from rdvp.core.records import Backbone, Model
from rdvp.data.protein import Entry
from rdvp.evaluation import model_scoring
from rdvp.evaluation.observation import Observation, build_observation
from rdvp.evaluation.pair_scoring import compute_pair_scores
from rdvp.evaluation.variation import Variation
from rdvp.features import coevolution, columns
from rdvp.metrics.models import compute_model_scores
from rdvp.pipeline.model_building import build_models
from rdvp.pipeline.predictor import Predictor
from rdvp.pipeline.settings import Settings


@dataclasses.dataclass(frozen=True)
class ProteinEvaluation:
    """One protein's predictions and scores. Each dictionary is keyed by the head."""

    native: Backbone
    distances: dict[str, Distances]
    scores: dict[str, dict[str, Any]]
    first_models: dict[str, Model]
    """Empty if the evaluation stops at distances."""
    observation: Observation | None
    """Present if the real head was folded."""


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """Evaluates proteins with fixed checkpoints and settings."""

    predictor: Predictor
    settings: Settings = dataclasses.field(default_factory=lambda: Settings(until="distances"))
    """Only the folding and refinement settings are read."""
    heads: Sequence[str] = ("real",)
    variation: Variation = Variation()

    def evaluate_protein(self, entry: Entry) -> ProteinEvaluation:
        """Returns the predictions and scores of each head."""
        evidence, native = self.variation.build_evidence(entry)
        unscaled, _ = self.predictor.predict_unscaled(evidence, self.heads)
        evidence_scores = _describe_evidence(evidence, native)
        distances, scores, first_models, observation = {}, {}, {}, None
        for head in self.heads:
            distances[head] = self.predictor.scale_distances(unscaled[head], head)
            scores[head] = evidence_scores | compute_pair_scores(distances[head], native)
            if self.settings.until == "distances":
                continue
            restraints = dataclasses.replace(distances[head], bounds=evidence.bounds)
            built = build_models(restraints, dataclasses.replace(self.settings, models=1))
            first_models[head] = model = built.models[0]
            decoys = built.ranking.backbones[: self.settings.decoys]
            scores[head] |= model_scoring.score_models(model, decoys, native)
            if self.settings.until == "refined":
                scores[head]["refined"] = model.refined
            if head == "real":
                observation = build_observation(entry.group, unscaled[head], built.ranking, native)
        return ProteinEvaluation(native, distances, scores, first_models, observation)


def _describe_evidence(evidence: Evidence, native: Backbone) -> dict[str, Any]:
    """Returns the alignment's depth, the number of bounds, and the best template's accuracy."""
    alignment, meff = evidence.alignment, 1.0
    if alignment.has_homologues:
        meff = columns.compute_meff(columns.subsample_rows(alignment, coevolution.MAX_ROWS))
    scores: dict[str, Any] = {"ln_meff": float(np.log(meff))}
    if evidence.bounds:
        scores["bound_count"] = len(evidence.bounds)
    if evidence.templates:
        template = Backbone(native.sequence, evidence.templates[0].coords)
        can_superpose = np.count_nonzero(template.resolved_mask & native.resolved_mask) >= 3
        scores["template_tm"] = compute_model_scores(template, native)["tm"] if can_superpose else 0
    return scores
