import dataclasses

import jax
import numpy as np
import pytest

import rdvp
from rdvp.core.distances import Calibration, Distances
from rdvp.core.estimates import Estimate
from rdvp.core.evidence import DistanceBound
from rdvp.core.pair_geometry import GEOMETRY_TYPES, ORIENTATION_NAMES
from rdvp.core.records import CA, Backbone, C, O, Structure
from rdvp.data import datasets
from rdvp.folding import chain, frames, native, potentials, protocol, ranking, restraints
from rdvp.folding.config import FoldingConfig
from rdvp.folding.energy import energy
from rdvp.folding.mds_initialisation import initialise_by_mds
from rdvp.formats import rr, structures
from rdvp.geometry import measures
from rdvp.geometry.bounds import measure_bound
from rdvp.metrics.models import compute_model_scores
from tests import builders

NATIVE = builders.build_hairpin()
EXACT = native.derive_distances(NATIVE)


def fold_best(source, **keywords):
    return protocol.fold_decoys(source, 8, **keywords).backbones[0]


def compute_rmsd(model, target=NATIVE):
    return compute_model_scores(model, target)["rmsd"]


def build_first_start(distances):
    start = frames.framed_starts(distances, 1, np.random.default_rng(0))
    return Backbone(distances.sequence, chain.compute_coordinates(start)[0])


def replace_bounds(source, bounds):
    return dataclasses.replace(source, bounds=tuple(bounds))


def check_bounds(backbone, bounds):
    return [measure_bound(Structure.from_backbone(backbone), bound).satisfied for bound in bounds]


def test_the_harmonic_potential_matches_the_paper():
    def tabulate(name, mean, sigma):
        estimate = Estimate(np.array([mean]), np.array([sigma]))
        return potentials.tabulate_estimate("harmonic", GEOMETRY_TYPES[name], estimate)[0]

    expected = ((np.minimum(potentials.compute_knots(GEOMETRY_TYPES["cb"]), 19) - 9) / 2) ** 2
    np.testing.assert_allclose(2 * tabulate("cb", 9.0, 2.0), expected - expected[-1], atol=1e-4)
    periodic = tabulate("omega", np.pi, 1.0)
    np.testing.assert_allclose(periodic, periodic[::-1], atol=1e-4)


def test_the_gradient_matches_finite_differences_under_jit_and_vmap():
    bounds = DistanceBound(0, 20, 6), DistanceBound(3, 9, 60, 40, "CB")
    rng, packed = np.random.default_rng(0), restraints.pack(replace_bounds(EXACT, bounds))
    start = restraints.pad_chain(initialise_by_mds(EXACT, 1, rng), packed)

    def compute_total(x):
        return energy(x, packed, 0.1).sum()

    gradient = np.asarray(jax.jit(jax.grad(compute_total))(start))
    steps = 0.02 * (gradient * rng.uniform(0, 2, (4, *start.shape)) / np.linalg.norm(gradient))
    totals = jax.jit(jax.vmap(compute_total))(np.r_[start + steps, start - steps])
    forward, backward = totals.reshape(2, 4)
    expected = (steps * gradient).sum((1, 2, 3, 4))
    np.testing.assert_allclose((forward - backward) / 2, expected, rtol=0.03)


def test_perturb_torsions_changes_only_phi_and_psi():
    rng = np.random.default_rng(0)
    start = initialise_by_mds(EXACT, 1, rng)
    angles = rng.uniform(-0.5, 0.5, (2, 1, len(NATIVE.sequence)))
    old, new = (
        measures.compute_torsions(Backbone(NATIVE.sequence, chain.compute_coordinates(c)[0]))
        for c in (start, chain.perturb_torsions(start, angles))
    )
    np.testing.assert_allclose(np.sin(new - old)[:2, 1:-1], np.sin(angles[:, 0, 1:-1]), atol=0.01)
    np.testing.assert_allclose(np.cos(new[2, 1:-1]), -1, atol=1e-3)


@pytest.mark.parametrize("potential", ["spline", "harmonic", "gaussian"])
def test_native_restraints_recover_the_native(potential):
    assert compute_rmsd(fold_best(EXACT, potential=potential)) < 0.5


