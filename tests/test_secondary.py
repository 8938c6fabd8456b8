"""`rdvp secondary` and `rdvp kmers`, and the training and evaluation of their models."""

import csv
import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rdvp
from rdvp.core import alphabets
from rdvp.core.alphabets import STATE3, STR2
from rdvp.core.records import Structure
from rdvp.core.secondary import Profile
from rdvp.data import datasets, secondary_examples
from rdvp.evaluation import secondary_evaluation
from rdvp.formats import models
from rdvp.metrics import secondary_structure
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.secondary import decoding, labels, prediction
from rdvp.secondary.config import ProfileConfig
from rdvp.secondary.inputs import SecondaryInputs
from rdvp.secondary.likelihood import KmerConfig
from rdvp.training.secondary_loop import SecondaryConfig, train_secondary_model
from tests import builders

NATIVE = builders.build_hairpin()
ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.fasta").write_text(f">p\n{NATIVE.sequence}\n")
    Path("native.pdb").write_text(models.format_pdb(Structure.from_backbone(NATIVE)))


def read_table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines(), delimiter="\t"))


def write_ss2(path, sequence, probabilities):
    lines = ["# PSIPRED VFORMAT", ""]
    for number, (residue, row) in enumerate(zip(sequence, probabilities, strict=True), 1):
        lines.append(
            f"{number} {residue} {STATE3[row.argmax()]} {' '.join(map(str, row.round(3)))}"
        )
    Path(path).write_text("\n".join(lines) + "\n")


def test_predict_and_secondary_write_equal_files_that_score_reads(cli):
    assert cli("secondary", "p.fasta", "--out=a", "--model=msa")[0] == 0
    assert cli("predict", "p.fasta", "--out=b", "--model=msa", "--until=distances")[0] == 0
    rows = read_table("a/p/secondary.tsv")
    assert rows == read_table("b/p/secondary.tsv") and len(rows) == 35
    assert list(rows[0])[:7] == "position residue str2 dssp8 state3 accessibility p_A".split()
    for row in rows:
        assert sum(float(row[f"p_{letter}"]) for letter in STR2) == pytest.approx(1, abs=1e-3)
        assert 0 <= float(row["accessibility"]) <= 1

    scores = json.loads(cli("score", "a/p", "--native=native.pdb")[1])["secondary"]
    assert scores == rdvp.score("b/p", "native.pdb")["secondary"]
    str2 = "".join(row["str2"] for row in rows)
    assert scores["q13"] == secondary_structure.compute_accuracy(str2, labels.str2(NATIVE))
    assert scores["q3"] > 0.7 and 0 < scores["marginal_probability"] < scores["probability"] < 1
    ss2_scores = rdvp.score("a/p/secondary.ss2", "native.pdb")["secondary"]
    assert ss2_scores["q3"] == scores["q3"] and "q8" not in ss2_scores


@pytest.mark.parametrize("input_type", ["sequence", "alignment"])
def test_evaluation_equals_the_score_of_the_command(cli, input_type):
    os.mkdir("dataset")
    shutil.copy("native.pdb", "dataset/p.pdb")
    rows = builders.sample_homologues(NATIVE.sequence, 30, 0.6, np.random.default_rng(0))
    Path("dataset/p.a3m").write_text("".join(f">p\n{row}\n" for row in [NATIVE.sequence, *rows]))
    path = "p.fasta" if input_type == "sequence" else "dataset/p.a3m"
    assert cli("secondary", path, "--out=out", "--model=msa")[0] == 0
    expected = rdvp.score("out/p", "native.pdb")["secondary"]

    examples = secondary_evaluation.load_examples(datasets.list_entries(Path("dataset")))
    score_rows = list(secondary_evaluation.evaluate_checkpoint(Checkpoint("msa"), examples))
    (actual,) = (row for row in score_rows if row[1:3] == (input_type, "default"))
    for name in ("sov", "q3", "q8", "q13"):
        assert actual.string_scores[name]["mean"] == pytest.approx(expected[name], abs=1e-4)
    assert actual.statistics["probability"] == pytest.approx(expected["probability"], abs=2e-3)
    assert f"| msa | {input_type} | default | 1 |" in secondary_evaluation.format_rows("", [actual])


