"""Files as other programs wrote them, and their variants in encoding and line ends."""

import json
import re

import numpy as np
import pytest
from Bio import PDB

from rdvp.formats import profiles, queries, restraints, structures, text

VARIANTS = {
    "CRLF": lambda b: b.replace(b"\n", b"\r\n"),
    "byte-order mark": lambda b: b"\xef\xbb\xbf" + b,
    "blank lines": lambda b: b"\n\n" + b.replace(b"\n", b"\n\n"),
    "accents": lambda b: re.sub(rb"(?m)^((?:>|REMARK|METHOD|#=GS).*)", b"\\1 caf\xc3\xa9 \xe9", b),
    "no last newline": bytes.rstrip,
}
LENGTHS = {"toxd": 59, "T1082": 97}


def read_content(path):
    """Returns the parsed content of a file, with the reader for its extension."""
    extension = text.split_name(path)[1]
    if extension in structures.EXTENSIONS:
        return vars(structures.read_backbone(path))
    if extension in (".ss2", ".horiz"):
        actual = profiles.parse_prediction(text.read_text(path))
        return actual.sequence, actual.string, actual.profile and actual.profile.probabilities
    if extension in (".rr", ".mat", ".psicov"):
        sequences = [
            ("MKVL" * 25)[:n] for name, n in LENGTHS.items() if name.lower() in path.name.lower()
        ]
        return restraints.read_restraints_with_scores(path, "".join(sequences) or None)[1]
    return vars(queries.read_query(path).alignment)


@pytest.mark.parametrize("directory", ["formats", "structure_files"])
def test_parsing_is_invariant_to_encoding_and_line_ends(data, tmp_path, directory):
    paths = [p for p in (data / directory).iterdir() if p.suffix not in (".npz", ".tsv", ".cst")]
    assert len(paths) > 15
    for path in (path for path in paths if "4p5j" not in path.name):
        expected, content = read_content(path), text.read_text(path).encode()
        for name, transform in VARIANTS.items():
            (copy := tmp_path / path.name.removesuffix(".gz").upper()).write_bytes(
                transform(content)
            )
            np.testing.assert_equal(read_content(copy), expected, f"{path.name} with {name}")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("score formats/toxd.pdb --native=structure_files/4p5j.pdb.gz", "no protein chain"),
        ("fold formats/rosetta_2LZM_epr.cst", "holds no contacts"),
        ("fold formats/trrosetta_1guuA.npz", "--sequence"),
        ("fold formats/ccmpred_toxd.mat --sequence=formats/1guuA.fasta", "has 59 rows"),
        ("predict formats/ccmpred_toxd.mat", "table of numbers"),
        ("predict formats/1CRN.ss2", "holds secondary structure"),
        ("secondary formats/1CRN.horiz", "probabilities"),
    ],
)
def test_wrong_file_type_is_rejected_with_the_cause(
    cli, data, tmp_path, monkeypatch, command, cause
):
    monkeypatch.chdir(data)
    out = [] if command.startswith("score") else [f"--out={tmp_path}"]
    status, _, log = cli(*command.split(), *out)
    assert status == 1 and cause in log[-1]


@pytest.mark.parametrize("name", ["ccmpred_toxd.mat", "psicov_toxd.psicov"])
def test_couplings_are_scored_as_ranked_contacts(cli, data, name):
    directory = data / "formats"
    flags = "--native", directory / "toxd.pdb", "--sequence", directory / "toxd.fasta"
    actual = json.loads(cli("score", directory / name, *flags)[1])["contacts"]["long"]["L/5"]
    chain = next(PDB.PDBParser(QUIET=True).get_structure("", directory / "toxd.pdb").get_chains())
    beta = [r["CB"] if "CB" in r else r["CA"] for r in chain if "CA" in r]
    beta.insert(0, None)  # The structure starts at the sequence's second residue.
    table = np.loadtxt(directory / name)
    if name.endswith(".mat"):
        ranked = np.argwhere(np.ones(table.shape))[np.argsort(-table.ravel())]
    else:
        ranked = table[:, :2].astype(int) - 1
    top = [(i, j) for i, j in ranked if j - i >= 24 and i][: (len(beta) - 1) // 5]
    assert actual["precision"] == pytest.approx(np.mean([beta[i] - beta[j] < 8 for i, j in top]))


@pytest.mark.parametrize(
    "name",
    "consensus_query.a3m query_third.sto names.phy names.psi description.pir ss_rows.aln "
    "star_in_homologue.a3m repeated_name.sto modeller.ali family.msf family.nex "
    "boltz_msa.csv".split(),
)
def test_reported_alignments_equal_their_clean_counterpart(data, name):
    expected, actual = (
        queries.read_query(data / "faults" / file).alignment for file in ("clean.a3m", name)
    )
    assert actual.sequence == expected.sequence
    assert sorted(actual.rows.tolist()) == sorted(expected.rows.tolist())
