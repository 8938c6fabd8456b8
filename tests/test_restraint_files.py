"""Other programs' restraint formats: trRosetta, CASP RR, coupling tables and Rosetta."""

import dataclasses

import numpy as np
import pytest

from rdvp.core.errors import InputError
from rdvp.core.evidence import DistanceBound
from rdvp.core.records import BACKBONE_ATOMS
from rdvp.folding import native, restraints
from rdvp.formats import rosetta, rr, trrosetta
from rdvp.formats.restraints import read_restraints, read_restraints_with_scores
from rdvp.geometry import measures
from tests import builders

NATIVE = builders.build_hairpin()
SEQUENCE = NATIVE.sequence
EXACT = native.derive_distances(NATIVE)
RMODE_2 = "RMODE 2\nMODEL 1\n3 30 0.75 0 0.5 0.25 0.25 0 0 0 0 0 0\nEND"


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, sequence=SEQUENCE):
        (tmp_path / "c.rr").write_text(text)
        return read_restraints(tmp_path / "c.rr", sequence)

    return write_and_read


def get_pair_table(potentials, i, j):
    """Returns the knots and the energies of the pair (i, j) in the last table that has it."""
    potential = [p for p in potentials if ((p.i == i) & (p.j == j)).any()][-1]
    return potential.knots, potential.table[(potential.i == i) & (potential.j == j)][0]


def test_trrosetta_bins_follow_its_convention():
    arrays = trrosetta.to_arrays(EXACT)
    distance, theta = (measures.compute_pair_map(NATIVE, name) for name in ("cb", "theta"))
    assert arrays["dist"][3, 7].argmax() == 1 + int((distance[3, 7] - 2) / 0.5)
    assert arrays["theta"][3, 7].argmax() == 1 + int((np.degrees(theta[3, 7]) + 180) / 15)
    assert (arrays["dist"][distance > 20].argmax(-1) == 0).all()
    error = trrosetta.from_arrays(arrays, SEQUENCE).cb_mean - distance
    assert np.abs(error)[(distance > 1) & (distance < 17)].max() < 0.2


def test_trrosetta_energies_are_finite():
    """Its folding script takes the logarithm of each bin divided by the last."""
    for histogram in trrosetta.to_arrays(EXACT).values():
        assert np.isfinite(np.log((histogram + 1e-4) / histogram[..., -1:])).all()
        np.testing.assert_allclose(histogram.sum(-1), 1, atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        f"PFRMAT RR\nTARGET t\nMODEL 1\n{SEQUENCE[:20]}\n{SEQUENCE[20:]}\n3 30 0 8 0.75\nEND\n",
        "PFRMAT RR\r\nRMODE 1\r\nMODEL 1\r\n3\t30\t0.75\r\nEND\r\n",
        RMODE_2,
        "# a comment\n\n30 3 0 8 7.5e-1\n3 30 0 8 0.1\n",
        "i,j,p\n3,30,0.75\n",
        'Contacts of t\n"i","j","score"\n"3","30","0.75"\n,,\n',
        "i;j;low;high;probability\n3;30;0;8;0,75\n",
        "rank,j,i,probability\n1,3,30,0.75\n",
    ],
)
def test_every_rr_layout_gives_the_same_contact(read_text, text):
    contact = read_text(text).contact
    assert contact[2, 29] == contact[29, 2] == 0.75 and contact.sum() == 1.5


def test_the_sequence_is_read_from_raptorx_remarks(read_text):
    remarks = f"REMARK see the format\nREMARK SEQ {SEQUENCE[:20]}\nREMARK SEQ {SEQUENCE[20:]}\n"
    assert read_text(f"PFRMAT RR\n{remarks}MODEL 1\n3 30 0.75\nEND\n", None).sequence == SEQUENCE


@pytest.mark.parametrize(
    "text",
    [
        "3 E 30 T 0 0.2\n8 R 26 Y 0 0.9\n",
        "3 - 30 - 0 0.2\n8 - 26 - 0 0.9\n",
        "i,A_i,j,A_j,fn,cn,segment_i,segment_j\n3,E,30,T,5,0.2,A_1,A_1\n8,R,26,Y,4,0.9,A_1,A_1\n",
        "i , j , CB distance , fn , cn\n3,30,,5,0.2\n8,26,4.5,4,0.9\n",
        "i\tj\ti_id\tj_id\tr_sco\ts_sco\n3\t30\t3_E\t30_T\t7\t0.2\n8\t26\t8_R\t26_Y\t9\t0.9\n",
    ],
    ids=["plmc", "plmc_without_focus", "evcouplings", "five_columns", "gremlin"],
)
def test_coupling_tables_keep_their_scores_and_fold_by_rank(tmp_path, text):
    (tmp_path / "c.txt").write_text(text)
    contacts, scores = read_restraints_with_scores(tmp_path / "c.txt", SEQUENCE)
    assert (scores[2, 29], scores[7, 25]) == pytest.approx((0.2, 0.9))
    assert np.isfinite(scores).sum() == 4
    assert 1 == contacts.contact[7, 25] > contacts.contact[2, 29] > 0.9


