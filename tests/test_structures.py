"""Reading chains from PDB and mmCIF files."""

import numpy as np
import pytest
from Bio import PDB

from rdvp.core.errors import InputError
from rdvp.core.records import Model, Structure
from rdvp.formats import models, structures
from tests import builders

NATIVE = builders.build_hairpin()
STRUCTURE = Structure.from_backbone(NATIVE)
MODEL = Model(STRUCTURE, 0.0, 1, np.linspace(10, 90, len(NATIVE.sequence)), 0.5)


@pytest.mark.parametrize(
    ("name", "text", "parser"),
    [
        ("m.pdb", models.format_pdb(STRUCTURE, MODEL.confidence), PDB.PDBParser),
        ("m.cif", models.format_mmcif(MODEL, models.ModelHeader("m")), PDB.MMCIFParser),
        ("m.ts", models.format_casp_ts([MODEL, MODEL], models.ModelHeader("m")), None),
    ],
    ids=["pdb", "cif", "ts"],
)
def test_written_models_round_trip_through_rdvp_and_biopython(tmp_path, name, text, parser):
    (tmp_path / name).write_text(text)
    actual = structures.read_backbone(tmp_path / name)
    assert actual.sequence == NATIVE.sequence
    np.testing.assert_allclose(actual.coords, STRUCTURE.backbone.coords, atol=1e-3)
    if parser:
        chain = list(parser(QUIET=True).get_structure("m", tmp_path / name).get_residues())
        assert [residue.id[1] for residue in chain] == list(range(1, len(chain) + 1))
        np.testing.assert_allclose([r["CA"].bfactor for r in chain], MODEL.confidence, atol=0.01)


def test_non_breaking_spaces_from_a_web_page_keep_the_columns(tmp_path):
    (tmp_path / "n.pdb").write_bytes(models.format_pdb(STRUCTURE).replace(" ", "\xa0").encode())
    actual = structures.read_backbone(tmp_path / "n.pdb")
    np.testing.assert_allclose(actual.coords, STRUCTURE.backbone.coords, atol=1e-3)


def test_renumbered_native_with_a_gap_is_aligned_to_the_query(tmp_path):
    atoms = [line for line in models.format_pdb(STRUCTURE).splitlines() if line.startswith("ATOM")]
    renumbered = [
        f"{a[:22]}{int(a[22:26]) + 100:4}{a[26:]}" for a in atoms if not 9 <= int(a[22:26]) <= 13
    ]
    (tmp_path / "n.pdb").write_text("\n".join(renumbered))
    actual = structures.read_backbone(tmp_path / "n.pdb", "HHHHHH" + NATIVE.sequence)
    assert np.flatnonzero(~actual.resolved_mask).tolist() == [*range(6), *range(14, 19)]
    np.testing.assert_allclose(actual.coords[-1, 1], NATIVE.coords[-1, 1], atol=1e-3)
    with pytest.raises(InputError, match="n.pdb: no chain is 80% identical"):
        structures.read_backbone(tmp_path / "n.pdb", builders.UBIQUITIN)


def test_real_entries_give_a_chain_or_a_reason(data):
    chain_count = 0
    for path in (data / "structure_files").iterdir():
        if ".pdb" in path.name or ".cif" in path.name or ".ent" in path.name:
            try:
                ca = structures.read_backbone(path).coords[:, 1]
            except InputError as error:
                assert "no protein chain" in str(error)
                continue
            assert np.nanmedian(np.linalg.norm(np.diff(ca, axis=0), axis=1)) == pytest.approx(
                3.8, 0.05
            )
            chain_count += 1
    assert chain_count > 5
