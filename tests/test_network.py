"""The distance network: its input groups, heads, tiles and checkpoints."""

import dataclasses
import json
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

from experiments.configs import paper
from rdvp.core.errors import InputError
from rdvp.core.evidence import DistanceBound, Template
from rdvp.core.limits import ATTENTION_MAP_COUNT
from rdvp.features import coevolution
from rdvp.features.esm import EsmFeatures
from rdvp.features.esm_model import EsmActivations
from rdvp.network import inference, registry, serialisation
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import GROUPS, Features, TrainingStep, assemble_inputs
from rdvp.network.model import Network
from rdvp.training import optimiser, work_directory
from rdvp.training.config import TrainConfig
from tests import builders

FIXTURES = Path(__file__).parent / "fixtures"
SECONDARY = registry.locate_checkpoint("msa", registry.SECONDARY_DIRECTORY)
LENGTH = 21
SMALL = NetworkConfig(esm="any", esm_width=8, residue_width=16, width=16, blocks=3, head_width=16)
ALL_INPUTS = dataclasses.replace(SMALL, inputs=tuple(GROUPS), esm_layer_count=2, esm_head_count=3)


def build_random_network(config):
    """A new network's last layers are zero, which would hide what comes before them."""
    graph, state = nnx.split(nnx.eval_shape(lambda: Network(config, nnx.Rngs(0))))
    rng = np.random.default_rng(0)
    return nnx.merge(graph, jax.tree.map(lambda x: rng.normal(0, 0.1, x.shape).astype("f"), state))


@pytest.fixture(scope="module")
def features():
    rng = np.random.default_rng(0)
    alignment = builders.build_coupled_alignment(LENGTH, 40, [(2, 15)], rng)
    embedding = rng.normal(size=(LENGTH, 8)).astype(np.float16)
    maps = rng.integers(-50, 50, (LENGTH, LENGTH, ATTENTION_MAP_COUNT), np.int8)
    logit = rng.normal(size=(LENGTH, LENGTH)).astype(np.float16)
    secondary = rng.random((LENGTH, 16))
    shapes = (3, LENGTH, 8), (6, LENGTH, 4), (6, LENGTH, 4), (6, LENGTH)
    activations = EsmActivations(*(rng.normal(size=shape).astype("f") for shape in shapes))
    coords = builders.build_hairpin().coords[7 : 7 + LENGTH]
    return Features(
        alignment.sequence,
        EsmFeatures(embedding, maps, logit, activations),
        coevolution.compute_coevolution(alignment),
        secondary=secondary,
        alignment=alignment,
        templates=(Template("t", builders.sample_sequence(LENGTH, rng), coords),),
        bounds=(DistanceBound(3, 17, 10.0),),
    )


@jax.jit
def apply_trunk(network, inputs, step=None):
    return network(inputs, step)["real"][:LENGTH, :LENGTH]


def compute_pairs(config, features, size=32, fixed=False):
    inputs = assemble_inputs(features, config, size, fixed=fixed)
    return np.asarray(apply_trunk(build_random_network(config), inputs))


def build_step(recycle_count, **visible_groups):
    visible_groups = {name: np.bool(value) for name, value in visible_groups.items()}
    return TrainingStep(jax.random.key(0), np.float32(0), np.int32(recycle_count), visible_groups)


@pytest.mark.parametrize("config", [ALL_INPUTS, dataclasses.replace(SMALL, second_kernel=3)])
def test_padding_changes_nothing(features, config):
    config = dataclasses.replace(config, recycles=int(config.second_kernel == 1))
    unpadded, padded = (compute_pairs(config, features, size) for size in (LENGTH, 48))
    np.testing.assert_allclose(unpadded, padded, atol=2e-4)


def test_mixed_precision_and_rematerialisation_keep_the_gradient(features):
    def differentiate(**changes):
        network = build_random_network(config := dataclasses.replace(SMALL, **changes))
        inputs = assemble_inputs(features, config, 32)
        function = jax.grad(
            lambda n: (apply_trunk(n, inputs, build_step(0)).astype("f") ** 2).sum()
        )
        jaxpr = str(jax.make_jaxpr(function)(network))
        gradient = np.concatenate([*map(np.ravel, jax.tree.leaves(jax.jit(function)(network)))])
        return gradient, "remat" in jaxpr or "checkpoint" in jaxpr

    expected, is_plain_recomputed = differentiate()
    actual, is_recomputed = differentiate(precision="bfloat16", rematerialise=True)
    assert is_recomputed and not is_plain_recomputed
    assert 1e-4 < np.linalg.norm(actual - expected) / np.linalg.norm(expected) < 0.03