@pytest.mark.parametrize(
    ("text", "sequence", "message"),
    [
        ("3 30 0.5", None, "--sequence"),
        ("3 36 0.5", SEQUENCE, "residue 36, but the sequence has 35"),
        ("0 30 0.5", SEQUENCE, "line 1: residues are numbered 1"),
        ("3 30 0.5\n4 30", SEQUENCE, "line 2"),
        ("3 30 0 8 0,5", SEQUENCE, "line 1"),
        ("3 30 0,5\n4 30 0,25", SEQUENCE, "line 1"),
        ("3 30 9 8 0.5", SEQUENCE, "line 1: columns 3 and 4 must be a distance range"),
        ("MKVLAEGH\n1 7 0.5", SEQUENCE, "another sequence"),
        ("3 W 30 T 0 0.2", SEQUENCE, "residue W3, but the sequence has E3"),
        ("3 E 30 T 0 0.2\n8 R 26 Y 0", SEQUENCE, "line 2 is not a row of 6 columns"),
        ("i,j,cn,segment_i,segment_j\n3,30,0.2,A_1,B_1", SEQUENCE, "line 2 couples two chains"),
    ],
)
def test_an_invalid_contact_file_is_rejected(read_text, text, sequence, message):
    with pytest.raises(InputError, match=f"c.rr: .*{message}"):
        read_text(text, sequence)


@pytest.mark.parametrize("potential", ["spline", "harmonic", "gaussian"])
def test_pairs_that_rmode_2_omits_have_no_restraint(read_text, potential):
    (cb,) = restraints.build_pair_potentials(read_text(RMODE_2), potential)
    is_restrained = cb.table.any(1)
    assert (cb.i[is_restrained].tolist(), cb.j[is_restrained].tolist()) == ([2], [29])


@pytest.mark.parametrize(("low", "high"), [(0, 12), (9, 14), (0, 35), (24, 30)])
def test_an_rr_distance_range_is_the_well_and_is_written_back(read_text, low, high):
    contacts = read_text(f"3 30 {low} {high} 1")
    knots, energies = get_pair_table(restraints.build_pair_potentials(contacts), 2, 29)
    well = knots[energies < energies.min() + 0.01]
    assert (well.min(), well.max()) == pytest.approx((low, high), abs=1.3)
    assert f"\n3 30 {low} {high} 1.000000\n" in rr.format_contacts(contacts, "t")


def test_written_contacts_are_sorted_and_sufficient():
    table = rr.parse_contacts(rr.format_contacts(EXACT, "t"))
    i, j, *_, probability = table.rows.T
    assert table.sequence == SEQUENCE and (np.diff(probability) <= 0).all()
    assert (j - i >= 6).sum() >= 5 * len(SEQUENCE) and (j - i >= 24).sum() >= len(SEQUENCE)


def test_the_contacts_of_a_region_keep_their_residue_numbers(read_text):
    whole_text = rr.format_contacts(EXACT, "t")
    region_text = rr.format_contacts(dataclasses.replace(EXACT, first_residue_number=94), "t")
    offsets = rr.parse_contacts(region_text).rows - rr.parse_contacts(whole_text).rows
    assert (offsets == [93, 93, 0, 0, 0]).all()
    region = read_text(region_text, None)
    assert (region.sequence, region.first_residue_number) == (SEQUENCE, 94)
    np.testing.assert_array_equal(region.contact, read_text(whole_text).contact)


def test_rosetta_constraints_have_their_minima_at_the_native_values():
    type_names, positions = set(), measures.compute_atom_positions(NATIVE)
    text = rosetta.format_constraints(restraints.build_pair_potentials(EXACT), SEQUENCE)
    for line in text.splitlines():
        fields, x, y = (part.split() for part in line.replace("y_axis", "x_axis").split("x_axis"))
        end = fields.index("SPLINE")
        atoms = [(int(fields[k + 1]) - 1, fields[k]) for k in range(1, end, 2)]
        assert fields[0] == {2: "AtomPair", 3: "Angle", 4: "Dihedral"}[len(atoms)]
        assert all((SEQUENCE[i], name) != ("G", "CB") for i, name in atoms)
        points = [positions[i, BACKBONE_ATOMS.index(name)] for i, name in atoms]
        x, y = np.array(x, float), np.array(y, float)
        if (value := measures.measure_points(*points)) < 17:
            assert np.interp(value, x, y) < y.min() + 0.3 * np.ptp(y)
        assert len(atoms) > 2 or y[-1] == 0
        type_names.add(fields[end + 1])
    assert len(type_names) == 6


def test_rosetta_constraints_include_bounds_and_use_pdb_numbers_for_a_region():
    source = dataclasses.replace(EXACT, bounds=(DistanceBound(0, 34, 30),))
    text = rosetta.format_constraints(restraints.build_pair_potentials(source), SEQUENCE, 94)
    assert text.splitlines()[-1].startswith("AtomPair CA 94A CA 128A SPLINE")


def test_real_rr_files_are_read(data):
    ranges = read_restraints(data / "formats/casp_rr_old_T0968s2.rr")
    assert (ranges.contact[55, 66], ranges.max_distance[55, 66]) == pytest.approx((0.999776, 10))
    histograms = read_restraints(data / "formats/casp14_rmode2_T1082.rr", "MKVL" * 25)
    assert histograms.cb_mean[37, 38] == pytest.approx(5, abs=0.1)
