"""`rdvp.score`: which chains and residues of a model and a native are paired."""

import dataclasses
import logging

import numpy as np
import pytest

import rdvp
from rdvp.core.errors import InputError
from rdvp.pipeline import scoring
from tests import builders
from tests.pdb_files import build_fold, format_atoms

PROTEIN, OTHER = build_fold(50, 0), build_fold(60, 1)
CLEAN = format_atoms(PROTEIN)
FORCE_FIELD_NAMES = {"C": "CYX", "H": "HSD", "D": "ASH", "E": "GLH", "K": "LYN"}
EQUIVALENT_FILES = {
    "segment IDs": format_atoms(PROTEIN, chain="", segment="PROA")
    + format_atoms(PROTEIN, chain="", segment="PROB", first_number=51, shift=40),
    "segment IDs with equal numbers": format_atoms(OTHER, chain="", segment="A", shift=40)
    + format_atoms(PROTEIN, chain="", segment="B"),
    "TER between chains": format_atoms(OTHER, chain="", shift=40)
    + "TER\n"
    + format_atoms(PROTEIN, chain="", first_number=61),
    "TER within a chain": format_atoms(PROTEIN, range(20))
    + "TER\n"
    + format_atoms(PROTEIN, range(20, 50)),
    "longer chain first": format_atoms(OTHER, shift=40) + format_atoms(PROTEIN, chain="B"),
    "free amino acid": CLEAN
    + format_atoms(OTHER, [5], first_number=200, record="HETATM", shift=40),
    "free amino acid after TER": CLEAN + "TER\n" + format_atoms(OTHER, [5], first_number=46),
    "UNK": format_atoms(PROTEIN, names=dict.fromkeys(range(10, 25), "UNK")),
    "terminal UNK, renumbered": format_atoms(
        PROTEIN, first_number=94, names=dict.fromkeys(range(12), "UNK")
    ),
    "force-field names": format_atoms(
        PROTEIN, names=dict(enumerate(map(FORCE_FIELD_NAMES.get, PROTEIN.sequence)))
    ),
    "serial numbers in the segment columns": "".join(
        f"{line[:72]}{number:4}\n" for number, line in enumerate(CLEAN.splitlines())
    ),
    "poly-glycine": format_atoms(PROTEIN, names=dict.fromkeys(range(50), "GLY")),
}


@pytest.fixture
def score_texts(tmp_path):
    def score(prediction, native, name="model.pdb", **options):
        (tmp_path / name).write_text(prediction)
        (tmp_path / "native.pdb").write_text(native)
        return rdvp.score(tmp_path / name, tmp_path / "native.pdb", **options)

    return score


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_files_score_one_as_model_and_as_native(score_texts, name):
    for texts in ((CLEAN, EQUIVALENT_FILES[name]), (EQUIVALENT_FILES[name], CLEAN)):
        (scores,) = score_texts(*texts)["models"]
        assert (scores["tm"], scores["native_residues"]) == (pytest.approx(1), 50)


def test_missing_model_residues_lower_the_score(score_texts):
    model = format_atoms(PROTEIN, [index for index in range(50) if index % 10 not in (4, 5, 6)])
    assert score_texts(model, CLEAN)["tm"] == pytest.approx(35 / 50)


def test_fragments_around_a_break_are_scored_as_one_chain(score_texts):
    fragments = (
        format_atoms(PROTEIN, range(20), chain=""),
        format_atoms(PROTEIN, range(25, 50), chain="", first_number=-4),
    )
    assert score_texts(CLEAN, "TER\n".join(fragments))["models"][0]["native_residues"] == 45
    assert score_texts("TER\n".join(fragments), CLEAN)["tm"] == pytest.approx(45 / 50)


def test_pairing_by_position_is_logged_and_requires_equal_lengths(score_texts, caplog):
    with caplog.at_level(logging.WARNING, "rdvp"):
        score_texts(EQUIVALENT_FILES["poly-glycine"], CLEAN)
    assert "paired by position" in caplog.text
    with pytest.raises(InputError, match="no chain is 80% identical"):
        score_texts(format_atoms(OTHER), CLEAN)


def test_contacts_are_scored_on_ca_if_the_native_has_no_other_atom(score_texts, caplog):
    hairpin = builders.build_hairpin()
    ca = hairpin.coords[:, 1]
    contact_mask = np.linalg.norm(ca[:, None] - ca, axis=-1) < 8
    contacts = np.argwhere(np.triu(contact_mask, 6) & ~np.triu(contact_mask, 12))[:2] + 1
    rows = "".join(f"{first} {second} 0 8 0.9\n" for first, second in contacts)
    native = format_atoms(hairpin, atoms=["CA"])
    with caplog.at_level(logging.WARNING, "rdvp"):
        scores = score_texts(f"{hairpin.sequence}\n{rows}", native, "contacts.rr")
    assert "on CA atoms" in caplog.text
    assert scores["contacts"]["short"]["L/5"]["precision"] == 2 / (35 // 5)


def test_reference_is_paired_by_sequence_position_or_structure(tmp_path):
    design = dataclasses.replace(PROTEIN, sequence=OTHER.sequence[:50])
    shorter_design = dataclasses.replace(design, sequence=40 * "A", coords=design.coords[6:46])
    (path := tmp_path / "reference.pdb").write_text(CLEAN)
    actual = [scoring.score_backbone(model, path) for model in (PROTEIN, design, shorter_design)]
    assert [scores["pairing"] for scores in actual] == ["sequence", "position", "structure"]
    assert [scores["tm"] for scores in actual] == pytest.approx([1, 1, 40 / 50])


def test_a_result_scores_like_its_saved_directory(tmp_path):
    result = rdvp.predict(PROTEIN.sequence, model="msa", until="backbone", decoys=2, models=1)
    result.save(tmp_path / "result")
    (native := tmp_path / "native.pdb").write_text(CLEAN)
    actual, expected = rdvp.score(result, native), rdvp.score(tmp_path / "result", native)
    assert actual.keys() == expected.keys() >= {"contacts", "distances", "secondary", "tm"}
    assert actual["tm"] == pytest.approx(expected["tm"], abs=1e-3)
    assert actual["secondary"] == pytest.approx(expected["secondary"], abs=1e-2)
    assert "probability" in actual["secondary"]
    with pytest.raises(InputError, match="must be a Result or a path, got list"):
        rdvp.score([result], native)
