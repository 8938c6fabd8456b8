"""Templates that are multiplied into the estimates of a network without a template input."""

import numpy as np
import pytest

import rdvp
from rdvp.core.evidence import Evidence, Template
from rdvp.core.pair_geometry import GEOMETRY_TYPES
from rdvp.core.records import Alignment, Structure
from rdvp.data.augmentation import mask_template
from rdvp.folding import native
from rdvp.formats import models
from rdvp.geometry import measures
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.network.template_fusion import fuse_templates
from rdvp.pipeline.predictor import Predictor
from tests import builders

HAIRPIN = builders.build_hairpin()
SEQUENCE, LENGTH = HAIRPIN.sequence, len(HAIRPIN.sequence)
STRAND = builders.build_backbone(SEQUENCE, LENGTH * [(-120, 130)])
HAIRPIN_DISTANCES = np.minimum(measures.compute_pair_map(HAIRPIN), 20)


@pytest.fixture(scope="module", params=["real", "discrete"])
def predicted(request):
    evidence = Evidence(Alignment.from_sequence(SEQUENCE))
    distances, _ = Predictor([Checkpoint("msa")]).predict_unscaled(evidence, [request.param])
    return distances[request.param]


def test_covered_pairs_follow_the_template_and_the_others_stay(predicted):
    is_covered = np.arange(LENGTH) < 25
    template = mask_template(Template("t", SEQUENCE, HAIRPIN.coords), is_covered)
    fused = fuse_templates(predicted.estimates, SEQUENCE, [template])
    before, after = (
        np.abs(estimates["cb"].mean - HAIRPIN_DISTANCES)[np.triu_indices(25, 4)].mean()
        for estimates in (predicted.estimates, fused)
    )
    assert after < 0.5 < before
    for name in GEOMETRY_TYPES:
        assert type(fused[name]) is type(predicted.estimates[name])
        assert np.isfinite(fused[name].mean).all() and np.isfinite(fused[name].sigma).all()
        expected = predicted.estimates[name].sigma[25:]
        np.testing.assert_allclose(fused[name].sigma[25:], expected, atol=0.05)


def test_a_template_of_chance_identity_changes_nothing(predicted):
    template = Template("t", LENGTH * "X", STRAND.coords)
    fused = fuse_templates(predicted.estimates, SEQUENCE, [template])
    np.testing.assert_allclose(fused["cb"].mean, predicted.cb_mean, atol=0.05)


def test_each_domain_takes_its_own_template_and_the_first_prevails():
    predicted = native.derive_distances(HAIRPIN).estimates
    first = mask_template(Template("a", SEQUENCE, STRAND.coords), np.arange(LENGTH) < 12)
    second = Template("b", SEQUENCE, 0.9 * HAIRPIN.coords)
    means = fuse_templates(predicted, SEQUENCE, [first, second])["ca"].mean
    strand, hairpin = (measures.compute_pair_map(chain, "ca") for chain in (STRAND, HAIRPIN))
    assert means[2, 6] == pytest.approx(strand[2, 6], rel=0.1) and strand[2, 6] > 2 * hairpin[2, 6]
    assert means[20, 24] == pytest.approx(0.9 * hairpin[20, 24], rel=0.02)


def test_a_template_file_decides_the_fold_and_the_verdict_names_the_calibration(tmp_path):
    (path := tmp_path / "t.pdb").write_text(models.format_pdb(Structure.from_backbone(HAIRPIN)))
    result = rdvp.predict(SEQUENCE, model="msa", template=path, until="backbone", decoys=4)
    distances = np.minimum(measures.compute_pair_map(result.models[0].structure.backbone), 20)
    assert np.abs(distances - HAIRPIN_DISTANCES).mean() < 0.5
    assert "templates" in " ".join([result.verdict, *result.remarks])