def test_each_input_group_changes_the_output(features):
    couplings, esm, template = features.coevolution, features.esm, features.templates[0]
    rows = features.alignment.rows.copy()
    rows[:, 2] = rows[::-1, 2]  # This keeps the profile, and removes the covariation.
    activations = esm.activations._replace(keys=-esm.activations.keys)
    changes = [
        {"coevolution": dataclasses.replace(couplings, blocks=-couplings.blocks)},
        {"coevolution": dataclasses.replace(couplings, profile=couplings.profile[::-1])},
        {"secondary": np.ones((LENGTH, 16))},
        {"esm": dataclasses.replace(esm, maps=-esm.maps)},
        {"esm": dataclasses.replace(esm, activations=activations)},
        {"alignment": dataclasses.replace(features.alignment, rows=rows)},
        {"templates": (dataclasses.replace(template, coords=-template.coords),)},
        {"bounds": (DistanceBound(3, 17, 20.0),)},
    ]
    original = compute_pairs(ALL_INPUTS, features)
    for change in changes:
        changed = compute_pairs(ALL_INPUTS, dataclasses.replace(features, **change))
        assert np.abs(changed - original).max() > 0.01, change


def test_a_template_is_read_up_to_a_rigid_motion(features):
    template = features.templates[0]
    moved = dataclasses.replace(template, coords=np.roll(template.coords, 1, -1) + 9)
    actual = compute_pairs(ALL_INPUTS, dataclasses.replace(features, templates=(moved,)))
    np.testing.assert_allclose(actual, compute_pairs(ALL_INPUTS, features), atol=1e-3)


def test_prediction_without_a_group_equals_training_with_it_hidden(features):
    config = dataclasses.replace(ALL_INPUTS, max_alignment_rows=64)
    sparse = Features(features.sequence, dataclasses.replace(features.esm, activations=None))
    with_rows = dataclasses.replace(sparse, esm=features.esm, alignment=features.alignment)
    inputs = assemble_inputs(with_rows, config, 32, fixed=True)
    step = build_step(0, alignment=False, esm_layers=False)
    hidden = apply_trunk(build_random_network(config), inputs, step)
    np.testing.assert_allclose(hidden, compute_pairs(config, sparse), atol=1e-4)


@pytest.mark.parametrize(
    ("head", "censored"), [("real", True), ("real", False), ("discrete", True)]
)
def test_each_head_estimates_all_six_geometry_types(features, head, censored):
    config = dataclasses.replace(SMALL, censored=censored, shared_trunk=censored)
    estimates = inference.predict_estimates(build_random_network(config), features, head)
    symmetric = {name for name, e in estimates.items() if np.allclose(e.mean, e.mean.T)}
    assert symmetric == {"cb", "ca", "omega"} and len(estimates) == 6
    assert all(e.mean.shape == (LENGTH, LENGTH) and (e.sigma > 0).all() for e in estimates.values())
    assert estimates["cb"].mean.max() <= 20


def test_the_paper_config_has_fifty_million_parameters_a_trunk():
    config = work_directory.build_config(TrainConfig, paper.get_config().to_dict()).network
    trunk = nnx.eval_shape(lambda: Network(config, nnx.Rngs(0))).trunks[0]
    assert sum(len(stack.conv.bias) for stack in trunk.pair_blocks) == 60
    assert sum(x.size for x in jax.tree.leaves(nnx.state(trunk))) == pytest.approx(50e6, 0.05)


def test_muon_takes_hidden_kernels_with_stacked_blocks_as_a_batch():
    kernels = optimiser.find_hidden_kernels(build_random_network(SMALL))
    assert kernels["trunks", 0, "pair_blocks", 1, "conv", "kernel"] == ((1, 2, 3), 4)
    assert kernels["trunks", 0, "residue_blocks", 0, "conv", "kernel"] == ((0, 1), 2)
    assert kernels["mean_head", "hidden", "kernel"] == ((0,), 1)
    assert ("mean_head", "output", "kernel") not in kernels


