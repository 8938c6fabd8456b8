"""Building the paper's training set from CATH and a mirror of the PDB."""

import gzip
import shutil

import numpy as np
import pytest

from rdvp.core.errors import InputError
from rdvp.data import cath, datasets
from rdvp.formats import structures


def test_cath_domains_are_cut_filtered_and_indexed(data, tmp_path):
    (tmp_path / "pdb/a8").mkdir(parents=True)
    files = data / "structure_files"
    (tmp_path / "pdb/a8/pdb1a8o.ent.gz").write_bytes(
        gzip.compress((files / "1A8O.pdb").read_bytes())
    )
    shutil.copy(files / "1aki.cif", tmp_path / "pdb")
    lines = (files / "1aki.pdb").read_text().splitlines(keepends=True)
    for code, gap in (("2aki", range(50, 56)), ("3aki", range(40, 90))):
        remaining = [s for s in lines if not (s.startswith("ATOM") and int(s[22:26]) in gap)]
        (tmp_path / f"pdb/{code}.pdb").write_text("".join(remaining))
    (tmp_path / "list").write_text(
        "# a comment\n"
        + "".join(
            f"{name}  1 10 8 {family} {cluster} 1 1 1 1 59 1.000\n"
            for name, family, cluster in [
                ("1a8oA00", 10, 1), ("9xyzA00", 10, 1), ("1akiA01", 20, 1), ("1akiA02", 30, 1),
                ("2akiA00", 20, 2), ("3akiA00", 20, 3), ("4akiA00", 20, 4),
            ]
        )
    )  # fmt: skip
    (tmp_path / "cuts").write_text(
        "1a8oA D01 F00  1  A  151 - A  220 -\n"
        "1akiA D02 F01  2  A 1 - A 40 -  A 65 - A 128 -  1  A 41 - A 64 -  A 129 - A 129 - (1)\n"
        + "".join(f"{n}akiA D01 F00  1  A 1 - A 129 -\n" for n in (2, 3, 4))
    )
    counts = cath.build_dataset(*(tmp_path / name for name in ("list", "cuts", "pdb", "out")))
    assert counts.pop("train", 0) + counts.pop("validation", 0) == 3
    assert counts == {"too short": 1, "too many missing atoms": 1, "not in the mirror": 1}
    entries = {entry.name: entry for entry in datasets.list_entries(tmp_path / "out")}
    assert entries["1akiA01"].group == entries["2akiA00"].group == "1.10.8.20"
    whole = structures.read_backbone(files / "1aki.cif")
    joined, gapped = (entries[name].load().native for name in ("1akiA01", "2akiA00"))
    assert joined.sequence == whole.sequence[:40] + whole.sequence[64:128]
    np.testing.assert_allclose(joined.coords[40], whole.coords[64], atol=1e-3)
    assert gapped.sequence == whole.sequence and np.flatnonzero(~gapped.resolved_mask).tolist() == [
        *range(49, 55)
    ]
    assert entries["1a8oA00"].load().sequence.startswith("MDIRQGPKEPF")
    with pytest.raises(InputError, match="line 1 is not a domain"):
        cath.build_dataset(*(tmp_path / name for name in ("cuts", "cuts", "pdb", "out")))
