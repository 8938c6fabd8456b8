"""Template loading: chain selection, alignment, pLDDT filtering and ranking."""

import dataclasses
import logging

import numpy as np
import pytest

from rdvp.core import residues
from rdvp.core.errors import InputError
from rdvp.core.records import Alignment, Backbone
from rdvp.formats import structures
from rdvp.search import template_chains
from rdvp.search.templates import TemplateLibrary
from tests import builders
from tests.pdb_files import build_fold, format_atoms

PROTEIN, UNRELATED = build_fold(160, 0), build_fold(170, 1)
QUERY = Alignment.from_sequence(PROTEIN.sequence)


def mutate(backbone, identity, seed=0):
    rng = np.random.default_rng(seed)
    (sequence,) = builders.sample_homologues(backbone.sequence, 1, identity, rng)
    return dataclasses.replace(backbone, sequence=sequence)


@pytest.fixture
def load_library(tmp_path):
    def load(**contents):
        for stem, content in contents.items():
            (tmp_path / f"{stem}.pdb").write_text(content)
        return TemplateLibrary.from_paths([tmp_path])

    return load


def test_homologous_chain_is_selected_and_aligned_across_breaks(load_library):
    homologue, indices = mutate(PROTEIN, 0.6), np.r_[10:70, 78:160]
    content = format_atoms(UNRELATED) + format_atoms(homologue, indices, chain="B", first_number=31)
    (template,) = load_library(complex=content).find_templates(QUERY)
    identity = np.mean([homologue.sequence[i] == PROTEIN.sequence[i] for i in indices])
    assert template.summarise(101) == {
        "name": "complex.pdb:B",
        "identity": pytest.approx(identity, abs=1e-3),
        "coverage": pytest.approx(142 / 160, abs=1e-3),
        "residues": [[111, 170], [179, 260]],
    }
    np.testing.assert_allclose(template.coords[indices, :4], PROTEIN.coords[indices, :4], atol=1e-3)
    assert np.isnan(template.coords[70:78]).all()


def test_alignment_spans_a_long_insertion_of_the_template(load_library):
    sequence = PROTEIN.sequence[:80] + UNRELATED.sequence + PROTEIN.sequence[80:]
    fusion = Backbone(sequence, build_fold(330, 2).coords)
    (template,) = load_library(fusion=format_atoms(fusion)).find_templates(QUERY)
    assert template.coverage > 0.95
    np.testing.assert_allclose(template.coords[[5, 150], 1], fusion.coords[[5, 320], 1], atol=1e-3)


def test_each_domain_gets_its_closest_template_first(load_library):
    library = load_library(
        remote=format_atoms(mutate(PROTEIN, 0.28)),
        first=format_atoms(PROTEIN, range(90)),
        first_remote=format_atoms(mutate(PROTEIN, 0.5), range(90)),
        second=format_atoms(mutate(PROTEIN, 0.8), range(90, 160)),
        unrelated=format_atoms(UNRELATED),
    )
    names = [template.name for template in library.find_templates(QUERY)]
    assert names[:2] == ["first.pdb:A", "second.pdb:A"]
    assert set(names[2:]) == {"first_remote.pdb:A", "remote.pdb:A"}
    (other,) = library.find_templates(Alignment.from_sequence(UNRELATED.sequence))
    assert (other.name, other.identity, other.coverage) == ("unrelated.pdb:A", 1, 1)


def test_one_chain_serves_each_copy_of_a_repeated_domain(load_library):
    library = load_library(domain=format_atoms(PROTEIN, range(60)))
    templates = library.find_templates(Alignment.from_sequence(2 * PROTEIN.sequence[:60]))
    assert sorted(t.summarise()["residues"] for t in templates) == [[[1, 60]], [[61, 120]]]


def test_profile_finds_a_template_that_the_sequence_misses(load_library, caplog):
    remote = mutate(PROTEIN, 0.02)
    library = load_library(remote=format_atoms(remote))
    with caplog.at_level(logging.WARNING, "rdvp"):
        assert library.find_templates(QUERY, "p") == ()
    assert "p: no template is used; left out remote.pdb:A" in caplog.text
    rows = [PROTEIN.sequence, *(mutate(remote, 0.6, seed).sequence for seed in range(1, 20))]
    alignment = Alignment(PROTEIN.sequence, np.stack(list(map(residues.encode_sequence, rows))))
    (template,) = library.find_templates(alignment)
    assert template.sequence == remote.sequence


@pytest.mark.parametrize(
    ("header", "scale", "expected_residues"),
    [
        ("TITLE     ALPHAFOLD MONOMER V2.0 PREDICTION\n", 1, [[31, 160]]),
        ("", 1, [[31, 160]]),
        ("", 0.01, [[31, 160]]),
        ("HEADER    PREDICTED MODEL\n", 0, [[1, 160]]),
        ("EXPDTA    X-RAY DIFFRACTION\n", 1, [[1, 160]]),
    ],
)
def test_low_plddt_residues_are_dropped_from_predictions(
    load_library, header, scale, expected_residues
):
    plddt = scale * np.where(np.arange(160) < 30, 40, 90)[:, None]
    library = load_library(model=header + format_atoms(PROTEIN, b_factors=plddt))
    assert library.find_templates(QUERY)[0].summarise()["residues"] == expected_residues


def test_experimental_b_factors_without_a_header_are_not_plddt(data):
    paths = [path for path in (data / "structure_files").iterdir() if "4p5j" not in path.name]
    chains = [chain for path in paths for chain in structures.read_structure_file(path).chains]
    assert len(chains) > 20
    assert [c.name for c in chains if template_chains.extract_plddt(c, None) is not None] == []


def test_chain_specification_digest_and_invalid_files(tmp_path, load_library):
    content = format_atoms(PROTEIN) + format_atoms(mutate(PROTEIN, 0.7), chain="B", shift=90)
    library = load_library(dimer=content, empty="END\n")
    assert library.paths == [tmp_path / "dimer.pdb"]
    selected = TemplateLibrary.from_paths([f"{tmp_path}/dimer.pdb:B"])
    assert [template.name for template in selected.find_templates(QUERY)] == ["dimer.pdb:B"]
    extended = selected.extend([tmp_path / "empty.pdb", f"{tmp_path}/dimer.pdb:A"])
    assert [t.name for t in extended.find_templates(QUERY)] == ["dimer.pdb:A", "dimer.pdb:B"]
    assert library.digest == load_library().digest != selected.digest
    for name, cause in (("dimer.pdb:C", "no protein chain 'C', only A, B"), ("x.cif", "be read")):
        with pytest.raises(InputError, match=cause):
            TemplateLibrary.from_paths([tmp_path / name])
