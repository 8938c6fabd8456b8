"""The folding and refinement stages, shared by the commands and by evaluation."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from rdvp.core.distances import PairRestraints
from rdvp.core.records import CA, Model
from rdvp.folding import protocol
from rdvp.folding.ranking import Ranking
from rdvp.geometry import superposition
from rdvp.pipeline.settings import Settings
from rdvp.pipeline.timing import StageTimer

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class BuiltModels:
    """One protein's models and decoys, best first and superposed on the first model."""

    models: list[Model]
    decoys: list[Model]
    """Before refinement: those of `models`, or all if the settings export them."""
    failures: list[str]
    """A sentence for each model that could not be refined."""
    ranking: Ranking


def build_models(
    restraints: PairRestraints, settings: Settings, timer: StageTimer | None = None
) -> BuiltModels:
    """Folds `settings.decoys` backbones, and refines the best if `settings.until` says so."""
    timer = timer or StageTimer("protein")
    with timer.measure_stage("folding"):
        ranking = protocol.fold_decoys(
            restraints, settings.decoys, settings.seed, settings.potential
        )
        model_count = min(settings.models, settings.decoys)
        decoy_count = settings.decoys if "decoys" in settings.export else model_count
        decoys = [ranking.build_model(rank) for rank in range(decoy_count)]
    models, failures = decoys[:model_count], list[str]()
    if settings.until == "refined":
        with timer.measure_stage("refinement"):
            from rdvp.pipeline import refining  # OpenMM is slow to import.

            models, failures = refining.refine_models(models, restraints, settings)
    for failure in failures:
        _log.warning("%s: refinement failed, so %s", timer.name, failure)
    reference = models[0]
    return BuiltModels(
        _superpose_models(models, reference),
        _superpose_models(decoys, reference),
        failures,
        ranking,
    )


def _superpose_models(models: Sequence[Model], reference: Model) -> list[Model]:
    """Superposes `models` on `reference`, centred and with its principal axes along x, y and z."""
    reference_trace = reference.structure.backbone.coords[:, CA]
    reference_trace = reference_trace - reference_trace.mean(0)
    principal_axes = np.linalg.svd(reference_trace, full_matrices=False)[2].T
    reference_trace = reference_trace @ (principal_axes * np.linalg.det(principal_axes))
    superposed = []
    for model in models:
        trace = model.structure.backbone.coords[:, CA]
        rotation, translation = superposition.superpose_cores(trace, reference_trace)
        superposed.append(model.apply_transform(rotation, translation))
    return superposed
