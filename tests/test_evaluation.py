"""Evaluation, its resumption and provenance, calibration, and comparison."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from scipy import special, stats

import rdvp
from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.core.records import Alignment
from rdvp.data import datasets
from rdvp.data.protein import Protein
from rdvp.evaluation import (
    accuracy_tables,
    calibration,
    model_scoring,
    runner,
    tables,
    training_history,
)
from rdvp.evaluation.calibration_fit import fit_calibration
from rdvp.evaluation.comparison import compare_evaluations
from rdvp.evaluation.evaluation_directory import Evaluation, read_evaluation
from rdvp.evaluation.evaluator import Evaluator
from rdvp.evaluation.observation import Observation
from rdvp.evaluation.protein_selection import select_entries
from rdvp.evaluation.training_history import TrainingProteins
from rdvp.evaluation.variation import Variation
from rdvp.folding.confidence import ConfidenceFeatures
from rdvp.geometry import measures
from rdvp.metrics.models import compute_model_scores
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.network.checkpoint_metadata import read_metadata, write_metadata
from rdvp.pipeline.predictor import Predictor
from rdvp.pipeline.settings import Settings
from tests import builders

FOLDING = Settings(until="backbone", decoys=8)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return builders.write_dataset(tmp_path_factory.mktemp("structures"), 12)


@pytest.fixture(scope="module")
def entries(dataset):
    return select_entries(dataset, "all", 1, 100)


@pytest.fixture
def work_directory(tmp_path):
    """A run whose final checkpoint is a copy of a shipped one."""
    directory = shutil.copytree(Checkpoint("msa").directory, tmp_path / "run/checkpoint")
    weights_path = str(Checkpoint("msa").weights_directory)
    metadata = dataclasses.replace(read_metadata(directory), step=None, weights_path=weights_path)
    write_metadata(directory, metadata)
    (directory / training_history.TRAINING_PROTEINS_FILE).unlink(missing_ok=True)
    write_rows(directory.parent / "metrics.jsonl", [{"step": 600}])
    return directory.parent


@pytest.fixture(scope="module")
def hairpin_result(entries):
    protein = dataclasses.replace(entries[0].load(), native=builders.build_hairpin())
    entry = dataclasses.replace(entries[0], load=lambda: protein)
    return Evaluator(Predictor([Checkpoint("msa")]), FOLDING).evaluate_protein(entry)


@pytest.fixture
def evaluated_names(monkeypatch, hairpin_result):
    """Replaces prediction and folding by a stored result, and records the proteins' names."""
    names = []

    def evaluate_protein(self, entry):
        names.append(entry.name)
        rng = np.random.default_rng(int(entry.name[1:]))
        observation = sample_observation(entry.group, rng)
        return dataclasses.replace(hairpin_result, observation=observation)

    monkeypatch.setattr(Evaluator, "evaluate_protein", evaluate_protein)
    return names


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def evaluate_checkpoint(checkpoint, dataset, entries, directory, settings=FOLDING):
    evaluator = Evaluator(Predictor([Checkpoint(checkpoint)]), settings)
    return runner.run_evaluation(evaluator, dataset, entries, directory, with_figures=False)


def sample_observation(group, rng, is_predictable=True):
    """Errors are 1.3 sigma, and a contact's true log-odds are 0.5 times the predicted plus 0.4."""
    residue = np.c_[rng.random((20, 7)), np.ones(20)]
    chain = np.r_[rng.random(5), 1]
    tm = 0.2 + 0.7 * (chain[0] if is_predictable else rng.random())
    pair_counts = np.full(56, 1000)
    probabilities = special.expit(0.5 * np.linspace(-6.875, 6.875, 56) + 0.4)
    counts = np.array([pair_counts, rng.binomial(pair_counts, probabilities)])
    errors = np.abs(rng.normal(0, 1.3, 200))
    features = ConfidenceFeatures(residue, chain)
    return Observation(str(group), features, residue[:, 0], tm, errors, counts)