def test_evaluation_reads_a_table_of_dssp_states():
    dssp8 = rdvp.predict_secondary(NATIVE.sequence, model="msa").secondary.dssp8
    path = Path("table.tsv")
    path.write_text(f"sequence\tdssp8\n{NATIVE.sequence}\t{dssp8[:-7]}{7 * 'B'}\n")
    examples = secondary_evaluation.read_table_examples(path)
    *_, row = secondary_evaluation.evaluate_checkpoint(Checkpoint("msa"), examples)
    assert row.string_scores["q8"]["mean"] == 28 / 35 and "q13" not in row.string_scores
    path.write_text(f"sequence\tdssp8\n{NATIVE.sequence}\t{dssp8[1:]}\n")
    with pytest.raises(rdvp.InputError, match="table.tsv: line 2"):
        secondary_evaluation.read_table_examples(path)


def test_batch_of_a_thousand_sequences_continues_after_an_invalid_record(cli):
    rng = np.random.default_rng(0)
    sequences = [builders.sample_sequence(length, rng) for length in rng.integers(20, 60, 1000)]
    records = "".join(f">s{index}\n{sequence}\n" for index, sequence in enumerate(sequences))
    Path("many.fa").write_text(">bad\nMK\n" + records)
    status, _, log = cli("secondary", "many.fa", "--out=out", "--model=msa")
    assert status == 1 and "1 of 1001" in log[-1]
    assert len(list(Path("out").glob("*/secondary.tsv"))) == 1000

    single = rdvp.predict_secondary(sequences[777], model="msa").secondary
    rows = read_table("out/s777/secondary.tsv")
    assert "".join(row["residue"] for row in rows) == sequences[777]
    helix_probabilities = single.probabilities[:, STR2.index("H")]
    np.testing.assert_allclose([float(row["p_H"]) for row in rows], helix_probabilities, atol=2e-4)


def test_isolated_states_of_an_external_profile_are_removed():
    states = alphabets.encode_string("CCCCHCCCCCHHHHHEHHHHHCCCC", STATE3)
    profile = Profile(25 * "A", STATE3, 0.15 + 0.55 * np.eye(3)[states])
    secondary = rdvp.predict_secondary(profile).secondary
    assert secondary.state3 == "CCCCCCCCCCHHHHHHHHHHHCCCC"
    assert np.isnan(secondary.accessibility).all()


def test_psipred_files_keep_their_residues_and_most_states(cli, data):
    def read_columns(path):
        return np.array([line.split()[:3] for line in Path(path).read_text().splitlines()[2:]])

    for name in ("1CRN", "3e7u", "example"):
        path = data / f"formats/{name}.ss2"
        assert cli("secondary", path, "--out=out")[0] == 0
        is_equal = read_columns(path) == read_columns(f"out/{name}/secondary.ss2")
        assert is_equal[:, :2].all() and is_equal[:, 2].mean() > 0.75


@pytest.mark.parametrize("flags", [("--k=3",), ("--method=log_odds", "--k=2")])
def test_fitted_kmer_model_corrects_a_biased_predictor(cli, flags):
    """This predictor ranks coil above helix even in helices."""
    rng = np.random.default_rng(0)
    is_helix = np.array(list(alphabets.to_state3(labels.str2(NATIVE)))) == "H"
    probabilities = np.where(is_helix[:, None], [0.5, 0.4, 0.1], [0.9, 0.02, 0.08])
    os.mkdir("mine")
    for index in range(16):
        noisy = probabilities * rng.uniform(0.9, 1.1, probabilities.shape)
        write_ss2(f"mine/{index}.ss2", NATIVE.sequence, noisy / noisy.sum(1, keepdims=True))
        shutil.copy("native.pdb", f"mine/{index}.pdb")
    assert cli("kmers", "mine", "--out=mine.npz", *flags)[0] == 0
    assert cli("secondary", "mine/0.ss2", "--out=out", "--crf=mine.npz")[0] == 0
    before = rdvp.score("mine/0.ss2", "native.pdb")["secondary"]
    after = rdvp.score("out/0", "native.pdb")["secondary"]
    assert before["q3"] < 0.3 and after["q3"] > 0.85 and after["probability"] > 0.5
    assert "is for profiles" in cli("secondary", "p.fasta", "--out=o", "--crf=mine.npz")[2][-1]
    os.remove("mine/3.pdb")
    assert "3.ss2: has no PDB" in cli("kmers", "mine", "--out=other.npz")[2][-1]


