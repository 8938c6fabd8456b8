"""`distances.npz`: round trips, validation, and files of format version 1."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from rdvp.core.distances import Calibration
from rdvp.core.errors import InputError
from rdvp.core.evidence import DistanceBound
from rdvp.folding import native, restraints
from rdvp.formats import distances, rr, trrosetta
from rdvp.formats.restraints import read_restraints
from tests import builders

FIXTURES = Path(__file__).parent / "fixtures" / "distances_v1"
SEQUENCE = builders.build_hairpin().sequence
EXACT = dataclasses.replace(
    native.derive_distances(builders.build_hairpin()),
    calibration=Calibration(8 * (0.1,), 6 * (0.2,)),
    calibration_parent="esm",
    uncalibrated_settings=("head=discrete",),
)
SOURCES = {
    "real": EXACT,
    "discrete": trrosetta.from_arrays(trrosetta.to_arrays(EXACT), SEQUENCE),
    "contacts": rr.parse_contacts("3 30 4.5 31 0.75").build_restraints(SEQUENCE),
}
BOUNDS = DistanceBound(2, 30, 12.3, 4.1, "NZ"), DistanceBound(5, 1, np.inf, 20.0)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_round_trip_preserves_every_field(tmp_path, source):
    source = dataclasses.replace(source, name="α-syn", first_residue_number=94, bounds=BOUNDS)
    np.savez(tmp_path / "d.npz", **distances.to_arrays(source))
    actual = read_restraints(tmp_path / "d.npz")
    assert type(actual) is type(source)
    np.testing.assert_equal(dataclasses.asdict(actual), dataclasses.asdict(source))


def test_a_region_accepts_the_sequence_of_its_whole_protein(tmp_path):
    region = dataclasses.replace(EXACT, first_residue_number=4)
    np.savez(tmp_path / "d.npz", **distances.to_arrays(region))
    assert read_restraints(tmp_path / "d.npz", f"MKV{SEQUENCE}GG").sequence == SEQUENCE
    with pytest.raises(InputError, match="another sequence"):
        read_restraints(tmp_path / "d.npz", f"MK{SEQUENCE}GG")


@pytest.mark.parametrize(
    ("name", "table_sums"),
    [
        ("real", [-3385.5, -788.9, -761.91, -774.45, 40.96, -7.3, 41.43, 48.26, 52.54]),
        ("discrete", [-3694.86, -853.41, -926.41, -834.27, 27.89, -9.37, 42.5, 49.18, 51.7]),
        ("contacts", [1760.98]),
        ("trrosetta", [-5915.75]),
    ],
)
def test_version_1_gives_the_same_potentials_and_arrays(name, table_sums):
    """The last release of format version 1 wrote the files and computed `table_sums`."""
    path = FIXTURES / f"{name}.npz"
    source = read_restraints(path)
    assert (source.sequence, source.name, source.first_residue_number) == ("GYDPETG", "", 1)
    actual = [potential.table.sum() for potential in restraints.build_pair_potentials(source)]
    assert actual == pytest.approx(table_sums, abs=0.05)
    rewritten = distances.to_arrays(source)
    with np.load(path) as stored:
        # Another program's distances lose the calibration that version 1 attached to them.
        dropped = {"calibration_residue", "calibration_chain"} if name == "trrosetta" else set()
        assert stored.keys() - rewritten.keys() == dropped
        for key in stored.keys() - dropped - {"format_version"}:
            np.testing.assert_array_equal(rewritten[key], stored[key], err_msg=key)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format_version": np.array(3)}, "newer rdvp"),
        ({"cb_sigma": np.zeros((3, 3))}, "'cb_sigma'.* shape"),
        ({"contact": np.nan * EXACT.contact}, "'contact'"),
        ({"sequence": np.array([{}], object)}, "cannot be read"),
        ({"first_residue_number": np.array(0)}, "'first_residue_number'"),
        ({"bound_indices": np.array([[0, 35], [1, 2]])}, "'bound_indices'"),
        ({"bound_ranges": np.array([[9, 8], [0, 8]])}, "'bound_ranges'"),
        ({"bound_atoms": np.array(["CA"])}, "'bound_atoms'"),
    ],
)
def test_a_corrupt_archive_is_rejected(tmp_path, overrides, message):
    arrays = distances.to_arrays(dataclasses.replace(EXACT, bounds=BOUNDS))
    np.savez(tmp_path / "d.npz", **(arrays | overrides))
    with pytest.raises(InputError, match=f"d.npz: .*{message}"):
        read_restraints(tmp_path / "d.npz")