def test_the_seed_determines_the_decoys():
    first, repeat, other = (protocol.fold_decoys(EXACT, 8, seed).energies for seed in (1, 1, 2))
    assert first.tolist() == repeat.tolist() != other.tolist()


def test_the_config_sets_the_energy_weights_and_the_decoy_count():
    weights = FoldingConfig().energy_weights._replace(hydrogen_bond=0)
    config = FoldingConfig(energy_weights=weights, min_decoys=12)
    energies = protocol.fold_decoys(EXACT, 1, config=config).energies
    assert len(energies) == 12
    assert energies[0] > protocol.fold_decoys(EXACT, 1).energies[0] + 20 * 6


@pytest.mark.parametrize("handedness", [1, -1])
def test_exact_angles_give_the_structure_without_minimisation(handedness):
    """With the mirrored trace, an initialisation that assumes a handedness fails."""
    ca, to_oxygen = NATIVE.coords[:, CA], NATIVE.coords[:, O] - NATIVE.coords[:, C]
    variables = chain.build_chain(handedness * ca[None], handedness * to_oxygen[None])
    target = Backbone(NATIVE.sequence, chain.compute_coordinates(variables)[0])
    assert compute_rmsd(build_first_start(native.derive_distances(target)), target) < 0.4


def test_initialisation_ignores_wrong_angles_with_a_large_sigma():
    rng, estimates = np.random.default_rng(0), dict(EXACT.estimates)
    is_wrong = rng.random(EXACT.contact.shape) < 0.3
    for name in sorted(ORIENTATION_NAMES):
        mean = np.where(is_wrong, rng.uniform(0, np.pi, is_wrong.shape), estimates[name].mean)
        estimates[name] = Estimate(mean, np.where(is_wrong, 1.5, 0.2))
    distances = Distances.from_estimates(NATIVE.sequence, estimates)
    assert compute_rmsd(build_first_start(distances)) < 0.5


@pytest.mark.parametrize("potential", ["spline", "harmonic"])
def test_unrestrained_residues_stay_in_the_chain(potential):
    coords = NATIVE.coords.copy()
    coords[:3] = coords[10:12] = np.nan
    incomplete = Backbone(NATIVE.sequence, coords)
    best = fold_best(native.derive_distances(incomplete), potential=potential)
    spacing = np.linalg.norm(np.diff(best.coords[:, CA], axis=0), axis=1)
    np.testing.assert_allclose(spacing, chain.CA_STEP, atol=0.15)
    assert compute_rmsd(best, incomplete) < 0.5


def test_distances_alone_give_the_right_handedness():
    distances = Distances.from_estimates(NATIVE.sequence, {"cb": EXACT.estimates["cb"]})
    assert compute_rmsd(fold_best(distances)) < 1.5


def test_clusters_form_around_their_best_decoy():
    tm_scores = [[1, 0.3, 0.9, 0.3], [0.3, 1, 0.85, 0.9], [0.9, 0.85, 1, 0.3], [0.3, 0.9, 0.3, 1]]
    assert ranking.cluster_decoys(np.array(tm_scores), 0.8).tolist() == [1, 2, 1, 2]


def test_confidence_is_zero_without_a_calibration():
    """Identical decoys agree perfectly, which must not be reported as accuracy."""
    contacts = rr.parse_contacts("3 30 0.9").build_restraints(NATIVE.sequence)
    calibrated = dataclasses.replace(EXACT, calibration=Calibration(8 * (0.0,), 6 * (0.0,)))
    *uncalibrated_models, calibrated_model = (
        ranking.Ranking(source, np.array(8 * [NATIVE.coords]), np.zeros(8)).build_model(0)
        for source in (contacts, EXACT, calibrated)
    )
    for model in uncalibrated_models:
        assert model.confidence.tolist() == 35 * [0] and model.predicted_tm is None
    assert calibrated_model.confidence.tolist() == 35 * [50]
    assert calibrated_model.predicted_tm == 0.5


def test_real_natives_are_recovered_with_their_handedness(data):
    entries = datasets.list_entries(data / "chains")
    for entry in [e for e in entries if e.split == "validation" and 100 <= e.length <= 128][:3]:
        target = entry.load().native
        assert compute_model_scores(fold_best(native.derive_distances(target)), target)["tm"] > 0.95