def test_evaluation_gives_the_numbers_of_predict(hairpin_result):
    native = hairpin_result.native
    alignment = Alignment.from_sequence(native.sequence)
    expected = rdvp.predict(alignment, model="msa", until="backbone", decoys=8)
    distances, scores = hairpin_result.distances["real"], hairpin_result.scores["real"]
    for name in "contact", "cb_mean", "cb_sigma":
        np.testing.assert_array_equal(getattr(distances, name), getattr(expected.distances, name))
    model_scores = [compute_model_scores(m.structure.backbone, native) for m in expected.models]
    assert scores["tm"] == pytest.approx(model_scores[0]["tm"], abs=1e-4)
    assert scores["lddt"] == pytest.approx(model_scores[0]["lddt"], abs=1e-4)
    assert scores["best_tm"] == pytest.approx(max(s["tm"] for s in model_scores), abs=1e-4)
    assert scores["predicted_tm"] == expected.models[0].predicted_tm


@pytest.mark.parametrize(("native_index", "is_counted"), [(4, True), (5, False)])
def test_best_tm_is_among_the_top_five_decoys(hairpin_result, native_index, is_counted):
    native, model = hairpin_result.native, hairpin_result.first_models["real"]
    decoys = 6 * [builders.build_backbone(native.sequence, 35 * [builders.STRAND])]
    decoys[native_index] = native
    scores = model_scoring.score_models(model, decoys, native)
    assert scores["tm"] < 0.3
    assert scores["best_tm"] == pytest.approx(1 if is_counted else scores["tm"])
    assert scores["correct_fold"] == is_counted


