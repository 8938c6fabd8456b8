"""Synthetic proteins and alignments, built without rdvp's own geometry."""

import numpy as np

from rdvp.core.records import Alignment, Backbone, Structure
from rdvp.core.residues import AMINO_ACIDS
from rdvp.formats import models

UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"
HELIX, STRAND = (-62, -42), (-120, 135)
"""Phi and psi, in degrees."""


def _compute_next_atom(a, b, c, length, angle, torsion):
    """Returns the atom d with the given c-d length (Å), b-c-d angle and torsion (degrees)."""
    axis = (c - b) / np.linalg.norm(c - b)
    normal = np.cross(b - a, axis)
    normal /= np.linalg.norm(normal)
    angle, torsion = np.radians([angle, torsion])
    radial = np.cos(torsion) * np.cross(normal, axis) + np.sin(torsion) * normal
    return c + length * (np.sin(angle) * radial - np.cos(angle) * axis)


def build_backbone(sequence, torsions):
    """Returns a backbone of ideal geometry with each residue's phi and psi, in degrees."""
    n, ca, c = np.array([[0, 0, 0], [1.458, 0, 0], [2.005, 1.424, 0]])
    coords = []
    for (_, psi), (phi, _) in zip(torsions, [*torsions[1:], HELIX], strict=True):
        o = _compute_next_atom(n, ca, c, 1.231, 120.5, psi + 180)
        cb = _compute_next_atom(c, n, ca, 1.53, 110.5, -122.5)
        coords.append([n, ca, c, o, cb])
        next_n = _compute_next_atom(n, ca, c, 1.329, 116.2, psi)
        next_ca = _compute_next_atom(ca, c, next_n, 1.458, 121.7, 180)
        n, ca, c = next_n, next_ca, _compute_next_atom(c, next_n, next_ca, 1.525, 111, phi)
    return Backbone(sequence, np.array(coords, np.float32))


def build_hairpin():
    """Returns two helices and a turn, of 35 residues with every amino acid."""
    sequence = "MSEEQLKRAIEFWHKLGDPNTVRECYAIATKLAEE"
    turn = [(-59, -34), (67, 14), (-96, 116), (-62, -35), (-63, -36)]
    return build_backbone(sequence, 15 * [HELIX] + turn + 15 * [HELIX])


def sample_sequence(length, rng):
    """Returns uniformly random amino acids."""
    return "".join(rng.choice(list(AMINO_ACIDS), length))


def build_coupled_alignment(length, depth, pairs, rng):
    """Returns random columns, except for `pairs`, whose states determine each other."""
    rows = rng.integers(0, 20, (depth, length)).astype(np.uint8)
    for i, j in pairs:
        rows[:, i] = rng.integers(0, 4, depth)
        rows[:, j] = rows[:, i] + 7
    return Alignment("".join(AMINO_ACIDS[state] for state in rows[0]), rows)


def format_a3m(alignment):
    """Returns the alignment's rows as a3m text."""
    letters = np.array(list(AMINO_ACIDS + "-"))
    return "".join(f">s{k}\n{''.join(letters[row])}\n" for k, row in enumerate(alignment.rows))


def write_dataset(directory, count):
    """Writes PDB files of `count` unrelated sequences, all with the hairpin's coordinates."""
    directory.mkdir(exist_ok=True)
    for index in range(count):
        chain = Backbone(sample_sequence(35, np.random.default_rng(index)), build_hairpin().coords)
        (directory / f"p{index}.pdb").write_text(models.format_pdb(Structure.from_backbone(chain)))
    return directory


def sample_homologues(sequence, count, identity, rng):
    """Returns `count` mutants of `sequence`, each residue conserved with probability `identity`."""
    letters = np.array(list(sequence))
    is_conserved = rng.random((count, len(letters))) < identity
    mutations = rng.choice(list(AMINO_ACIDS), is_conserved.shape)
    return list(map("".join, np.where(is_conserved, letters, mutations)))