def test_a_trrosetta_prediction_folds_to_the_native_without_an_accuracy_claim(data):
    directory = data / "formats"
    result = rdvp.fold(directory / "trrosetta_1guuA.npz", directory / "1guuA.fasta", models=1)
    (model,) = result.models
    target = structures.read_backbone(directory / "1guuA.pdb", result.distances.sequence)
    assert compute_model_scores(model.structure.backbone, target)["tm"] >= 0.85
    assert model.predicted_tm is None and not model.confidence.any()


def test_shared_curves_approximate_the_pairs_own_curves():
    start = initialise_by_mds(EXACT, 4, np.random.default_rng(0))
    exact, shared = (
        restraints.pack(EXACT, config=FoldingConfig(listed_pairs_per_residue=count))
        for count in (64, 12)
    )
    assert shared.curve_index.max() < 0.8 * exact.curve_index.max()
    expected, actual = (
        jax.jit(energy)(restraints.pad_chain(start, packed), packed, 0.01)
        for packed in (exact, shared)
    )
    np.testing.assert_allclose(actual, expected, rtol=0.03)


def test_the_neighbour_list_gives_the_dense_energy_and_gradient():
    """In an extended chain, the contact of the termini acts far beyond the cutoff."""
    extended = builders.build_backbone(90 * "A", 90 * [builders.STRAND]).coords[None]
    variables = chain.build_chain(extended[:, :, CA], extended[:, :, O] - extended[:, :, C])
    contacts = rr.parse_contacts("2 88 0.9\n40 47 0.5").build_restraints(90 * "A")
    config = FoldingConfig(listed_pairs_per_residue=8)
    dense = restraints.pack(contacts, config=config)
    tiled = restraints.pack(contacts, config=dataclasses.replace(config, max_dense_length=0))
    assert dense.long_range_mask is None and np.triu(tiled.long_range_mask).sum() == 2
    evaluate = jax.jit(jax.value_and_grad(lambda *arguments: energy(*arguments).sum()))
    expected, actual = (
        evaluate(restraints.pad_chain(variables, packed), packed) for packed in (dense, tiled)
    )
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-5)
    np.testing.assert_allclose(actual[1], expected[1], atol=0.01)


def build_local_distances():
    """Returns the restraints within each helix, which leave the helices' positions open."""
    coords = NATIVE.coords.copy()
    coords[14:20] = np.nan
    coords[20:] += 500
    helices = Backbone(NATIVE.sequence, coords)
    estimates = dict(native.derive_distances(helices).estimates)
    is_far = ~(measures.compute_pair_map(helices) < 100)
    for name in ("cb", "ca", "no"):
        estimates[name] = estimates[name].mark_unpredicted(is_far)
    return Distances.from_estimates(NATIVE.sequence, estimates)


@pytest.mark.parametrize(
    "bounds",
    [
        [DistanceBound(1, 33, 7), DistanceBound(8, 26, 6, atom="CB")],
        [DistanceBound(0, 34, 38, 35)],
        [DistanceBound(0, 34, np.inf, 45)],
    ],
    ids=["upper", "range", "lower"],
)
def test_bounds_determine_what_the_prediction_leaves_open(bounds):
    distances = build_local_distances()
    assert not all(check_bounds(fold_best(distances), bounds))
    assert all(check_bounds(fold_best(replace_bounds(distances, bounds)), bounds))


def test_a_false_bound_does_not_distort_a_confident_prediction():
    ca_distance = measures.compute_pair_map(NATIVE, "ca")
    bounds = [DistanceBound(3, 30, ca_distance[3, 30] + 2), DistanceBound(0, 16, 6)]
    best = fold_best(replace_bounds(EXACT, bounds))
    assert check_bounds(best, bounds) == [True, False]
    assert compute_rmsd(best) < 0.6


def test_precompilation_covers_folding_with_bounds(caplog):
    protocol.precompile_minimiser(35, 8, bound_count=1)
    for thread in protocol._compilation_threads.values():
        thread.join()
    with jax.log_compiles():
        fold_best(replace_bounds(EXACT, [DistanceBound(0, 9, 30)]))
    assert not [message for message in caplog.messages if "XLA compilation" in message]
