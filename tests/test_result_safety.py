"""Results are never lost, reused when stale, or confused with each other."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rdvp
from rdvp.core.records import Structure
from rdvp.features import couplings
from rdvp.formats import models
from rdvp.formats.queries import read_query
from rdvp.pipeline import result_directory
from rdvp.pipeline.runner import Pipeline
from rdvp.pipeline.secondary import SecondaryPipeline
from rdvp.pipeline.settings import Settings
from tests import builders

HAIRPIN = builders.build_hairpin()
COMMAND = ("predict", "p.fasta", "--out=out", "--model=msa", "--until=distances")


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.fasta").write_text(f">p\n{HAIRPIN.sequence}\n")
    Path("native.pdb").write_text(models.format_pdb(Structure.from_backbone(HAIRPIN)))


def read_files(directory="out/p"):
    """Leaves out the summary, which holds timings."""
    return {p.name: p.read_bytes() for p in Path(directory).iterdir() if p.name != "summary.json"}


def test_finished_result_is_skipped_and_another_is_preserved(cli):
    cli(*COMMAND)
    Path("out/p/notes.txt").write_text("mine")
    before = read_files()
    status, _, log = cli(*COMMAND)
    assert status == 0 and "skipping" in log[-1]
    assert "the settings changed: head" in cli(*COMMAND, "--head=discrete")[2][-1]
    Path("p.fasta").write_text(f">p\n{HAIRPIN.sequence[1:]}\n")
    status, _, log = cli(*COMMAND)
    assert status == 1 and "the input changed" in log[-1] and read_files() == before
    assert cli(*COMMAND, "--overwrite")[0] == 0
    after = read_files()
    assert after["notes.txt"] == b"mine" and after["contacts.rr"] != before["contacts.rr"]


def test_directory_that_is_not_a_result_is_never_replaced(cli):
    Path("out/p").mkdir(parents=True)
    Path("out/p/model_1.pdb").write_text("mine")
    assert cli(*COMMAND, "--overwrite")[0] == 1 and read_files() == {"model_1.pdb": b"mine"}


@pytest.mark.parametrize(("name", "size"), [("distances.npz", 1000), ("secondary.ss2", 0)])
def test_truncated_file_is_computed_again(cli, name, size):
    cli(*COMMAND)
    expected = read_files()
    os.truncate(f"out/p/{name}", size)
    assert cli(*COMMAND)[0] == 0 and read_files() == expected


def test_edited_file_is_backed_up_when_it_is_computed_again(cli):
    cli(*COMMAND)
    expected = read_files()
    edited = expected["contacts.rr"].replace(b"AUTHOR rdvp", b"AUTHOR mine")
    Path("out/p/contacts.rr").write_bytes(edited)
    assert cli(*COMMAND)[0] == 0
    (backup,) = Path("out/p").glob("edited-*-contacts.rr")
    assert read_files() == expected | {backup.name: edited}


@pytest.mark.parametrize(
    "command",
    [
        "secondary p.fasta --out=out --model=msa",
        "fold copy/p.npz --out=out --until=distances",
        "score out/p --native=native.pdb --report=out/p/distances.npz",
        "score out/p --native=native.pdb --report=out/p/report.html",
        "score out/p --native=native.pdb --report=native.pdb",
        "score out/p --native=native.pdb --sequence=p.fasta --report=p.fasta",
        "couplings a.a3m --out=out/p/contacts.rr",
        "kmers . --out=native.pdb",
    ],
)
def test_overwrite_replaces_no_input_and_no_other_commands_result(cli, command):
    cli(*COMMAND)
    Path("copy").mkdir()
    shutil.copy("out/p/distances.npz", "copy/p.npz")
    Path("a.a3m").write_text(f">a\n{HAIRPIN.sequence}\n>b\n{HAIRPIN.sequence[::-1]}\n")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    status, _, log = cli(*command.split(), "--overwrite")
    assert status == 1 and "choose another" in log[-1]
    assert {path: path.read_bytes() for path in before} == before


def test_predict_replaces_secondary_but_secondary_not_its_own_input(cli):
    flags = "--out=out", "--model=msa", "--overwrite"
    Path("profile.fasta").write_text(f">profile\n{HAIRPIN.sequence}\n")
    assert cli("secondary", "profile.fasta", *flags)[0] == 0
    assert "is an input" in cli("secondary", "out/profile/profile.tsv", *flags)[2][-1]
    assert cli("predict", "profile.fasta", "--until=distances", *flags)[0] == 0


def test_fold_names_its_result_after_the_protein(cli):
    cli(*COMMAND)
    rdvp.predict(HAIRPIN.sequence[1:], model="msa", until="distances").save("unnamed")
    shutil.copy("out/p/distances.npz", "distances.npz")
    before = read_files()
    for directory in ("out/p", "unnamed", "."):
        assert cli("fold", f"{directory}/distances.npz", "--out=new", "--until=distances")[0] == 0
    assert sorted(os.listdir("new")) == ["p", "unnamed"]
    assert cli("fold", "out/p/distances.npz", "--out=out", "--until=distances")[0] == 0
    assert sorted(os.listdir("out")) == ["p", "p_fold"] and read_files() == before


def test_result_saved_by_another_job_during_the_write_is_preserved(cli, monkeypatch):
    other = rdvp.predict("p.fasta", model="msa", until="distances", seed=7)
    write_files = result_directory._write_files

    def write_while_another_job_saves(*arguments):
        monkeypatch.setattr(result_directory, "_write_files", write_files)
        write_files(*arguments)
        other.save("out/p")

    monkeypatch.setattr(result_directory, "_write_files", write_while_another_job_saves)
    status, _, log = cli(*COMMAND)
    assert status == 1 and "holds other results" in log[-1] and os.listdir("out") == ["p"]
    assert result_directory.read_summary(Path("out/p"))["settings"]["seed"] == 7


def test_couplings_preserves_a_file_written_during_the_fit(cli, monkeypatch):
    def fit_while_another_job_writes(_):
        Path("x.mat").write_text("another job")
        return SimpleNamespace(score=np.eye(2))

    monkeypatch.setattr(couplings, "fit_couplings", fit_while_another_job_writes)
    Path("a.a3m").write_text(f">a\n{HAIRPIN.sequence}\n>b\n{HAIRPIN.sequence[::-1]}\n")
    assert cli("couplings", "a.a3m", "--out=x.mat")[0] == 1
    assert Path("x.mat").read_text() == "another job"


@pytest.mark.parametrize(
    "build_provenance",
    [
        lambda settings, query: Pipeline(settings).prepare_job(query).provenance,
        lambda settings, query: SecondaryPipeline(settings).build_provenance(query),
    ],
)
def test_local_esm_is_identified_by_content(build_provenance):
    for name, weights in {"a": "1", "copy": "1", "b": "2"}.items():
        Path(name).mkdir()
        Path(name, "config.json").write_text("{}")
        Path(name, "model.safetensors").write_text(weights)
    default, first, copy, second = (
        build_provenance(Settings(esm=name), read_query("p.fasta"))
        for name in (None, "a", "copy", "b")
    )
    assert default != first == copy != second
