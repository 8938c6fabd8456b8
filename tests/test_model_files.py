"""The records of PDB, ModelCIF and CASP TS files, as independent readers see them."""

import dataclasses
import io

import gemmi
import modelcif.reader
import numpy as np
import pytest
from Bio.PDB.MMCIF2Dict import MMCIF2Dict

from rdvp.core.records import Model, Structure
from rdvp.formats import models
from rdvp.refinement import amber
from tests.test_refinement import TURN

HEADER = models.ModelHeader("p53", "1.2.3", "Predicted TM-score 0.61.", first_residue_number=94)
CONFIDENCE = np.linspace(40, 90, 6)
WRITERS = {
    "pdb": lambda model, header: models.format_pdb(model.structure, model.confidence, header),
    "cif": models.format_mmcif,
    "ts": lambda model, header: models.format_casp_ts([model], header),
}


@pytest.fixture(scope="module")
def model():
    return Model(amber.refine_backbone(TURN), 0.0, 1, CONFIDENCE, 0.61)


def parse_structure(text):
    return gemmi.read_structure_string(text, format=gemmi.CoorFormat.Detect)


@pytest.mark.parametrize("extension", WRITERS)
def test_a_file_has_the_program_the_verdict_and_the_region_numbers(model, extension):
    text = WRITERS[extension](model, HEADER)
    assert "rdvp" in text and "1.2.3" in text and HEADER.verdict in text
    chain = parse_structure(text)[0]["A"]
    assert [residue.seqid.num for residue in chain] == list(range(94, 100))
    np.testing.assert_allclose([residue[0].b_iso for residue in chain], CONFIDENCE, atol=0.01)


@pytest.mark.parametrize("extension", ["pdb", "cif"])
def test_only_a_formed_disulfide_is_recorded(model, extension):
    (bond,) = parse_structure(WRITERS[extension](model, HEADER)).connections
    assert bond.type == gemmi.ConnectionType.Disulf
    assert [partner.res_id.seqid.num for partner in (bond.partner1, bond.partner2)] == [95, 98]
    backbone_model = dataclasses.replace(model, structure=Structure.from_backbone(TURN))
    assert not parse_structure(WRITERS[extension](backbone_model, HEADER)).connections


def test_modelcif_holds_the_quality_metrics(model):
    (system,) = modelcif.reader.read(io.StringIO(models.format_mmcif(model, HEADER)))
    values = {}
    for metric in system.model_groups[0][0].qa_metrics:
        values.setdefault((metric.name, metric.type, metric.mode), []).append(metric.value)
    assert values == {
        ("pLDDT", "pLDDT", "local"): CONFIDENCE.tolist(),
        ("pLDDT", "pLDDT", "global"): [65],
        ("pTM", "pTM", "global"): [0.61],
    }


def test_modelcif_has_no_metric_without_an_estimate(model):
    uncalibrated = dataclasses.replace(model, confidence=np.zeros(6), predicted_tm=None)
    assert "_ma_qa_metric" not in models.format_mmcif(uncalibrated, HEADER)


def test_a_name_with_special_characters_stays_text(model):
    header = dataclasses.replace(HEADER, name="α-syn\nATOM 'x\" ;" + 100 * "y", verdict="2–5 Å")
    pdb_text, cif_text = (WRITERS[extension](model, header) for extension in ("pdb", "cif"))
    assert pdb_text.isascii() and max(map(len, pdb_text.splitlines())) <= 80
    assert "2-5 A" in pdb_text
    assert MMCIF2Dict(io.StringIO(cif_text))["_struct.title"] == ["?-syn ATOM 'x' ;" + 100 * "y"]
    for text in (pdb_text, cif_text):
        assert parse_structure(text)[0].count_atom_sites() == len(model.structure.names)