def test_paper_networks_have_four_layers_and_a_receptive_field_of_27():
    model = Checkpoint("msa").secondary_model
    sequence = builders.sample_sequence(61, np.random.default_rng(0))
    mutant = sequence[:30] + ("P" if sequence[30] != "P" else "A") + sequence[31:]
    first, second = model.predict_profiles([SecondaryInputs(sequence), SecondaryInputs(mutant)])
    is_changed = np.abs(first.str2 - second.str2).max(1) > 1e-6
    assert np.flatnonzero(is_changed).tolist() == [*range(17, 44)]
    assert len(model.networks["sequence"][0].convolutions) == 4


def test_shipped_kmer_model_improves_on_its_profiles(data):
    entries = datasets.list_entries(data / "chains")
    proteins = [entry.load() for entry in [e for e in entries if e.split == "validation"][:60]]
    inputs = [SecondaryInputs(protein.sequence, protein.profile) for protein in proteins]
    results = prediction.predict_from_inputs([Checkpoint("msa").secondary_model], {"": inputs})
    profile_strings = decoding.decode_argmax([result.profile.probabilities for result in results])
    true = "?".join(labels.str2(protein.native) for protein in proteins)
    before = secondary_structure.compute_string_scores("C".join(profile_strings), true)
    after = secondary_structure.compute_string_scores("C".join(r.str2 for r in results), true)
    assert after["q3"] > max(0.78, before["q3"]) and after["sov"] > before["sov"] + 0.018


def test_each_network_is_trained_without_its_fold(tmp_path, monkeypatch):
    dataset = builders.write_dataset(tmp_path / "dataset", 9)
    config = SecondaryConfig(
        network=ProfileConfig(tracks=("sequence",), width=8, kernels=(3, 3)),
        kmers=KmerConfig(k=2, lengths=False, steps=20),
        steps=60,
        batch_residues=128,
        learning_rate=0.03,
    )
    folds_by_step, sample_batch = [], secondary_examples.sample_batch

    def record_folds(proteins, *arguments):
        folds_by_step.append({config.network.assign_fold(p.entry.group) for p in proteins})
        return sample_batch(proteins, *arguments)

    monkeypatch.setattr(secondary_examples, "sample_batch", record_folds)
    checkpoint = train_secondary_model(config, dataset, tmp_path / "run")
    all_folds = set.union(*folds_by_step)
    assert len(all_folds) > 1
    assert folds_by_step == [all_folds - {fold} for fold in range(3) for _ in range(config.steps)]

    secondary = rdvp.predict_secondary(NATIVE.sequence, model=checkpoint).secondary
    assert secondary.str2.count("H") > 20 and np.isnan(secondary.accessibility).all()
    with pytest.raises(rdvp.InputError, match="secondary structure only"):
        rdvp.predict(NATIVE.sequence, model=checkpoint)
    with pytest.raises(rdvp.InputError, match="another config"):
        train_secondary_model(dataclasses.replace(config, seed=1), dataset, tmp_path / "run")


def test_reproduce_kmers_writes_its_tables_and_figures(data, tmp_path):
    flags = "--chains=6 --metropolis=0 --steps=2 --cloud=100 --rounds=2".split()
    flags += [f"--dataset={data}/chains", f"--out={tmp_path}/k"]
    command = [sys.executable, "-m", "experiments.reproduce_kmers", *flags]
    subprocess.run(command, cwd=ROOT, check=True)
    assert set(os.listdir("k")) == {"tables.md", "convergence.png", "samples.png", "scores.png"}
    lines = Path("k/tables.md").read_text().splitlines()
    row = next(line for line in lines if line.startswith("| alignment | Profile only | 6 |"))
    assert 60 < float(row.split("|")[5].split()[0]) < 95
