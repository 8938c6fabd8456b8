"""STR2 labels against mkdssp and against published labels."""

import collections
import csv
import dataclasses
import re
import shutil
import subprocess

import numpy as np
import pytest

from rdvp.core.records import Structure
from rdvp.data import datasets
from rdvp.formats import models
from rdvp.secondary import labels
from tests import builders


@pytest.mark.parametrize(
    ("torsions", "expected"),
    [(builders.HELIX, "CHHHHHHHHHHC"), ((-49, -26), "CGGGGGGGGGGC"), (builders.STRAND, 12 * "C")],
)
def test_labels_of_ideal_backbones(torsions, expected):
    assert labels.str2(builders.build_backbone(12 * "A", 12 * [torsions])) == expected


def test_missing_atom_breaks_the_chain():
    helix = builders.build_backbone(21 * "A", 21 * [builders.HELIX])
    helix.coords[10, 3] = np.nan
    assert labels.str2(helix) == "CHHHHHHHHC?CHHHHHHHHC"
    assert labels.str2(dataclasses.replace(helix, coords=helix.coords * np.nan)) == 21 * "?"


@pytest.fixture(scope="module")
def published_labels(data):
    entries = {entry.name: entry for entry in datasets.list_entries(data / "chains")}
    with (data / "secondary/str_reference.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["id"] in entries]
    pairs = [(entries[row["id"]].load().native, row) for row in rows[:400]]
    return [(chain, row["str"]) for chain, row in pairs if chain.sequence == row["sequence"]]


def compute_recall(confusion, letter):
    total = sum(count for (expected, _), count in confusion.items() if expected == letter)
    return confusion[letter, letter] / total


def test_labels_match_published_labels(published_labels):
    confusion = collections.Counter()
    for chain, expected in published_labels:
        actual = labels.str2(chain).replace("Y", "Z")
        confusion.update(zip(expected.replace("I", "H"), actual, strict=True))
    match_count = sum(
        count for (expected, actual), count in confusion.items() if expected == actual
    )
    assert match_count > 0.97 * confusion.total()
    # The published labels have E for M if the antiparallel partner is first; mkdssp gives M.
    del confusion["E", "M"]
    for letter in "ABCEGHMPQSTZ":
        assert compute_recall(confusion, letter) > 0.9, letter


def has_dssp_bond(donor_line, acceptor_line):
    offset = int(acceptor_line[:5]) - int(donor_line[:5])
    bonds = (re.split(", *", donor_line[start : start + 11].strip()) for start in (39, 61))
    return any(int(partner) == offset and float(energy) <= -0.5 for partner, energy in bonds)


def convert_dssp_line(line, lines):
    if line[16] != "E":
        return {" ": "C", "P": "C", "I": "H"}.get(line[16], line[16])
    directions = "".join(sorted("p" if label.islower() else "a" for label in line[23:25].strip()))
    if directions != "a":
        return {"": "E", "p": "Q", "aa": "A", "pp": "P", "ap": "M"}[directions]
    partner = lines[max(int(line[25:29]), int(line[29:33])) - 1]
    return "Y" if has_dssp_bond(line, partner) and has_dssp_bond(partner, line) else "Z"


@pytest.mark.skipif(not shutil.which("mkdssp"), reason="mkdssp (Debian's dssp) is not installed")
def test_labels_match_mkdssp_in_all_thirteen_letters(published_labels, tmp_path):
    confusion, path = collections.Counter(), tmp_path / "chain.pdb"
    for chain in [chain for chain, string in published_labels if "M" in string][:12]:
        path.write_text(models.format_pdb(Structure.from_backbone(chain)))
        output = subprocess.check_output(["mkdssp", "--output-format=dssp", path], text=True)
        lines = output.split("  #  RESIDUE")[1].splitlines()[1:]
        actual = labels.str2(chain)
        for line in lines:
            if line[13] != "!":
                confusion[convert_dssp_line(line, lines), actual[int(line[5:10]) - 1]] += 1
    for letter in "ABCEGHMPQSTYZ":
        assert compute_recall(confusion, letter) > 0.97, letter
