"""Seeded random inputs: each parser inverts its format, or raises a one-line error."""

import gzip
import textwrap

import numpy as np
import pytest

from rdvp.core import limits, residues, windows
from rdvp.core.errors import InputError
from rdvp.core.estimates import Estimate
from rdvp.core.pair_geometry import GEOMETRY_TYPES
from rdvp.core.records import Structure
from rdvp.folding import native
from rdvp.formats import bounds, models, profiles, queries, restraints, rr, structures, text
from tests import builders

NATIVE = builders.build_hairpin()
SAMPLES = {
    "a.fasta": (">a b\nMKVLAEGHW\nDERT\n>b\nMKVLAEGH\n", queries.read_queries),
    "a.a3m": ("#8\t1\n>q\nMKVLAEGH\n>b\nMR-LaaAEGW\n>c\n--VLSEGH\n", queries.read_queries),
    "a.sto": ("# STOCKHOLM 1.0\nq MKVL.AEGH\nb MR-LaAEGW\n//\n", queries.read_queries),
    "a.rr": (
        rr.format_contacts(native.derive_distances(NATIVE), "a")[:220],
        restraints.read_restraints,
    ),
    "a.phy": (" 2 8\nq   MKVLAEGH\nb   MR-LAEGW\n", queries.read_queries),
    "a.pir": (">P1;q\nfirst\nMKVLAEGH*\n>P1;b\nsecond\nMR-LAEGW*\n", queries.read_queries),
    "a.msf": (
        "MSF: 8 Type: P Check: 0 ..\nName: q Len: 8 Check: 0 Weight: 1\n//\n\nq MKVLAEGH\n",
        queries.read_queries,
    ),
    "a.nex": (
        "#NEXUS\nbegin data;\ndimensions ntax=2 nchar=8;\nformat datatype=protein;\nmatrix\n"
        "q MKVLAEGH\nb MR-LAEGW\n;\nend;\n",
        queries.read_queries,
    ),
    "a.yaml": ("sequences:\n- protein:\n    id: A\n    sequence: MKVLAEGH\n", queries.read_queries),
    "a.json": ('{"sequences": [{"protein": {"sequence": "MKVLAEGH"}}]}', queries.read_queries),
    "a.csv": ('id,sequence\na,MKVLAEGH\n"b",MRVLAEGW\n', queries.read_queries),
    "own.csv": ("residue1,residue2,max_distance,atom\nK2,9,12.5,CB\n", bounds.read_bound_table),
    "xi.csv": (
        "Protein1,PepPos1,LinkPos1,Protein2,PepPos2,LinkPos2\np,3,2,p,20,1\n",
        bounds.read_bound_table,
    ),
    "a.mat": (5 * "0 1e-1 2 3 4\n", lambda path: restraints.read_restraints(path, "MKVLA")),
    "a.ss2": (
        "# PSIPRED VFORMAT\n\n" + "".join(f"{n} A C 0.5 0.3 0.2\n" for n in range(1, 7)),
        lambda path: profiles.parse_prediction(text.read_text(path)),
    ),
    "a.pdb": (models.format_pdb(Structure.from_backbone(NATIVE))[:2200], structures.read_backbone),
}


@pytest.mark.parametrize("seed", range(40))
def test_pasted_sequence_round_trips(seed):
    rng = np.random.default_rng(seed)
    sequence = builders.sample_sequence(rng.integers(20, 200), rng)
    groups = textwrap.wrap(rng.choice([str.upper, str.lower])(sequence), rng.choice([10, 60]))
    lines = [f"{n * 60 + 1:>6} " * (seed % 2) + " ".join(groups[n * 6 :][:6]) for n in range(4)]
    content = rng.choice(["", ">é x\n"]) + rng.choice(["\n", "\r\n", "\n\n"]).join(lines)
    assert queries.parse_sequence(content) == sequence


@pytest.mark.parametrize("seed", range(40))
def test_alignment_round_trips_with_any_insertions_and_wrapping(seed, tmp_path):
    rng = np.random.default_rng(seed)
    expected = builders.build_coupled_alignment(rng.integers(20, 90), rng.integers(2, 9), [], rng)
    expected.rows[1:][rng.random(expected.rows[1:].shape) < 0.2] = residues.GAP
    content, width = "", rng.integers(10, 100)
    for n, row in enumerate(builders.format_a3m(expected).split()[1::2]):
        row = "".join(a + "kl"[: rng.choice(3, p=[0.9, 0.05, 0.05]) * (n > 0)] for a in row)
        content += f">{n}\n" + "".join(f"{row[k : k + width]}\n" for k in range(0, len(row), width))
    (tmp_path / "a.A3M.gz").write_bytes(gzip.compress(content.encode()))
    actual = queries.read_query(tmp_path / "a.A3M.gz").alignment
    np.testing.assert_equal(vars(actual), vars(expected))


@pytest.mark.parametrize("name", SAMPLES)
def test_corrupted_file_is_parsed_or_rejected_in_one_line(name, tmp_path):
    rng, (content, read), rejection_count = np.random.default_rng(0), SAMPLES[name], 0
    insertions = [
        b"",
        b"\n",
        b" ",
        b">",
        b"#",
        b"-",
        b"\xff",
        b"\0",
        b"nan",
        b"1e99",
        b"99999",
        b"*",
    ]
    for _ in range(400):
        damaged = bytearray(content.encode())
        for offset in rng.integers(len(damaged), size=rng.integers(1, 4)):
            damaged[offset : offset + rng.choice([0, 1, 9, 999])] = insertions[
                rng.integers(len(insertions))
            ]
        (tmp_path / name).write_bytes(damaged)
        try:
            actual = read(tmp_path / name)
        except InputError as error:
            actual = [error]
        errors = (
            [e for e in actual if isinstance(e, InputError)] if isinstance(actual, list) else []
        )
        assert not any("\n" in str(error) for error in errors)
        rejection_count += bool(errors)
    assert 0 < rejection_count < 400


@pytest.mark.parametrize("length", [5, 1022, 1023, 1533, 1534, 2044, limits.MAX_RESIDUES])
def test_joined_windows_preserve_all_residues_and_local_pairs(length):
    slices, index = windows.split_into_windows(length), np.arange(length, dtype=np.float32)
    assert max(window.stop - window.start for window in slices) <= limits.WINDOW_LENGTH
    assert (windows.join_residues([index[window] for window in slices], slices) == index).all()
    matrix = index[:, None] + 4096 * index
    parts = [Estimate(matrix[w, w], matrix[w, w]) for w in slices]
    exact_mask = windows.join_pairs(GEOMETRY_TYPES["no"], parts, slices).mean == matrix
    assert exact_mask[np.abs(index[:, None] - index) < 340].all() and exact_mask.all() == (
        len(slices) == 1
    )
