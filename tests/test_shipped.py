"""The shipped weights, on validation proteins."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from flax import nnx

import rdvp
from rdvp.evaluation.evaluator import Evaluator
from rdvp.evaluation.protein_selection import select_entries
from rdvp.evaluation.variation import Variation
from rdvp.features import couplings
from rdvp.folding import native, protocol
from rdvp.geometry import measures
from rdvp.metrics import pairs
from rdvp.network import registry, serialisation
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.network.checkpoint_metadata import CheckpointMetadata
from rdvp.network.config import NetworkConfig
from rdvp.network.model import Network
from rdvp.pipeline.predictor import Predictor
from tests import builders


@pytest.mark.parametrize("name", registry.SHIPPED_MODELS)
def test_each_loads_and_is_calibrated(name):
    checkpoint = Checkpoint(name)
    assert bool(checkpoint.network.config.esm) == (name == "esm")
    assert checkpoint.calibration_source == "own"


@pytest.mark.parametrize("name", registry.SHIPPED_MODELS)
def test_five_residues_whose_decoys_agree_are_no_probable_fold(name):
    whole = builders.build_hairpin()
    peptide = dataclasses.replace(whole, sequence=whole.sequence[:5], coords=whole.coords[:5])
    calibration = Checkpoint(name).calibration
    distances = dataclasses.replace(native.derive_distances(peptide), calibration=calibration)
    assert protocol.fold_decoys(distances, 8).build_model(0).predicted_tm < 0.5


def test_the_msa_model_beats_raw_couplings(data):
    evaluator, network_scores, raw_scores = Evaluator(Predictor([Checkpoint("msa")])), [], []
    for entry in select_entries(data / "families", "validation", 65, 96)[:4]:
        protein = entry.load()
        ranking = couplings.fit_couplings(protein.alignment).score
        scores = pairs.compute_contact_scores(ranking, measures.compute_pair_map(protein.native))
        raw_scores.append(scores["long"]["L"]["precision"])
        network_scores.append(evaluator.evaluate_protein(entry).scores["real"]["long_L_precision"])
    assert np.mean(network_scores) > 1.5 * np.mean(raw_scores)


def test_an_untrained_network_gains_from_consulting_unless_the_alignment_is_shallow(data, tmp_path):
    config = NetworkConfig(width=8, blocks=1, triangle_width=0, least_meff=16.0)
    network, secondary = Network(config, nnx.Rngs(0)), Checkpoint("msa").secondary_directory
    entry = select_entries(data / "families", "validation", 89, 89)[0]
    deep, shallow = [], []
    for consults in (False, True):
        metadata = CheckpointMetadata(config, consults_msa=consults)
        serialisation.save_network(
            directory := tmp_path / str(consults), network, secondary, metadata
        )
        predictor = Predictor([Checkpoint(directory)])
        scores = Evaluator(predictor, heads=["real", "discrete"]).evaluate_protein(entry).scores
        deep.append([head_scores["long_L_precision"] for head_scores in scores.values()])
        evaluation = Evaluator(predictor, variation=Variation(8)).evaluate_protein(entry)
        shallow.append(evaluation.distances["real"].contact)
    assert max(deep[0]) < 0.2 and min(deep[1]) > 0.5
    np.testing.assert_array_equal(*shallow)


def test_the_default_model_pairs_ubiquitin_s_first_and_last_strands():
    result = rdvp.predict(Path(__file__).parent / "examples/ubiquitin.fasta", models=1)
    ca = measures.compute_pair_map(result.models[0].structure.backbone, "ca")
    assert ca[3, 65] < 6 and ca[5, 67] < 6 and result.models[0].predicted_tm > 0.6
