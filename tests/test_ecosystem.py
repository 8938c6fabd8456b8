"""Other programs read rdvp's files, and importing rdvp has no side effects."""

import configparser
import dataclasses
import json
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import gemmi
import numpy as np
import pytest

import rdvp
from rdvp.core.distances import Calibration
from rdvp.folding import native
from tests import builders

NATIVE = builders.build_hairpin()


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    calibration = Calibration(8 * (0.2,), 6 * (0.2,))
    distances = dataclasses.replace(native.derive_distances(NATIVE), calibration=calibration)
    result = rdvp.fold(distances, decoys=1, export="cif")
    result.save(directory := tmp_path_factory.mktemp("results") / "r")
    return result.models[0], directory


@pytest.mark.parametrize("name", ["model_1.pdb", "model_1.cif"])
def test_gemmi_opens_a_model(folded, name):
    chain = gemmi.read_structure(str(folded[1] / name))[0]["A"]
    assert chain.get_polymer().make_one_letter_sequence() == NATIVE.sequence
    np.testing.assert_allclose([r[0].b_iso for r in chain], folded[0].confidence, atol=0.01)


@pytest.mark.skipif(not shutil.which("pymol"), reason="PyMOL is not installed")
@pytest.mark.parametrize("name", ["model_1.pdb", "model_1.cif"])
def test_pymol_sees_one_bonded_chain_with_helices(folded, name):
    counts = "[cmd.count_atoms(s) for s in ('bymolecule resi 1', 'ss H and name CA')]"
    command = [shutil.which("pymol"), "-cq", name, "-d", f"dss; print('counts', {counts})"]
    # Debian's launcher takes the first Python on the path, which must be the system's.
    output = subprocess.check_output(command, cwd=folded[1], env={"PATH": "/usr/bin:/bin"})
    atom_count, helix_length = json.loads(re.search(rb"counts (\[.*\])", output)[1])
    assert atom_count == len(folded[0].structure.names) and helix_length > 24


@pytest.mark.skipif(not shutil.which("mkdssp"), reason="mkdssp (Debian's dssp) is not installed")
@pytest.mark.parametrize("name", ["model_1.pdb", "model_1.cif"])
def test_dssp_finds_the_helices(folded, name):
    output = subprocess.check_output(["mkdssp", "--output-format=dssp", name], cwd=folded[1])
    rows = output.decode().partition("  #  RESIDUE")[2].splitlines()[1:]
    assert "".join(row[13] for row in rows) == NATIVE.sequence
    assert sum(row[16] == "H" for row in rows) > 24


def test_conkit_reads_the_contacts(tmp_path):
    conkit = pytest.importorskip("conkit.io")
    result = rdvp.predict(builders.UBIQUITIN, model="msa", until="distances")
    result.save(tmp_path / "r")
    contacts = conkit.read(str(tmp_path / "r/contacts.rr"), "casprr").top_map
    assert contacts.sequence.seq == builders.UBIQUITIN and len(contacts) >= 5 * 76
    for contact in contacts:
        expected = result.distances.contact[contact.res1_seq - 1, contact.res2_seq - 1]
        assert contact.raw_score == pytest.approx(expected, abs=1e-5)


def test_the_library_prints_nothing_and_changes_no_global_setting():
    code = f"""
import logging, os, jax, numpy, rdvp
def get_state():
    return dict(jax.config.values), numpy.geterr(), logging.root.level, [*logging.root.handlers]
before = get_state()
rdvp.predict({NATIVE.sequence!r}, model="msa", decoys=1)
after = get_state()
assert before == ({{name: after[0][name] for name in before[0]}}, *after[1:])
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


def test_every_dependency_is_a_wheel_with_a_lower_bound():
    (setup := configparser.ConfigParser()).read(Path(__file__).parents[1] / "setup.cfg")
    for line in setup["options"]["install_requires"].split():
        wheel = metadata.distribution(re.match(r"[\w-]+", line)[0]).read_text("WHEEL")
        assert ">=" in line and not re.search(r"Tag: .*-linux_", wheel), line


def test_ss2_output_has_the_fixed_columns_of_psipred(data, tmp_path):
    def read_ss2(path):
        widths = 4, 2, 2, 8, 7, 7
        lines = path.read_text().splitlines()[2:]
        rows = np.genfromtxt(lines, None, delimiter=widths, autostrip=True, encoding="ascii")
        return ["".join(rows[f"f{n}"]) for n in (1, 2)], rows["f4"]

    (sequence, _), _ = read_ss2(data / "formats/example.ss2")
    result = rdvp.predict_secondary(sequence, "msa")
    result.save(tmp_path / "r")
    strings, helix = read_ss2(tmp_path / "r/secondary.ss2")
    assert strings == [sequence, result.secondary.state3]
    np.testing.assert_allclose(helix, result.secondary.state3_probabilities[:, 1], atol=1e-3)
