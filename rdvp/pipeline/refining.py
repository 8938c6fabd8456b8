"""Refines models with the selected back end. A model that fails keeps its backbone."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rdvp.core.cpus import count_available_cpus
from rdvp.core.distances import PairRestraints
from rdvp.core.errors import format_one_line
from rdvp.core.evidence import DistanceBound
from rdvp.core.records import BACKBONE_ATOMS, Backbone, Model, Structure
from rdvp.folding.restraints import build_pair_potentials
from rdvp.formats.rosetta import format_constraints
from rdvp.pipeline.settings import Settings
from rdvp.refinement import amber, rosetta

Refiner = Callable[[Backbone, Sequence[DistanceBound]], Structure]


def refine_models(
    models: Sequence[Model], restraints: PairRestraints, settings: Settings
) -> tuple[list[Model], list[str]]:
    """Returns the models, refined under `restraints.bounds`, and a message for each failure."""
    if settings.refine == "pyrosetta":
        potentials = build_pair_potentials(restraints, settings.potential)
        constraints = format_constraints(potentials, restraints.sequence)
        refiner = rosetta.Refiner(constraints, settings.seed)
        results = [_refine_model(refiner, restraints.bounds, model) for model in models]
    else:
        refine = functools.partial(_refine_model, amber.refine_backbone, restraints.bounds)
        with ThreadPoolExecutor(count_available_cpus()) as pool:
            results = list(pool.map(refine, models))
    failures = [
        f"model {number} keeps only its backbone: {error}"
        for number, (_, error) in enumerate(results, 1)
        if error
    ]
    return [model for model, _ in results], failures


def _refine_model(
    refiner: Refiner, bounds: Sequence[DistanceBound], model: Model
) -> tuple[Model, str | None]:
    """Returns the refined model, or the input and an error message. X is refined as alanine."""
    backbone = model.structure.backbone
    try:
        structure = refiner(Backbone(backbone.sequence.replace("X", "A"), backbone.coords), bounds)
    except Exception as error:  # The errors of OpenMM and Rosetta have no common base class.
        return model, format_one_line(error)
    structure = dataclasses.replace(_sort_atoms(structure), sequence=backbone.sequence)
    return dataclasses.replace(model, structure=structure, refined=True), None


def _sort_atoms(structure: Structure) -> Structure:
    """Orders the atoms by residue, with the backbone atoms first."""
    backbone_rank = {name: rank for rank, name in enumerate(BACKBONE_ATOMS)}
    ranks = np.array([backbone_rank.get(name, len(BACKBONE_ATOMS)) for name in structure.names])
    order = np.lexsort((ranks, structure.residue))
    names = tuple(structure.names[index] for index in order)
    return Structure(structure.sequence, structure.residue[order], names, structure.coords[order])
