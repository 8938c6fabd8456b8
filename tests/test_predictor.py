"""Checkpoints, their metadata, and the predictor that runs them."""

import dataclasses
import json
import logging
import shutil
import subprocess
import sys

import numpy as np
import pytest

from rdvp.core.distances import Scaling
from rdvp.core.errors import InputError
from rdvp.core.evidence import Evidence
from rdvp.core.records import Alignment
from rdvp.network import registry
from rdvp.network.checkpoint_directory import Checkpoint, average_calibrations, collect_digests
from rdvp.network.checkpoint_metadata import read_metadata, write_metadata
from rdvp.pipeline.predictor import Predictor
from tests import builders

VERSION_1_CONFIG = {
    "format_version": 1,
    "network": {"esm": "", "esm_width": 0, "width": 32, "blocks": 8, "least_meff": 16.0},
    "calibration": {"residue": [1, 2, 3, 4, 5, 6, 7, 8], "chain": [6, 5, 4, 3, 2, 1]},
    "scaling": [0.96, 0.878, 0.25],
    "consults_msa": True,
}


@pytest.fixture
def copy(tmp_path):
    """A modifiable copy of the checkpoint that `consults_msa` refers to."""
    return shutil.copytree(Checkpoint(registry.CONSULTED_MODEL).directory, tmp_path / "copy")


def update_metadata(directory, **changes):
    write_metadata(directory, dataclasses.replace(read_metadata(directory), **changes))


def test_version_1_metadata_is_read_and_survives_a_round_trip(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(VERSION_1_CONFIG))
    metadata = read_metadata(tmp_path)
    assert metadata.scaling == Scaling(sigma=0.96, slope=0.878, intercept=0.25)
    assert metadata.calibration.chain == (6, 5, 4, 3, 2, 1)
    assert (metadata.consults_msa, metadata.calibration_source) == (True, "own")
    assert metadata.network.least_meff == 16
    changed = dataclasses.replace(metadata, inherited_from="a", step=7, weights_path="../a/weights")
    write_metadata(tmp_path, changed)
    assert read_metadata(tmp_path) == changed


def test_an_inherited_calibration_names_the_checkpoint_that_it_was_fitted_to(copy):
    parent = read_metadata(copy)
    uncalibrated = dataclasses.replace(parent, calibration=None, scaling=Scaling())
    child = uncalibrated.inherit_calibration(parent, "parent")
    grandchild = uncalibrated.inherit_calibration(child, "child")
    assert (grandchild.calibration_source, grandchild.inherited_from) == ("inherited", "parent")
    assert (grandchild.calibration, grandchild.scaling) == (parent.calibration, parent.scaling)
    assert uncalibrated.inherit_calibration(uncalibrated, "other").calibration_source == "absent"
    assert average_calibrations([Checkpoint(copy), Checkpoint(copy, uncalibrated)]) is None


def test_digests_follow_shared_weights_and_the_consulted_checkpoint(copy, tmp_path):
    sharing = shutil.copytree(copy, tmp_path / "sharing")
    shutil.rmtree(sharing / "weights")
    update_metadata(sharing, weights_path="../copy/weights", scaling=Scaling(2.0))
    before = Checkpoint(sharing)
    assert before.digest != Checkpoint(copy).digest
    assert before.uncalibrated_digest == Checkpoint(copy).uncalibrated_digest
    (copy / "weights" / "changed").write_text("1")
    assert Checkpoint(sharing).digest != before.digest
    assert Checkpoint(sharing).uncalibrated_digest != before.uncalibrated_digest
    update_metadata(copy, consults_msa=True)
    assert collect_digests([Checkpoint(copy)])[1:] == [Checkpoint(registry.CONSULTED_MODEL).digest]


def test_a_secondary_only_checkpoint_has_no_distance_network(copy):
    (copy / "config.json").unlink()
    assert Checkpoint(copy).get_kmer_path(has_homologues=True).is_file()
    with pytest.raises(InputError, match="secondary structure only"):
        Checkpoint(copy).validate()


def test_reading_a_checkpoint_does_not_import_jax():
    code = (
        "import sys; from rdvp.network.checkpoint_directory import *; c = Checkpoint('esm');"
        "c.validate(); collect_digests([c]); sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_shallow_alignment_is_ignored_with_a_warning(copy, caplog):
    update_metadata(copy, network=dataclasses.replace(read_metadata(copy).network, least_meff=16))
    alignment = builders.build_coupled_alignment(30, 5, [], np.random.default_rng(0))
    predictor = Predictor([Checkpoint(copy)])
    with caplog.at_level(logging.WARNING, "rdvp"):
        shallow, secondary = predictor.predict(Evidence(alignment))
    assert "5.0 effective sequences (Meff), and it needs 16" in caplog.text
    assert predictor.ignored_alignment == pytest.approx((5, 16))
    single, _ = predictor.predict(Evidence(Alignment.from_sequence(alignment.sequence)))
    assert predictor.ignored_alignment is None
    np.testing.assert_array_equal(shallow.contact, single.contact)
    (secondary_only,) = predictor.predict_secondary([alignment])
    np.testing.assert_allclose(secondary_only.probabilities, secondary.probabilities, atol=1e-3)
