"""Divides the residues of a parsed structure into protein chains, and removes free amino acids."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

import gemmi
import numpy as np

from rdvp.core import residues
from rdvp.core.records import BACKBONE_ATOMS, CA, Backbone, O
from rdvp.formats import residue_names
from rdvp.formats.chains import MAX_BONDED_CA_DISTANCE, Chain

_MIN_CHAIN_LENGTH: Final = 3
_MAX_LIGAND_LENGTH: Final = 3
"""A longer run of bonded HETATM amino acids is part of a chain."""
_RESTART_TOLERANCE: Final = 10
"""Numbering that returns to within this of its first number starts another chain."""
_MISSING_ATOM: Final[tuple[float, ...]] = 4 * (math.nan,)
_ATOM_INDICES: Final = {
    **{name: index for index, name in enumerate(BACKBONE_ATOMS)},
    # CHARMM and GROMACS rename the oxygen of the last residue.
    **dict.fromkeys(("OT1", "OC1"), O),
}


class _Residue(NamedTuple):
    letter: str
    number: int
    segment_id: str
    atoms: list[tuple[float, ...]]
    is_hetero: bool


def extract_chains(structure: gemmi.Structure) -> list[Chain]:
    """Splits the first model by chain ID, segment ID, TER record and numbering.

    `structure` must have been read with `split_chain_on_ter`.
    """
    parents = {entry.res_id.name: entry.parent_comp_id for entry in structure.mod_residues}
    fragments_by_id: dict[str, list[list[_Residue]]] = {}
    for part in structure[0] if len(structure) else ():
        fragments = _split_fragments(_remove_ligands(list(_iterate_residues(part, parents))))
        fragments_by_id.setdefault(part.name.strip(), []).extend(fragments)
    chains = []
    for chain_id, fragments in fragments_by_id.items():
        groups: list[list[_Residue]] = []
        for fragment in fragments:
            if groups and _continues_chain(groups[-1][-1], fragment, chain_id):
                groups[-1] += fragment
            elif len(fragment) >= _MIN_CHAIN_LENGTH:
                groups.append(fragment)
        chains += [_build_chain(chain_id, group) for group in groups]
        # Simulation packages also write TER, or start a segment, at a break within one chain.
        is_ascending = all(a[-1].number < b[0].number for a, b in itertools.pairwise(groups))
        if len(groups) > 1 and is_ascending:
            joined = _build_chain(chain_id, list(itertools.chain.from_iterable(groups)))
            chains.append(dataclasses.replace(joined, is_joined=True))
    return chains


def extract_atoms(residue: gemmi.Residue) -> list[tuple[float, ...]]:
    """Returns x, y, z and B-factor of the BACKBONE_ATOMS' first conformation; NaN if missing."""
    atoms = len(BACKBONE_ATOMS) * [_MISSING_ATOM]
    for atom in residue:
        index = _ATOM_INDICES.get(atom.name)
        if index is not None and atoms[index] is _MISSING_ATOM:
            atoms[index] = (*atom.pos.tolist(), atom.b_iso)
    return atoms


def _iterate_residues(part: gemmi.Chain, parents: dict[str, str]) -> Iterator[_Residue]:
    """Yields the amino acids that have a CA atom. `parents` are the file's MODRES entries."""
    previous_id = None
    for residue in part:
        atoms = extract_atoms(residue)
        if not math.isfinite(sum(atoms[CA][:3])):
            continue
        letter = residue_names.get_parent_letter(residue.name)
        if letter in ("", "X") and residue.name in parents:
            letter = residue_names.get_parent_letter(parents[residue.name]) or letter
        if not letter and _MISSING_ATOM in atoms[:3]:
            continue  # A calcium ion, or a ligand with an atom named CA.
        # A repeated ID is an alternative residue type at the same position.
        residue_id = (residue.seqid.num, residue.seqid.icode, residue.segment)
        if residue_id != previous_id:
            previous_id = residue_id
            is_hetero = residue.het_flag == "H" and residue.label_seq is None
            yield _Residue(letter or "X", residue.seqid.num or 0, residue.segment, atoms, is_hetero)


def _are_bonded(first: _Residue, second: _Residue) -> bool:
    return math.dist(first.atoms[CA][:3], second.atoms[CA][:3]) <= MAX_BONDED_CA_DISTANCE


def _split_at_breaks(
    members: list[_Residue], is_boundary: Callable[[_Residue, _Residue], bool]
) -> list[list[_Residue]]:
    """Splits between the consecutive residues that are unbonded and satisfy `is_boundary`."""
    runs = [members[:1]] if members else []
    for previous, residue in itertools.pairwise(members):
        if is_boundary(previous, residue) and not _are_bonded(previous, residue):
            runs.append([])
        runs[-1].append(residue)
    return runs


def _remove_ligands(members: list[_Residue]) -> list[_Residue]:
    """Removes free amino acids and very short peptides: unbonded runs of HETATM residues."""
    if not any(residue.is_hetero for residue in members):
        return members
    return [
        residue
        for run in _split_at_breaks(members, lambda first, second: True)
        if len(run) > _MAX_LIGAND_LENGTH or not all(member.is_hetero for member in run)
        for residue in run
    ]


def _split_fragments(members: list[_Residue]) -> list[list[_Residue]]:
    """Splits at each break at which the segment ID changes or the numbering restarts."""

    def is_boundary(first: _Residue, second: _Residue) -> bool:
        is_near_start = abs(second.number - members[0].number) <= _RESTART_TOLERANCE
        restarts = is_near_start and second.number < first.number
        return restarts or first.segment_id != second.segment_id

    return _split_at_breaks(members, is_boundary)


def _continues_chain(last: _Residue, fragment: list[_Residue], chain_id: str) -> bool:
    """Returns whether `fragment` certainly belongs to the chain that ends with `last`."""
    first = fragment[0]
    if _are_bonded(last, first):
        return first.number > last.number
    skips_residues = first.number > last.number + 1 and len(fragment) >= _MIN_CHAIN_LENGTH
    return bool(chain_id) and first.segment_id == last.segment_id and skips_residues


def _build_chain(chain_id: str, members: list[_Residue]) -> Chain:
    atoms = np.array([residue.atoms for residue in members], np.float32)
    sequence = residues.standardise_sequence("".join(residue.letter for residue in members))
    numbers = np.array([residue.number for residue in members])
    backbone = Backbone(sequence, np.ascontiguousarray(atoms[..., :3]))
    return Chain(chain_id, members[0].segment_id.strip(), backbone, numbers, atoms[..., 3])
