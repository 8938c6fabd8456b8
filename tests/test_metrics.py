"""Model and pair metrics, against TM-align, TMscore and direct calculation."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from rdvp.core.pair_geometry import compute_sequence_separation
from rdvp.core.records import Backbone, Structure
from rdvp.formats import models as model_formats
from rdvp.metrics import models, pairs, structural_alignment
from tests import builders


def build_native_and_model(seed):
    rng = np.random.default_rng(seed)
    torsions = np.repeat(
        np.array([builders.HELIX, builders.STRAND, (-70, 150)])[rng.integers(0, 3, 16)], 5, 0
    )
    noisy = torsions + rng.normal(0, 3 + 2 * seed, torsions.shape)
    return [builders.build_backbone("A" * 80, angles) for angles in (torsions, noisy)]


@pytest.mark.parametrize("seed", range(4))
def test_tm_score_agrees_with_tm_align(seed):
    tmtools = pytest.importorskip("tmtools")
    native, model = build_native_and_model(seed)
    traces, sequences = [c.coords[:, 1].astype(float) for c in (model, native)], 2 * ["A" * 80]
    expected = tmtools.tm_align(*traces, *sequences, alignment=sequences).tm_norm_chain2
    assert models.compute_model_scores(model, native)["tm"] == pytest.approx(expected, abs=0.01)


@pytest.mark.skipif(
    not shutil.which("TMscore"), reason="TMscore (Debian's tm-align) is not installed"
)
@pytest.mark.parametrize("seed", range(4))
def test_all_superposition_scores_agree_with_tmscore(seed, tmp_path):
    native, model = build_native_and_model(seed)
    native.coords[30:36] = model.coords[:4] = np.nan
    for name, chain in (("m", model), ("n", native)):
        (tmp_path / name).write_text(model_formats.format_pdb(Structure.from_backbone(chain)))
    output = subprocess.check_output(["TMscore", "m", "n"], cwd=tmp_path, text=True)
    scores = models.compute_model_scores(model, native)
    for key, label, tolerance in (
        ("tm", "TM-score", 0.01),
        ("rmsd", "common residues", 0.002),
        ("gdt_ts", "GDT-TS-score", 0.025),
        ("gdt_ha", "GDT-HA-score", 0.025),
    ):
        assert scores[key] == pytest.approx(
            float(re.search(label + r" *= *([\d.]+)", output)[1]), abs=tolerance
        )


def test_lddt_agrees_with_a_loop_over_pairs():
    native, model = build_native_and_model(3)
    is_preserved = []
    for i, j in zip(*np.triu_indices(80, 1), strict=True):
        expected, actual = (
            np.linalg.norm(c.coords[i, 1] - c.coords[j, 1]) for c in (native, model)
        )
        is_preserved += [
            abs(expected - actual) < threshold for threshold in (0.5, 1, 2, 4) if expected < 15
        ]
    assert models.compute_model_scores(model, native)["lddt"] == pytest.approx(
        np.mean(is_preserved), abs=1e-4
    )


def test_a_mirror_image_scores_low():
    native = builders.build_hairpin()
    assert (
        models.compute_model_scores(Backbone(native.sequence, -native.coords), native)["tm"] < 0.5
    )


def test_contact_scores_count_resolved_residues_and_missing_predictions():
    native = np.full((60, 60), 30.0)
    native[50:], native[:, 50:] = np.nan, np.nan
    native[0, 24:44] = 6
    ranking = np.full((60, 60), np.nan)
    ranking[0, 23:29], ranking[1, 30:33], ranking[0, 55] = 0.9, 0.8, 1.0
    long = pairs.compute_contact_scores(ranking, native)["long"]
    assert long["L/5"] == {"precision": 0.5, "recall": 0.25, "f1": pytest.approx(1 / 3)}
    assert long["L"]["precision"] == 0.1


def test_distance_scores_follow_the_paper():
    native = np.where(compute_sequence_separation(27) >= 24, 10.0, 5.0)
    predicted = np.full((27, 27), 20.0)
    native[0, 24], predicted[0, 24], predicted[0, 25] = 17, 14, 10.25
    assert pairs.compute_distance_scores(predicted, native) == pytest.approx(
        {
            "absolute_error": 3.25 / 2,
            "relative_error": (3 / 15.5 + 0.25 / 10.125) / 2,
            "precision": 1 / 2,
            "recall": 1 / 5,
            "f1": 2 / 7,
            "pdt": 6 / 8,
            "pha": 5 / 8,
        }
    )


def test_structural_alignment_recovers_a_deletion_and_a_shift():
    native, _ = build_native_and_model(0)
    fixed = native.coords[:, 1].astype(float)
    retained_indices = np.r_[7:40, 46:80]
    rotation = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
    moving = fixed[retained_indices] @ rotation + 5
    moving_indices, fixed_indices = structural_alignment.align_traces(moving, fixed)
    assert moving_indices.tolist() == list(range(len(moving)))
    assert fixed_indices.tolist() == retained_indices.tolist()
