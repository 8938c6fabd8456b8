"""The commands, from their arguments to their files and messages."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import rdvp
from rdvp.core import windows
from rdvp.core.errors import RdvpError
from rdvp.core.records import Structure
from rdvp.features import coevolution
from rdvp.folding import native
from rdvp.formats import distances, models, rr, structures, trrosetta
from rdvp.geometry import measures
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.refinement import amber
from tests import builders

NATIVE = builders.build_hairpin()
QUICK_FLAGS = ("--model=msa", "--until=distances")


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.fasta").write_text(f">p\n{NATIVE.sequence}\n")
    (tmp_path / "native.pdb").write_text(models.format_pdb(Structure.from_backbone(NATIVE)))
    np.savez(tmp_path / "exact.npz", **distances.to_arrays(native.derive_distances(NATIVE)))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("command", "predict fold secondary kmers search couplings score".split())
def test_help_fits_a_screen_and_loads_no_jax(command):
    code = f"from rdvp.cli.main import *; main(['{command}', '--help']); "
    code += "assert 'jax' not in sys.modules"
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert "Example:" in lines and len(lines) <= 30


def test_input_error_and_finished_result_load_no_jax(cli):
    cli("predict", "p.fasta", "--out=out", *QUICK_FLAGS)
    code = "import sys; from rdvp.cli.main import main; "
    code += f"flags = '--out=out', *{QUICK_FLAGS}; "
    code += "statuses = [main(['predict', name, *flags]) for name in sys.argv[1:]]; "
    code += "print(statuses, 'jax' in sys.modules)"
    command = [sys.executable, "-c", code, "p.fasta", "native.pdb"]
    assert subprocess.check_output(command, text=True) == "[0, 1] False\n"


def test_fold_keeps_the_calibration_caveats_of_the_prediction(cli):
    cli("predict", "p.fasta", "--out=out", "--head=discrete", "--potential=harmonic", *QUICK_FLAGS)
    result = rdvp.fold(shutil.copy("out/p/distances.npz", "copy.npz"), until="distances")
    assert result.context.uncalibrated_settings == ["--head discrete"]


def test_predict_writes_every_file_and_fold_repeats_it(cli, tmp_path):
    flags = ("--out=out", "--decoys=8", "--models=2")
    assert (
        cli(
            "predict", "p.fasta", "--model=msa", "--export=cif,ts,trrosetta,rosetta,decoys", *flags
        )[0]
        == 0
    )
    directory = tmp_path / "out/p"
    assert set(read_files(directory)) == {
        *"summary.json distances.npz contacts.rr models.ts trrosetta.npz constraints.cst".split(),
        *"secondary.ss2 secondary.tsv profile.tsv report.html citations.bib".split(),
        *"confidence.json confidence.png distances.png".split(),
        *(f"model_{n}.{extension}" for n in (1, 2) for extension in ("pdb", "cif")),
        *(f"decoy_{n}.pdb" for n in range(1, 9)),
    }
    first, second = json.loads((directory / "summary.json").read_text())["models"]
    assert first["energy"] <= second["energy"] and first["cluster"] == 1 and first["refined"]
    assert 0 < first["predicted_tm"] < 1 and 0 < first["mean_confidence"] < 100
    assert cli("fold", directory / "distances.npz", *flags)[0] == 0
    assert (tmp_path / "out/p_fold/model_1.pdb").read_text() == (
        directory / "model_1.pdb"
    ).read_text()
    scores = json.loads(cli("score", directory, "--native=native.pdb")[1])
    assert scores["tm"] == scores["models"][0]["tm"] and {"contacts", "distances"} < scores.keys()


def test_verdict_separates_exact_restraints_from_a_random_sequence():
    calibration = Checkpoint("msa").calibration
    restraints = dataclasses.replace(native.derive_distances(NATIVE), calibration=calibration)
    exact = rdvp.fold(restraints, until="backbone", decoys=8)
    random_sequence = builders.sample_sequence(60, np.random.default_rng(0))
    uncertain = rdvp.predict(random_sequence, model="msa", until="backbone", decoys=8)
    assert "guess" in uncertain.verdict and "guess" not in exact.verdict
    assert uncertain.models[0].confidence.mean() + 20 < exact.models[0].confidence.mean()


def test_contact_list_folds_without_an_accuracy_estimate(tmp_path):
    exact = native.derive_distances(NATIVE)
    (tmp_path / "c.rr").write_text(rr.format_contacts(exact, "c"))
    result = rdvp.fold("c.rr", until="backbone", decoys=8)
    assert result.models[0].predicted_tm is None and "no accuracy estimate" in result.verdict
    assert result.summary["models"][0]["mean_confidence"] is None
    result.save("out")
    model_distances = measures.compute_pair_map(structures.read_backbone("out/model_1.pdb"))
    assert model_distances[result.distances.contact > 0.9].max() < 10


def test_foreign_distances_borrow_no_calibration():
    np.savez("foreign.npz", **trrosetta.to_arrays(native.derive_distances(NATIVE)))
    result = rdvp.fold("foreign.npz", NATIVE.sequence[::-1], until="distances")
    assert result.distances.calibration is None


def test_one_bad_record_does_not_stop_the_rest(cli, tmp_path):
    (tmp_path / "b.fa").write_text(f">bad\nMK\n>good\n{NATIVE.sequence}\n")
    status, _, log = cli("predict", "b.fa", "--out=out", *QUICK_FLAGS)
    assert status == 1 and "record bad" in log[-2]
    assert sorted(os.listdir(tmp_path / "out")) == ["good", "index.html", "proteins.tsv"]


def test_failed_refinement_keeps_the_backbone_and_is_retried(cli, tmp_path, monkeypatch):
    def raise_error(*_):
        raise RdvpError("no way")

    command = ("fold", "exact.npz", "--out=out", "--decoys=1")
    with monkeypatch.context() as patch:
        patch.setattr(amber, "refine_backbone", raise_error)
        status, _, log = cli(*command)
    assert status == 1 and any("keeps only its backbone: no way" in line for line in log)
    assert rdvp.score("out/exact", "native.pdb")["tm"] > 0.9
    assert cli(*command)[0] == 0 and " CZ " in (tmp_path / "out/exact/model_1.pdb").read_text()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict none.fa --out=o", "none.fa: cannot be read"),
        ("predict native.pdb --out=o", "native.pdb"),
        ("predict p.fasta", "--out"),
        ("predict p.fasta --out=p.fasta/x", "is not a directory"),
        ("predict p.fasta --out=o --model=best", "best: neither a shipped model"),
        ("predict p.fasta --out=o --decoys=0", "decoys must be from 1"),
        ("predict p.fasta --out=o --until=end", "until must be one of"),
        ("predict p.fasta --out=o --sede=1", "seed"),
        ("fold p.fasta --out=o", "p.fasta: holds no contacts"),
        ("score . --native=native.pdb", "is not a result"),
        ("score exact.npz --native=p.fasta", "p.fasta: holds no protein chain"),
        ("secondary native.pdb --out=o", "looks like a structure"),
        ("secondary p.fasta --out=o --crf=exact.npz", "is not a k-mer model"),
        ("kmers p.fasta --out=o", "is not a directory"),
        ("kmers . --out=o", "a fit needs 500"),
        ("predict p.fasta --out=o --database=none", "none: is neither a FASTA file"),
        ("predict p.fasta --out=o --region=9-3", "region must be FIRST-LAST"),
        ("predict p.fasta --out=o --template=server", "needs --server"),
        ("predict p.fasta --out=o --template=none.pdb", "none.pdb"),
        ("predict p.fasta --out=o --restraints=none.csv", "none.csv"),
        ("search p.fasta --out=o", "--database or --server"),
        ("frobnicate", "no command"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, tmp_path, command, cause):
    status, out, log = cli(*command.split())
    assert status > 0 and not out and len(log) == 1 and cause in log[0]
    assert not (tmp_path / "o").exists()


def test_partial_model_is_normalised_by_the_native_length(tmp_path):
    lines = (tmp_path / "native.pdb").read_text().splitlines()
    half = [line for line in lines if line.startswith("ATOM") and int(line[22:26]) > 14]
    (tmp_path / "half.pdb").write_text("\n".join(half))
    assert rdvp.score("half.pdb", "native.pdb")["tm"] == pytest.approx(21 / 35, abs=1e-3)


def test_ensemble_of_identical_models_equals_one_model():
    one, two = (rdvp.predict(NATIVE.sequence, model=n * ["msa"], until="distances") for n in (1, 2))
    np.testing.assert_allclose(two.distances.cb_mean, one.distances.cb_mean, atol=1e-3)


@pytest.mark.parametrize("head", ["real", "discrete"])
def test_long_chain_is_windowed_and_deep_alignment_is_subsampled(cli, tmp_path, monkeypatch, head):
    monkeypatch.setattr(windows, "WINDOW_LENGTH", 32)
    monkeypatch.setattr(coevolution, "MAX_ROWS", 100)
    rows = builders.build_coupled_alignment(60, 300, [(3, 14), (45, 56)], np.random.default_rng(0))
    (tmp_path / "a.a3m").write_text(builders.format_a3m(rows))
    flags = "--model=msa", "--until=backbone", "--decoys=1", f"--head={head}"
    status, _, log = cli("predict", "a.a3m", "--out=out", *flags)
    assert status == 0 and "3 windows of 30" in str(log) and "from 300 to 100 rows" in str(log)
    last = rdvp.predict(
        rows.select_columns(slice(30, 60)), model="msa", until="distances", head=head
    )
    contact = np.load("out/a/distances.npz")["contact"]
    np.testing.assert_allclose(contact[45:, 45:], last.distances.contact[15:, 15:], atol=1e-4)
    assert (
        contact[2, 57] < 0.01 and structures.read_backbone("out/a/model_1.pdb").resolved_mask.all()
    )


def test_rare_letters_are_substituted_and_refined():
    result = rdvp.predict(f"{NATIVE.sequence[:29].lower()}JXUBZO*", model="msa", decoys=1)
    assert result.distances.sequence.endswith("LXCDEK") and result.models[0].refined


def test_the_same_command_gives_the_same_files(cli, tmp_path):
    for out in "ab":
        assert cli("predict", "p.fasta", "--model=msa", "--models=2", f"--out={out}")[0] == 0
        (tmp_path / out / "p/summary.json").unlink()  # It holds timings.
    assert read_files(tmp_path / "a/p") == read_files(tmp_path / "b/p")
