import dataclasses

import gemmi
import numpy as np
import pytest

from rdvp.core.evidence import DistanceBound
from rdvp.core.records import CB, Backbone, Model, Structure
from rdvp.folding import native
from rdvp.formats import models
from rdvp.geometry import measures, ramachandran
from rdvp.geometry.bounds import measure_bound
from rdvp.metrics.models import compute_model_scores
from rdvp.pipeline import refining
from rdvp.pipeline.settings import Settings
from rdvp.refinement import amber, clashes, stereo
from rdvp.refinement.disulfides import find_disulfides
from tests import builders

NATIVE = builders.build_hairpin()
HEAVY_ATOM_COUNTS = dict(
    zip(
        "GASCPTVILDNMEQKHFRYW",
        [4, 5, 6, 6, 7, 7, 7, 8, 8, 8, 8, 8, 9, 9, 9, 10, 11, 11, 12, 14],
        strict=True,
    )
)
TURN = builders.build_backbone(
    "ACPACA", [builders.STRAND, (-80, 120), (-60, -30), (-90, 0), (-80, -30), builders.STRAND]
)


@pytest.fixture(scope="module")
def refined():
    noise = np.random.default_rng(0).normal(0, 0.08, NATIVE.coords.shape)
    return amber.refine_backbone(Backbone(NATIVE.sequence, NATIVE.coords + noise))


def refine_as_model(backbone, bounds=()):
    model = Model(Structure.from_backbone(backbone), 0.0, 1, np.zeros(len(backbone.sequence)), None)
    restraints = dataclasses.replace(native.derive_distances(backbone), bounds=tuple(bounds))
    (refined_model,), failures = refining.refine_models([model], restraints, Settings())
    assert refined_model.refined and not failures
    return refined_model.structure


def test_a_refined_model_has_all_atoms_good_geometry_and_the_same_fold(refined):
    expected = [HEAVY_ATOM_COUNTS[letter] for letter in NATIVE.sequence]
    assert np.bincount(refined.residue).tolist() == [*expected[:-1], expected[-1] + 1]
    assert compute_model_scores(refined.backbone, NATIVE)["rmsd"] < 0.8
    assert ramachandran.is_favoured(refined.backbone).mean() > 0.9
    distances = measures.measure_points(refined.coords[:, None], refined.coords)
    assert distances[np.abs(refined.residue[:, None] - refined.residue) > 1].min() > 2.4


def test_chiral_volumes_match_the_pdb_dictionary(refined):
    """L-amino acids, (2S,3S)-isoleucine and (2S,3R)-threonine."""
    for residue in gemmi.read_pdb_string(models.format_pdb(refined))[0][0]:
        centres = [] if residue.name == "GLY" else ["CA N C CB"]
        centres += {"ILE": ["CB CA CG1 CG2"], "THR": ["CB CA OG1 CG2"]}.get(residue.name, [])
        for names in centres:
            centre, *ligands = (np.array(residue[name][0].pos.tolist()) for name in names.split())
            assert np.linalg.det(ligands - centre) == pytest.approx(2.55, abs=0.5)


def test_the_clashscore_is_low_and_rises_under_compression(refined):
    assert clashes.compute_clashscore(refined) < 10
    compressed = dataclasses.replace(refined, coords=0.85 * refined.coords)
    assert clashes.compute_clashscore(compressed) > 50


def test_stereochemistry_violations_are_reported(refined):
    assert not stereo.find_violations(refined)
    mirrored = dataclasses.replace(refined, coords=-refined.coords)
    assert "chirality" in stereo.find_violations(mirrored)[0]
    coords = refined.coords * np.where(refined.residue > 10, 1.1, 1)[:, None]
    stretched = dataclasses.replace(refined, coords=coords)
    assert "after residue 11" in stereo.find_violations(stretched)[0]


def test_close_cysteines_form_a_disulfide():
    assert find_disulfides(TURN) == [(1, 4)]
    structure = amber.refine_backbone(TURN)
    length = measures.measure_points(*structure.coords[np.array(structure.names) == "SG"])
    assert length == pytest.approx(2.04, abs=0.1)


def test_a_requested_disulfide_takes_precedence_unless_it_is_out_of_range():
    coords = np.zeros((10, 5, 3))
    coords[[0, 3, 6, 9], CB, 0] = 0, 4, -6, 30
    backbone = Backbone("CAACAACAAC", coords)
    assert find_disulfides(backbone, [DistanceBound(6, 0, 2.5, atom="SG")]) == [(0, 6)]
    assert find_disulfides(backbone, [DistanceBound(0, 9, 2.5, atom="SG")]) == [(0, 3)]


def test_refinement_forms_a_requested_disulfide_beyond_the_default_range():
    backbone = builders.build_backbone("AACAACAA", 8 * [builders.HELIX])
    assert find_disulfides(backbone) == []
    bound = DistanceBound(2, 5, 2.5, atom="SG")
    measurement = measure_bound(refine_as_model(backbone, [bound]), bound)
    assert measurement == (pytest.approx(2.04, abs=0.1), True, "SG")


def test_refinement_satisfies_a_side_chain_bound_and_ignores_a_false_one():
    backbone = builders.build_backbone("AKAAAKAAAAAAKA", 14 * [builders.HELIX])
    unrestrained = amber.refine_backbone(backbone)
    distance = measure_bound(unrestrained, DistanceBound(1, 5, 0, atom="NZ")).distance
    bounds = [DistanceBound(1, 5, distance - 1.5, atom="NZ"), DistanceBound(0, 13, 6)]
    structure = refine_as_model(backbone, bounds)
    assert [measure_bound(structure, bound).satisfied for bound in bounds] == [True, False]
    assert compute_model_scores(structure.backbone, backbone)["rmsd"] < 0.8


def test_an_unknown_residue_is_refined_and_stays_unknown():
    structure = refine_as_model(Backbone("X" + NATIVE.sequence[1:], NATIVE.coords))
    assert "CB  UNK A   1" in models.format_pdb(structure)


def test_overpacked_side_chains_are_resolved_without_threading():
    overpacked = amber.refine_backbone(Backbone(("WFYWRP" * 6)[:35], NATIVE.coords))
    assert clashes.compute_clashscore(overpacked) < 20
