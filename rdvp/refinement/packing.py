"""Packs side chains by iterated conditional modes: each takes its best rotamer in turn.

Lengths are in Å and energies in nats.
"""

from typing import Final

import numpy as np
from jaxtyping import Float

from rdvp.core.records import CA, CB, Backbone, C, N, O, Structure
from rdvp.refinement import rotamers

_RADII: Final = {"C": 1.95, "N": 1.55, "O": 1.45, "S": 1.8}
_INTERACTION_RANGE: Final = 4.0
_SIDE_CHAIN_WEIGHTS: Final = (0.3, 0.6, 1.0, 1.0)
"""The weight of the other side chains in each sweep. Low weights escape local minima."""
_OVERLAP_WEIGHT, _CONTACT_DEPTH, _HYDROGEN_BOND_DEPTH = 5.0, 0.12, 0.8
_DISULFIDE_DEPTH, _DISULFIDE_LENGTH = 6.0, 2.05


def pack_side_chains(backbone: Backbone) -> Structure:
    """Returns all heavy atoms, including the terminal oxygen. The sequence must have no X."""
    main_chain = Structure.from_backbone(backbone)
    libraries = [rotamers.build_rotamers(letter) for letter in backbone.sequence]
    n, ca, cb = (backbone.coords[:, atom] for atom in (N, CA, CB))
    frames = rotamers.compute_frame(n, ca, cb)
    candidates = [
        (library.coords @ frame + origin).astype(np.float32)
        for library, frame, origin in zip(libraries, frames, cb, strict=True)
    ]
    atom_counts = [len(library.names) for library in libraries]
    residue = np.r_[main_chain.residue, np.repeat(np.arange(len(libraries)), atom_counts)]
    names = np.array([*main_chain.names, *(name for entry in libraries for name in entry.names)])
    initial_side_chains = [
        options[library.energy.argmin()]
        for options, library in zip(candidates, libraries, strict=True)
    ]
    coords = np.concatenate([main_chain.coords, *initial_side_chains], dtype=np.float32)
    is_side_chain = np.arange(len(coords)) >= len(main_chain.coords)
    radii = np.array([_RADII[name[0]] for name in names], np.float32)
    is_polar = np.isin(names.astype("U1"), ["N", "O"])

    for side_chain_weight in _SIDE_CHAIN_WEIGHTS:
        for i in np.flatnonzero(atom_counts).tolist():
            atoms = np.flatnonzero(is_side_chain & (residue == i))
            cutoff = np.linalg.norm(libraries[i].coords, axis=-1).max() + _INTERACTION_RANGE
            is_in_range = ((coords - cb[i]) ** 2).sum(1) < cutoff**2
            neighbours = np.flatnonzero(is_in_range & (residue != i))
            distance = _compute_distances(candidates[i] - cb[i], coords[neighbours] - cb[i])
            gap = distance - radii[atoms, None] - radii[neighbours]
            energy = _compute_pair_energy(gap, is_polar[atoms, None] & is_polar[neighbours])
            if backbone.sequence[i] == "C":
                well = -_DISULFIDE_DEPTH * np.exp(-((distance - _DISULFIDE_LENGTH) ** 2) / 2)
                energy = np.where(names[neighbours] == "SG", well, energy)
            weights = np.where(is_side_chain[neighbours], side_chain_weight, 1)
            coords[atoms] = candidates[i][(energy.sum(1) @ weights + libraries[i].energy).argmin()]
    return Structure(
        backbone.sequence,
        np.r_[residue, len(libraries) - 1],
        (*names.tolist(), "OXT"),
        np.r_[coords, _build_terminal_oxygen(backbone)[None]].astype(float),
    )


def _compute_distances(
    first: Float[np.ndarray, "rotamers atoms 3"], second: Float[np.ndarray, "neighbours 3"]
) -> Float[np.ndarray, "rotamers atoms neighbours"]:
    squared = (first**2).sum(-1)[..., None] + (second**2).sum(1) - 2 * first @ second.T
    return np.sqrt(np.abs(squared))


def _compute_pair_energy(gap: np.ndarray, is_polar_pair: np.ndarray) -> np.ndarray:
    """Returns the energy for the `gap` between two atoms' surfaces. Polar pairs hydrogen-bond."""
    overlap = np.clip(-gap - np.float32(0.3) * is_polar_pair, 0, 1.5)
    well_width = np.where(is_polar_pair, 0.6, 1.5).astype(np.float32)
    well_depth = np.where(is_polar_pair, _HYDROGEN_BOND_DEPTH, _CONTACT_DEPTH).astype(np.float32)
    return _OVERLAP_WEIGHT * overlap**2 - well_depth * np.clip(1 - np.abs(gap) / well_width, 0, 1)


def _build_terminal_oxygen(backbone: Backbone) -> Float[np.ndarray, " 3"]:
    """Returns the last carbonyl oxygen, rotated by 180 degrees about the CA-C bond."""
    ca, c, o = backbone.coords[-1, [CA, C, O]]
    axis = (c - ca) / np.linalg.norm(c - ca)
    return c + 2 * axis * (axis @ (o - c)) - (o - c)
