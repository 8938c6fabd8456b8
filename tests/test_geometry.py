import dataclasses

import numpy as np
import pytest
from Bio.PDB import vectors
from scipy.spatial.transform import Rotation

from rdvp.core.evidence import DistanceBound
from rdvp.core.records import CA, CB, Structure
from rdvp.geometry import knots, measures, ramachandran, superposition
from rdvp.geometry.bounds import approximate_bound, measure_bound
from rdvp.refinement import packing
from tests import builders

NATIVE = builders.build_hairpin()


def test_angles_and_dihedrals_match_biopython():
    for points in np.random.default_rng(0).normal(size=(20, 4, 3)):
        converted = [vectors.Vector(point) for point in points]
        expected = vectors.calc_dihedral(*converted), vectors.calc_angle(*converted[:3])
        actual = measures.measure_points(*points), measures.measure_points(*points[:3])
        assert actual == pytest.approx(expected, abs=1e-5)


def test_superposition_inverts_a_rigid_motion_but_not_a_reflection():
    points = np.random.default_rng(0).normal(size=(30, 3))
    transformed = Rotation.from_rotvec([1, 2, 3]).apply(points) + 5
    assert superposition.compute_deviations(transformed, points, np.ones(30)).max() < 1e-6
    assert superposition.compute_deviations(-transformed, points, np.ones(30)).mean() > 0.5


@pytest.mark.parametrize(("seed", "length"), [(0, 120), (1, 120), (2, 120), (3, 700), (4, 700)])
def test_a_trefoil_is_knotted_and_an_unknot_of_the_same_projection_is_not(seed, length):
    t = np.linspace(0.25, 2 * np.pi - 0.25, length) + np.pi / 3
    noise = np.random.default_rng(seed).normal(size=(length, 3)) * 0.3
    projection = [np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t)]
    assert knots.is_knotted(length / 15 * np.c_[*projection, -np.sin(3 * t)] + noise)
    assert not knots.is_knotted(length / 15 * np.c_[*projection, t - t.mean()] + noise)


def test_the_blocked_search_finds_the_intersections_of_all_pairs():
    points = np.random.default_rng(0).normal(size=(400, 3)).cumsum(0)
    actual = knots.find_intersections(points, np.arange(1, 399), points[:-1], points[1:])
    # Solves start + t (end - start) = a + u (b - a) + v (c - a) for non-adjacent pairs.
    offset = np.arange(399) - np.arange(398)[:, None]
    triangle, segment = np.nonzero((offset < -1) | (offset > 2))
    a, b, c = points[triangle + np.c_[0:3]]
    start, end = points[segment + np.c_[0:2]]
    matrix = np.stack([start - end, b - a, c - a], -1)
    t, u, v = np.linalg.solve(matrix, (start - a)[..., None])[..., 0].T
    is_hit = (t > 0) & (t < 1) & (u > 0) & (v > 0) & (u + v < 1)
    assert is_hit.sum() > 20
    assert actual.tolist() == [triangle[is_hit].tolist(), segment[is_hit].tolist()]


@pytest.mark.parametrize(
    ("letter", "angles", "expected"),
    [
        ("A", builders.HELIX, True),
        ("V", builders.STRAND, True),
        ("G", (80, 0), True),
        ("V", (80, 0), False),
        ("P", builders.STRAND, False),
        ("A", (0, 0), False),
    ],
)
def test_favoured_regions_depend_on_the_residue(letter, angles, expected):
    backbone = builders.build_backbone(f"A{letter}A", 3 * [angles])
    assert ramachandran.is_favoured(backbone).tolist() == [expected]


def test_a_bound_is_measured_on_its_atom_with_ca_for_the_cb_of_glycine():
    structure, glycine = Structure.from_backbone(NATIVE), NATIVE.sequence.index("G")
    expected = np.linalg.norm(NATIVE.coords[2, CB] - NATIVE.coords[glycine, CA])
    for shifts, is_satisfied in (((1, -1), True), ((-0.1, -1), False), ((1, 0.1), False)):
        bound = DistanceBound(2, glycine, *(expected + np.array(shifts)), atom="CB")
        assert measure_bound(structure, bound) == (pytest.approx(expected), is_satisfied, "CB")


def test_a_side_chain_bound_falls_back_to_cb_on_a_backbone():
    bound = DistanceBound(6, 14, 5, atom="NZ")
    packed = packing.pack_side_chains(NATIVE)
    positions = packed.get_coords_by_atom()
    for structure, atom, is_satisfied in (
        (packed, "NZ", False),
        (Structure.from_backbone(NATIVE), "CB", True),
    ):
        expected = np.linalg.norm(positions[6, atom] - positions[14, atom])
        assert measure_bound(structure, bound) == (pytest.approx(expected), is_satisfied, atom)


def test_a_true_bound_on_any_atom_implies_its_approximation():
    positions = packing.pack_side_chains(NATIVE).get_coords_by_atom()
    for (index, name), position in positions.items():
        implied = approximate_bound(DistanceBound(index, index, 0, atom=name))
        offset = np.linalg.norm(position - positions[index, implied.atom])
        assert offset <= implied.max_distance / 2 + 0.1, (index, name)


def test_a_disulfide_of_normal_length_satisfies_a_slightly_shorter_bound():
    structure = Structure("CC", np.arange(2), ("SG", "SG"), np.array([[0, 0, 0], [2.06, 0, 0]]))
    bound = DistanceBound(0, 1, 2.0, atom="SG")
    assert measure_bound(structure, bound).satisfied
    unbonded = dataclasses.replace(structure, coords=2 * structure.coords)
    assert not measure_bound(unbonded, bound).satisfied