def test_simulated_evidence_is_reproducible_and_as_specified(entries):
    sequence = builders.sample_sequence(100, np.random.default_rng(0))
    bundle = builders.build_backbone(sequence, 100 * [builders.HELIX])
    for start in 25, 50, 75:  # Four parallel helices, 9 Å apart.
        bundle.coords[start : start + 25] = bundle.coords[:25] + np.array([0, 0, 9 * start // 25])
    protein = dataclasses.replace(entries[0].load(), native=bundle)
    entry = dataclasses.replace(entries[0], load=lambda: protein)
    variation = Variation(links=True, template="close")
    evidence, _ = variation.build_evidence(entry)
    assert evidence.bounds == variation.build_evidence(entry)[0].bounds
    ca_map = measures.compute_pair_map(bundle, "ca")
    is_false = [ca_map[b.first_index, b.second_index] > 12 for b in evidence.bounds]
    assert (len(is_false), sum(is_false)) == (20, 2)
    assert min(b.second_index - b.first_index for b in evidence.bounds) >= 24
    assert np.nanmean(np.abs(evidence.templates[0].coords - bundle.coords)) < 2
    with pytest.raises(InputError, match="another group"):
        Variation(template="unrelated", template_sources=[entry]).build_evidence(entry)
    unrelated, _ = Variation(template="unrelated", template_sources=entries).build_evidence(entry)
    assert unrelated.templates[0].coverage <= 0.35


def test_remote_templates_are_other_members_of_the_group_under_half_identical(entries):
    rng = np.random.default_rng(0)
    sequence = builders.sample_sequence(150, rng)

    def build_entry(name, substitution_rate, group="g"):
        letters = ["A" if rng.random() < substitution_rate else letter for letter in sequence]
        protein = Protein(builders.build_backbone("".join(letters), 150 * [builders.HELIX]))
        return dataclasses.replace(entries[0], name=name, group=group, load=lambda: protein)

    query = build_entry("query", 0)
    others = [build_entry("close", 0.1), build_entry("remote", 0.6), build_entry("x", 0.6, "h")]
    variation = Variation(template="remote", template_sources=[query, *others])
    assert [t.name for t in variation.build_evidence(query)[0].templates] == ["remote"]


def test_evaluation_resumes_and_refuses_other_requests(dataset, entries, tmp_path, evaluated_names):
    evaluate_checkpoint("msa", dataset, entries[:3], tmp_path)
    evaluate_checkpoint("msa", dataset, entries[:5], tmp_path)
    assert evaluated_names == [entry.name for entry in entries[:5]]
    assert read_evaluation(tmp_path).summary["all"]["real"]["tm"]["count"] == 5
    other_settings = dataclasses.replace(FOLDING, decoys=9)
    with pytest.raises(InputError, match="differs in decoys"):
        evaluate_checkpoint("msa", dataset, entries, tmp_path, other_settings)
    changed = dataclasses.replace(entries[0], load=entries[1].load)
    with pytest.raises(InputError, match=f"results of {changed.name}, which .* has changed"):
        evaluate_checkpoint("msa", dataset, [changed, *entries[1:]], tmp_path)
    with pytest.raises(InputError, match="holds other files"):
        evaluate_checkpoint("msa", dataset, entries, dataset)
    assert len(read_evaluation(tmp_path).rows) == 5


def test_trained_on_proteins_are_left_out_of_the_headline(
    dataset, entries, work_directory, tmp_path, evaluated_names
):
    lines = f"{entries[0].name}\nrenamed\t{entries[1].load().sequence}\n{entries[2].name}\tAAAA\n"
    (work_directory / "training_proteins.txt").write_text(lines)
    content = evaluate_checkpoint(work_directory, dataset, entries, tmp_path / "out")
    evaluation = read_evaluation(tmp_path / "out")
    assert content.startswith("2 of the 12 proteins were trained on")
    assert [row["trained_on"] for row in evaluation.rows] == 2 * [True] + 10 * [False]
    summary = evaluation.summary
    assert summary["all"]["real"]["tm"]["count"] == 10
    assert (summary["checkpoint"], summary["step"]) == (str(work_directory), 600)
    assert summary["checkpoint_digest"] == Checkpoint(work_directory).digest
    assert summary["dataset"] == str(dataset)


def test_a_version_1_work_directory_stands_for_its_training_split(dataset, work_directory):
    entries = datasets.list_entries(dataset)
    listing = repr([(e.name, 35, e.split, e.group, False) for e in entries])
    record = {"data set": files.compute_digest(listing.encode())}
    (work_directory / "run.json").write_text(json.dumps(record))
    assert len(TrainingProteins.read(Checkpoint(work_directory), entries).names) == 11
    assert not TrainingProteins.read(Checkpoint(work_directory), entries[1:]).is_recorded


def test_steps_are_located_by_number_and_by_validation_loss(work_directory):
    for step in 250, 500:
        (work_directory / "states" / str(step)).mkdir(parents=True)
    losses = {100: 0.1, 250: 1.0, 500: 1.0, 600: 2.0}  # Step 100 was not saved.
    rows = [{"step": step, "validation_loss": loss} for step, loss in losses.items()]
    write_rows(work_directory / "metrics.jsonl", rows)
    assert training_history.locate_step(work_directory, "best").name == "500"
    assert training_history.locate_step(work_directory, "600").name == "checkpoint"
    with pytest.raises(InputError, match="must be 250, 500, 600, best or all, got 7"):
        training_history.locate_step(work_directory, "7")


def test_a_subset_file_selects_proteins_and_names_unknown_ids(dataset, tmp_path):
    subset = tmp_path / "ids.txt"
    subset.write_bytes("\ufeff# ids\r\np3 \r\n\r\np7".encode())
    assert [e.name for e in select_entries(dataset, "all", 1, 100, subset)] == ["p3", "p7"]
    subset.write_text("p3\np99\n")
    with pytest.raises(InputError, match="'p99' is not a protein"):
        select_entries(dataset, "all", 1, 100, subset)


def test_calibration_recovers_the_scaling_and_is_cross_validated():
    rng = np.random.default_rng(0)
    fit = fit_calibration([sample_observation(group, rng) for group in range(60)])
    assert fit.scaling == pytest.approx((1.3, 0.5, 0.4), abs=0.04)
    assert fit.report["within_1_sigma"] == pytest.approx(0.683, abs=0.02)
    assert fit.report["tm_correlation"] > 0.98
    reliability = np.array(list(fit.report["contacts_predicted_and_true"].values()))
    assert reliability.shape == (6, 2)
    np.testing.assert_allclose(*reliability.T, atol=0.01)
    # Six weights would fit 12 proteins of pure noise with a correlation of about 0.65.
    noise = [2 * [sample_observation(group, rng, False) for group in range(12)] for _ in range(6)]
    assert np.mean([fit_calibration(sample).report["tm_correlation"] for sample in noise]) < 0.3


def test_calibration_from_an_evaluation_equals_a_direct_one(
    dataset, entries, work_directory, tmp_path, evaluated_names
):
    evaluate_checkpoint(work_directory, dataset, entries, tmp_path / "out")
    report = calibration.calibrate_from_evaluations(work_directory, [tmp_path / "out"])
    stored = Checkpoint(work_directory).metadata
    assert len(evaluated_names) == 12
    assert stored.scaling == pytest.approx((1.3, 0.5, 0.4), abs=0.06)
    assert calibration.calibrate_checkpoint(work_directory, entries) == report
    assert Checkpoint(work_directory).metadata == stored

    network = dataclasses.replace(stored.network, least_meff=123.0)
    write_metadata(work_directory / "checkpoint", dataclasses.replace(stored, network=network))
    with pytest.raises(InputError, match="not an evaluation of the weights"):
        calibration.calibrate_from_evaluations(work_directory, [tmp_path / "out"])


def test_calibration_resumes(entries, work_directory, evaluated_names, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(calibration, "fit_calibration", lambda observations: 1 / 0)
        calibration.calibrate_checkpoint(work_directory, entries[:10])
    assert calibration.calibrate_checkpoint(work_directory, entries)["proteins"] == 12
    assert len(evaluated_names) == 12


def test_calibration_never_uses_test_proteins(
    dataset, entries, work_directory, tmp_path, evaluated_names
):
    test_entries = [dataclasses.replace(entry, split="test") for entry in entries]
    evaluate_checkpoint(work_directory, dataset, test_entries, tmp_path / "out")
    with pytest.raises(InputError, match="only training or test proteins"):
        calibration.calibrate_from_evaluations(work_directory, [tmp_path / "out"])


def build_evaluation(directory, values):
    scores = ({"tm": v, "capped_error": v, "long_L/5_precision": None} for v in values)
    rows = [{"name": f"p{i}", "head": "real", "length": 50, **s} for i, s in enumerate(scores)]
    return Evaluation(directory, {}, rows)


def test_comparison_matches_scipy_s_paired_test(tmp_path):
    rng = np.random.default_rng(0)
    first = rng.random(12)
    second = first + rng.normal(0.05, 0.02, 12)
    baseline = build_evaluation(tmp_path / "a", first.tolist())
    candidate = build_evaluation(tmp_path / "b", [*second.tolist(), 0.9])
    candidate.rows[0]["trained_on"] = True
    candidate.rows.reverse()
    content = compare_evaluations([baseline, candidate, baseline], tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    expected = stats.ttest_rel(second[1:], first[1:]).confidence_interval()
    assert summary["differences"]["tm"]["interval"] == pytest.approx(expected, abs=1e-4)
    assert summary["differences"]["tm"]["mean"] == pytest.approx(np.mean(expected), abs=1e-4)
    verdicts = [line.split("|")[-2].strip() for line in content.splitlines() if " to " in line]
    assert verdicts == ["A", "B", "undecided", "undecided"]  # An error, and then the TM-score.
    assert {"scatter.png", "scatter_3.png"} < {path.name for path in (tmp_path / "out").iterdir()}


def test_comparison_does_not_pair_different_proteins_of_one_name(tmp_path):
    evaluations = [build_evaluation(tmp_path / name, [0.5]) for name in "ab"]
    for evaluation in evaluations:
        evaluation.rows[0]["native_digest"] = evaluation.directory.name
    with pytest.raises(InputError, match="share no protein"):
        compare_evaluations(evaluations, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_accuracy_table_replaces_only_its_marked_block(tmp_path):
    first = build_evaluation(tmp_path / "a", [0.2, 0.4, 0.9])
    second = build_evaluation(tmp_path / "b", [0.3, 0.7])
    table = accuracy_tables.format_score_table({"a": first, "b": second}, paired=True)
    assert table.endswith("| b | 2 |  | 0.500 ± 0.200 |  | 0.200 ± 0.100 |\n")
    page = "<!-- table: x -->\nold\n<!-- end -->\ntext\n<!-- table: y -->\nold\n<!-- end -->\n"
    assert accuracy_tables.replace_table(page, "x", table) == page.replace("old", f"\n{table}", 1)
    with pytest.raises(InputError, match="table: z"):
        accuracy_tables.replace_table(page, "z", table)


def test_means_have_the_textbook_standard_error():
    values = np.random.default_rng(0).random(9)
    means = tables.compute_means([{"x": value, "name": "p"} for value in values] + [{"x": None}])
    expected = {"mean": values.mean(), "se": stats.sem(values), "count": 9}
    assert means == {"x": pytest.approx(expected, abs=1e-5)}
