"""`--region`, `--restraints` and `--template`, from the command line to the saved files."""

import json
from pathlib import Path

import gemmi
import numpy as np
import pytest

import rdvp
from rdvp.core.evidence import DistanceBound
from rdvp.core.records import Structure
from rdvp.formats import models
from rdvp.pipeline.predictor import Predictor
from tests import builders
from tests.builders import UBIQUITIN

HAIRPIN = builders.build_hairpin()
QUICK_FLAGS = ("--out=out", "--model=msa", "--until=distances")
HEADER = "residue1,residue2,max_distance"


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fusion.fasta").write_text(f">fusion\n{UBIQUITIN}{HAIRPIN.sequence}{40 * UBIQUITIN}\n")
    Path("two.fasta").write_text(f">a\n{HAIRPIN.sequence}\n>b\n{UBIQUITIN[:35]}\n")
    Path("hairpin.pdb").write_text(models.format_pdb(Structure.from_backbone(HAIRPIN)))


def read_summary(directory):
    return json.loads(Path(directory, "summary.json").read_text())


def read_residue_numbers(path):
    return [residue.seqid.num for residue in gemmi.read_structure(str(path))[0][0]]


def test_region_of_an_overlong_protein_keeps_its_numbering_in_every_file(cli):
    Path("links.csv").write_text(f"{HEADER}\n80,108,30\n3,90,12\n")
    folding_flags = "--until=backbone", "--decoys=1", "--export=cif"
    evidence_flags = "--region=77-111", "--restraints=links.csv", "--template=hairpin.pdb"
    assert cli("predict", "fusion.fasta", *QUICK_FLAGS, *folding_flags, *evidence_flags)[0] == 0
    directory, numbers = Path("out/fusion"), list(range(77, 112))
    summary = read_summary(directory)
    assert read_residue_numbers(directory / "model_1.pdb") == numbers
    assert read_residue_numbers(directory / "model_1.cif") == numbers
    assert np.loadtxt(directory / "secondary.ss2", usecols=0).tolist() == numbers
    assert np.loadtxt(directory / "secondary.tsv", usecols=0, skiprows=1).tolist() == numbers
    lines = (directory / "contacts.rr").read_text().splitlines()
    assert {int(n) for line in lines if line[0].isdigit() for n in line.split()[:2]} <= {*numbers}
    assert summary["domains"][0]["residues"] == summary["templates"][0]["residues"] == [[77, 111]]

    (link,) = summary["restraints"]
    chain = gemmi.read_structure(str(directory / "model_1.pdb"))[0][0]
    distance = chain["80"][0]["CA"][0].pos.dist(chain["108"][0]["CA"][0].pos)
    assert (link["residue1"], link["residue2"]) == (80, 108)
    assert link["distance"] == pytest.approx(distance, abs=0.01) and link["satisfied"] is True
    assert {"tm", "contacts", "secondary"} <= rdvp.score(directory, "hairpin.pdb").keys()

    Path("links.csv").write_text(f"{HEADER}\n78,110,30\n")
    command = "fold", directory / "distances.npz", "--out=new", "--restraints=links.csv"
    assert cli(*command, *folding_flags)[0] == 0
    assert read_residue_numbers("new/fusion/model_1.pdb") == numbers
    assert [link["residue1"] for link in read_summary("new/fusion")["restraints"]] == [78]


def test_evidence_is_matched_to_its_protein_and_reaches_the_predictor(cli, monkeypatch):
    predict, evidences = Predictor.predict, []

    def record_evidence(predictor, evidence, head):
        evidences.append(evidence)
        return predict(predictor, evidence, head)

    monkeypatch.setattr(Predictor, "predict", record_evidence)
    Path("links.csv").write_text(f"{HEADER},protein\n2,30,9,b\n")
    flags = "--restraints=links.csv", "--template=hairpin.pdb"
    assert cli("predict", "two.fasta", *QUICK_FLAGS, *flags)[0] == 0
    assert [evidence.bounds for evidence in evidences] == [(), (DistanceBound(1, 29, 9.0),)]
    assert [len(evidence.templates) for evidence in evidences] == [1, 0]
    (template,) = read_summary("out/a")["templates"]
    assert template["identity"] == template["coverage"] == 1


def test_changed_evidence_is_not_finished(cli):
    Path("links.csv").write_text(f"{HEADER},protein\n2,30,9,b\n")
    command = "predict", "two.fasta", *QUICK_FLAGS, "--restraints=links.csv"
    cli(*command, "--template=hairpin.pdb")
    Path("links.csv").write_text(f"{HEADER},protein\n2,31,9,b\n")
    log = "\n".join(cli(*command, "--template=hairpin.pdb")[2])
    assert "out/a: finished already" in log
    assert "out/b: holds other results (the settings changed: restraints)" in log
    assert "out/a: holds other results (the settings changed: template)" in cli(*command)[2][-3]
    helix = builders.build_backbone(HAIRPIN.sequence, 35 * [builders.HELIX])
    Path("hairpin.pdb").write_text(models.format_pdb(Structure.from_backbone(helix)))
    assert "template" in cli(*command, "--template=hairpin.pdb")[2][-3]


def test_restraint_outside_one_protein_fails_only_that_protein(cli):
    Path("links.csv").write_text(f"{HEADER},protein\n2,99,9,a\n2,30,9,b\n")
    status, _, log = cli("predict", "two.fasta", *QUICK_FLAGS, "--restraints=links.csv")
    assert status == 1 and "99" in log[-2] and not Path("out/a").exists()
    assert read_summary("out/b")["restraints"][0]["satisfied"] is None


def test_region_of_an_alignment_is_its_columns():
    alignment = builders.build_coupled_alignment(60, 40, [(33, 50)], np.random.default_rng(0))
    settings = {"model": "msa", "until": "distances"}
    actual = rdvp.predict(alignment, region=(31, 60), **settings)
    expected = rdvp.predict(alignment.select_columns(slice(30, 60)), **settings)
    np.testing.assert_array_equal(actual.distances.contact, expected.distances.contact)
    with pytest.raises(rdvp.InputError, match="outside its 60 residues"):
        rdvp.predict(alignment, region="31-61", **settings)
