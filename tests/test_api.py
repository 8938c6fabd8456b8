"""The Python interface: its input types, lazy batches, and saved results."""

import dataclasses
import importlib
import inspect
import operator
import os
import re
from annotationlib import Format
from pathlib import Path

import numpy as np
import pytest
from Bio import AlignIO
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord

import rdvp
from rdvp.core.records import Structure
from rdvp.formats import models
from rdvp.pipeline.predictor import Predictor
from tests import builders

HAIRPIN = builders.build_hairpin()
FIRST, SECOND = HAIRPIN.sequence, builders.UBIQUITIN[:35]
QUICK = {"model": "msa", "until": "distances"}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("proteins").mkdir()
    Path("proteins/two.fasta").write_text(f">a\n{FIRST}\n>b\n{SECOND}\n")


def test_dir_lists_the_interface():
    assert {"predict", "fold", "score", "Result"} <= set(dir(rdvp))
    assert all(hasattr(rdvp, name) for name in dir(rdvp))


@pytest.mark.parametrize(
    ("proteins", "expected_names"),
    [
        ([FIRST, Seq(SECOND)], ["protein_1", "protein_2"]),
        (np.array([FIRST, SECOND]), ["protein_1", "protein_2"]),
        ({"wild type": FIRST, "../x": SECOND}, ["wild_type", "x"]),
        ([SeqRecord(Seq(FIRST), "a"), SeqRecord(Seq(SECOND), "a")], ["a", "a_2"]),
        ("proteins/two.fasta", ["a", "b"]),
        ("proteins", ["a", "b"]),
    ],
)
def test_predict_takes_several_proteins(proteins, expected_names):
    results = list(rdvp.predict(proteins, **QUICK))
    assert [result.name for result in results] == expected_names
    assert [result.distances.sequence for result in results] == [FIRST, SECOND]


def test_predict_is_lazy_and_checks_its_input_at_once(monkeypatch):
    predict, calls = Predictor.predict, []
    monkeypatch.setattr(Predictor, "predict", lambda *args: calls.append(1) or predict(*args))
    results = rdvp.predict([FIRST, SECOND], **QUICK)
    assert not calls
    assert next(results).distances.sequence == FIRST and len(calls) == 1
    with pytest.raises(rdvp.InputError, match="protein_2"):
        rdvp.predict([FIRST, "MK"], **QUICK)
    assert list(rdvp.predict([], **QUICK)) == []


def test_biopython_sequence_and_alignment_are_single_proteins():
    assert rdvp.predict(Seq(FIRST), **QUICK).distances.sequence == FIRST
    result = rdvp.predict(AlignIO.read("proteins/two.fasta", "fasta"), **QUICK)
    assert result.summary["alignment_depth"] == 2


@pytest.mark.parametrize("protein", ["protein.fasta", "sequences", "my_designs", "a/b", 7, None])
def test_mistyped_path_or_wrong_type_is_not_folded(protein):
    with pytest.raises(rdvp.InputError, match="cannot be read|no such file|expected a sequence"):
        rdvp.predict(protein, **QUICK)


def test_predict_secondary_takes_a_list():
    results = rdvp.predict_secondary([FIRST, SECOND], model="msa")
    assert [result.secondary.sequence for result in results] == [FIRST, SECOND]


def test_predict_batch_resumes_and_reports_failures():
    proteins = {"a": FIRST, "bad": "MK"}
    report = rdvp.predict_batch(proteins, "out", **QUICK)
    assert report.saved == [Path("out/a")] and len(report.failures) == 1
    report = rdvp.predict_batch("proteins", "out", **QUICK)
    assert (report.skipped, report.saved) == ([Path("out/a")], [Path("out/b")])


def test_saved_result_loads_back_and_scores_the_same():
    Path("native.pdb").write_text(models.format_pdb(Structure.from_backbone(HAIRPIN)))
    Path("links.csv").write_text("residue1,residue2,max_distance\n3,30,12\n")
    result = rdvp.predict(FIRST, model="msa", until="backbone", decoys=2, restraints="links.csv")
    result.save("out")
    loaded = rdvp.Result.load("out")
    assert (loaded.verdict, loaded.remarks) == (result.verdict, result.remarks)
    assert loaded.settings == dataclasses.replace(result.settings, model=["msa"], restraints=None)
    assert loaded.secondary.str2 == result.secondary.str2
    assert loaded.distances.bounds == result.distances.bounds
    np.testing.assert_array_equal(loaded.distances.cb_mean, result.distances.cb_mean)
    for actual, expected in zip(loaded.models, result.models, strict=True):
        np.testing.assert_allclose(actual.structure.coords, expected.structure.coords, atol=1e-3)
        np.testing.assert_allclose(actual.confidence, expected.confidence, atol=0.01)
    expected_tm = rdvp.score("out", "native.pdb")["tm"]
    assert rdvp.score(result, "native.pdb")["tm"] == pytest.approx(expected_tm, abs=1e-3)
    loaded.save("copy")
    assert sorted(os.listdir("copy")) == sorted(os.listdir("out"))
    os.truncate("out/model_1.pdb", 2000)
    with pytest.raises(rdvp.InputError, match="model_1.pdb"):
        rdvp.Result.load("out")


def test_documented_stages_have_those_parameters():
    page = (Path(__file__).parents[1] / "docs/python.md").read_text()
    rows = re.findall(r"(?m)^\| `(\w+\.\w+)` \| (.*?) \|", page)
    assert len(rows) > 10
    for module_name, cell in rows:
        module = importlib.import_module(f"rdvp.{module_name}")
        for name, parameters in re.findall(r"`([\w.]+)\((.*?)\)`", cell):
            signature = inspect.signature(
                operator.attrgetter(name)(module), annotation_format=Format.STRING
            )
            actual = [parameter for parameter in signature.parameters if parameter != "self"]
            documented = [parameter.partition("=")[0] for parameter in parameters.split(", ")]
            assert actual[: len(documented)] == documented, name