def test_a_checkpoint_round_trips_and_a_newer_version_is_refused(tmp_path):
    network, directory = build_random_network(ALL_INPUTS), tmp_path / "checkpoint"
    serialisation.save_network(directory, network, SECONDARY)
    loaded = serialisation.load_network(directory)
    assert loaded.config == ALL_INPUTS
    jax.tree.map(np.testing.assert_array_equal, nnx.state(loaded), nnx.state(network))
    path = directory / "config.json"
    stored = json.loads(path.read_text())
    assert stored["network"].keys() == dataclasses.asdict(ALL_INPUTS).keys()
    path.write_text(json.dumps(stored | {"network": stored["network"] | {"width": 8}}))
    with pytest.raises(InputError, match="cannot load the weights"):
        serialisation.load_network(directory)
    path.write_text(json.dumps(stored | {"format_version": 99}))
    with pytest.raises(InputError, match="newer rdvp"):
        serialisation.load_network(directory)


def test_a_version_1_checkpoint_predicts_what_version_1_did(features):
    network = serialisation.load_network(FIXTURES / "checkpoint_v1")
    expected = np.load(FIXTURES / "checkpoint_v1" / "outputs.npz")
    for head in ("real", "discrete"):
        estimates = inference.predict_estimates(network, features, head)
        np.testing.assert_allclose(estimates["cb"].mean, expected[f"{head}_mean"], atol=2e-3)
        np.testing.assert_allclose(estimates["no"].sigma, expected[f"{head}_sigma"], atol=2e-3)


def test_the_last_pass_of_training_equals_the_recycling_of_prediction(features):
    network = build_random_network(config := dataclasses.replace(SMALL, recycles=2))
    inputs = assemble_inputs(features, config, 32)
    passes = [apply_trunk(network, inputs, build_step(count)) for count in range(3)]
    np.testing.assert_allclose(passes[2], apply_trunk(network, inputs), atol=1e-4)
    assert np.abs(passes[1] - passes[0]).max() > 0.01 < np.abs(passes[2] - passes[1]).max()


def test_a_network_with_more_blocks_and_inputs_starts_with_the_same_predictions(features, tmp_path):
    serialisation.save_network(tmp_path / "start", start := build_random_network(SMALL), SECONDARY)
    inputs = (*SMALL.inputs, "templates", "bounds")
    config = dataclasses.replace(SMALL, blocks=6, residue_blocks=3, recycles=1, inputs=inputs)
    assert config.find_incompatible_fields(SMALL) == []
    assert SMALL.find_incompatible_fields(config) == ["residue_blocks", "blocks"]
    serialisation.copy_matching_weights(grown := Network(config, nnx.Rngs(1)), tmp_path / "start")
    before, after = (inference.predict_estimates(n, features)["cb"] for n in (start, grown))
    np.testing.assert_allclose([after.mean, after.sigma], [before.mean, before.sigma], atol=1e-3)
    assert before.mean[0, 1:].std() > 0.01


def test_a_crop_of_two_segments_keeps_its_pairs_and_their_separation(features):
    indices = np.r_[1:6, 12:18]
    inputs = assemble_inputs(features, ALL_INPUTS, 16, indices)
    assert (inputs.positions[inputs.residue_mask] == indices).all()
    maps = inputs.groups["esm_contacts"].maps[:11, :11]
    assert (maps == features.esm.maps[np.ix_(indices, indices)]).all()
    assert indices[inputs.groups["couplings"].block_pairs[0]].tolist() == [2, 15]
    assert indices[inputs.groups["bounds"].pairs[0]].tolist() == [3, 17]
    assert (inputs.groups["alignment"][:40, :11] == features.alignment.rows[:, indices]).all()


@pytest.mark.parametrize("head", ["real", "discrete"])
def test_tiles_give_each_pair_its_own_outputs(features, head):
    """Without blocks, a pair's outputs do not depend on the rest of its tile."""
    config = dataclasses.replace(SMALL, blocks=0, residue_blocks=0)
    whole = inference.predict_estimates(build_random_network(config), features, head)
    network = build_random_network(dataclasses.replace(config, longest_whole=10, stretch=6))
    for name, tiled in inference.predict_estimates(network, features, head).items():
        np.testing.assert_allclose(tiled.sigma, whole[name].sigma, atol=1e-3)
        np.testing.assert_allclose(np.cos(tiled.mean), np.cos(whole[name].mean), atol=1e-3)
