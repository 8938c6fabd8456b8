"""Writes PDB text with unusual chain labels, numbering and B-factors, without rdvp's writer."""

import numpy as np
from Bio.SeqUtils import seq3

from tests import builders


def build_fold(length, seed):
    """Returns a backbone of random sequence, with random helices, strands and turns."""
    rng = np.random.default_rng(seed)
    choices = np.array([builders.HELIX, builders.STRAND, (-70, 150), (60, 40)])
    torsions = np.repeat(choices[rng.integers(0, 4, length)], 4, 0)[:length]
    return builders.build_backbone(builders.sample_sequence(length, rng), torsions)


def format_atoms(
    backbone,
    indices=None,
    *,
    chain="A",
    segment="",
    first_number=1,
    names=None,
    atoms=("N", "CA", "C", "O", "CB"),
    b_factors=0.0,
    shift=0.0,
    record="ATOM",
):
    """Returns the records of the residues at `indices`. `names` overrides names by index."""
    b_factors = np.broadcast_to(b_factors, backbone.coords.shape[:2])
    lines = []
    for index in range(len(backbone.sequence)) if indices is None else indices:
        name = (names or {}).get(index) or seq3(backbone.sequence[index]).upper()
        for atom_index, atom in enumerate(("N", "CA", "C", "O", "CB")):
            if atom in atoms and (name, atom) != ("GLY", "CB"):
                x, y, z = backbone.coords[index, atom_index] + shift
                lines.append(
                    f"{record:6}{len(lines) + 1:5}  {atom:3} {name} {chain:1}"
                    f"{index + first_number:4}    {x:8.3f}{y:8.3f}{z:8.3f}  1.00"
                    f"{b_factors[index, atom_index]:6.2f}      {segment:4} {atom[0]}\n"
                )
    return "".join(lines)
