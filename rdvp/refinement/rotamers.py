"""Common rotamers (Lovell et al. 2000) at ideal geometry (Engh & Huber 1991)."""

import functools
import itertools
from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Float

# Z-matrices: three parent atoms, the atom, its bond length (Å), its angle and its torsion (°).
_CG, _CD = "N CA CB CG 1.52 114 chi1,", "CA CB CG CD 1.52 112 chi2,"
_RING: Final = (
    f"{_CG} CA CB CG CD1 1.39 120 chi2, CA CB CG CD2 1.39 120 chi2+180, CB CG CD1 CE1 1.39 120 180,"
    "CB CG CD2 CE2 1.39 120 180, CG CD1 CE1 CZ 1.39 120 0"
)
_Z_MATRICES: Final = {
    "S": "N CA CB OG 1.42 111 chi1",
    "C": "N CA CB SG 1.81 114 chi1",
    "T": "N CA CB OG1 1.43 109.5 chi1, N CA CB CG2 1.52 111 chi1+240",
    "V": "N CA CB CG1 1.52 110.5 chi1, N CA CB CG2 1.52 110.5 chi1+123",
    "I": "N CA CB CG1 1.53 110.5 chi1, N CA CB CG2 1.52 110.5 chi1+237,CA CB CG1 CD1 1.51 114 chi2",
    "L": "N CA CB CG 1.53 116 chi1, CA CB CG CD1 1.52 111 chi2, CA CB CG CD2 1.52 111 chi2+123",
    "P": "N CA CB CG 1.5 104 chi1, CA CB CG CD 1.51 105 chi2",
    "D": f"{_CG} CA CB CG OD1 1.25 119 chi2, CA CB CG OD2 1.25 118 chi2+180",
    "N": f"{_CG} CA CB CG OD1 1.23 121 chi2, CA CB CG ND2 1.33 116.5 chi2+180",
    "E": f"{_CG} {_CD} CB CG CD OE1 1.25 119 chi3, CB CG CD OE2 1.25 118 chi3+180",
    "Q": f"{_CG} {_CD} CB CG CD OE1 1.23 121 chi3, CB CG CD NE2 1.33 116.5 chi3+180",
    "M": f"{_CG} CA CB CG SD 1.8 113 chi2, CB CG SD CE 1.79 101 chi3",
    "K": f"{_CG} {_CD} CB CG CD CE 1.52 111 chi3, CG CD CE NZ 1.49 112 chi4",
    "R": f"{_CG} {_CD} CB CG CD NE 1.46 112 chi3, CG CD NE CZ 1.33 124.5 chi4,"
    "CD NE CZ NH1 1.33 120.5 0, CD NE CZ NH2 1.33 119.5 180",
    "F": _RING,
    "Y": f"{_RING}, CD1 CE1 CZ OH 1.38 120 180",
    "H": f"{_CG} CA CB CG ND1 1.38 122.7 chi2, CA CB CG CD2 1.36 131 chi2+180,"
    "CB CG ND1 CE1 1.32 109 180, CB CG CD2 NE2 1.37 107 180",
    "W": f"{_CG} CA CB CG CD1 1.37 127 chi2, CA CB CG CD2 1.43 126.7 chi2+180,"
    "CB CG CD1 NE1 1.37 110.2 180, CB CG CD2 CE2 1.41 107.2 180, CB CG CD2 CE3 1.4 133.9 0,"
    "CG CD2 CE2 CZ2 1.39 122.4 180, CG CD2 CE3 CZ3 1.38 118.7 180, CD2 CE2 CZ2 CH2 1.37 117.5 0",
}
_STAGGERED: Final = {"p": 63, "t": 181, "m": -64}
# Each rotamer's chi angles, then its frequency in percent.
_LIBRARY: Final = {
    "S": "p 48, t 22, m 29",
    "C": "p 16, t 28, m 55",
    "T": "p 49, t 7, m 43",
    "V": "p 6, 175 73, m 20",
    "I": "p 170 13, -170 p 2, -170 168 6, m 100 1, m 170 60, -57 m 15",
    "L": "t p 29, -172 145 2, -85 p 2, m 175 59",
    "P": "30 -35 44, -25 38 43",
    "D": "p -10 10, p 30 9, t 0 21, t p 6, -70 -15 40, m -60 11",
    "N": "p -10 7, p 30 9, t -20 12, t 30 15, -70 -20 30, m -60 17, m 140 4",
    "E": "p t -20 5, 70 -80 0 2, t p 10 6, t t 0 23, m 80 0 6, m t -10 33, m m -40 13",
    "Q": "p t 20 4, t p 60 9, t p -100 2, t t 0 16, -75 75 0 3, m t -25 28, m t 60 10, m m -40 16",
    "M": "p t 75 2, p t -75 3, t p 75 5, t t 75 5, t t t 2, t t -75 7, m t 75 17, m t t 8,"
    "m t -75 11, m m 103 3, m m t 3, m m -70 19",
    "K": "p t t t 4, t p t t 3, t t p t 2, t t t p 4, t t t t 13, t t t m 3, t t m t 2, m t p t 3,"
    "m t t p 3, m t t t 20, m t t m 5, m t m t 3, m m t t 6, m m t m 2",
    "R": "p t t 85 2, p t t t 2, t p t t 2, t t p 85 4, t t p t 3, t t t 85 2, t t t t 4,"
    "t t t -85 3, t t m -85 3, m t p 85 2, m t p t 3, m t t 85 4, m t t t 9, m t t -85 6,"
    "m t m t 5, m t m -85 6, m m t t 2, m m t -85 2, m m m -85 2",
    **dict.fromkeys("FY", "p 90 13, t 80 33, m -85 44, m -30 9"),
    "H": "p -75 7, p 85 4, t -165 5, t -80 11, t 60 16, m -70 29, m 165 7, m 80 14",
    "W": "p -90 11, p 90 5, t -105 16, t 90 18, m -90 5, m -5 16, m 95 32",
}
_STRAIN_ENERGY: Final = 0.6
"""In nats, for a deviation of chi1, or of a ring's chi2, by about one standard deviation."""


class Rotamers(NamedTuple):
    """The conformations of one side chain's atoms beyond CB."""

    names: tuple[str, ...]
    coords: Float[np.ndarray, "rotamers atoms 3"]
    """In Å, in `compute_frame(N, CA, CB)` with CB at the origin."""
    energy: Float[np.ndarray, " rotamers"]
    """The negative log frequency plus the strain, in nats."""


def compute_frame(
    first: np.ndarray, second: np.ndarray, third: np.ndarray
) -> Float[np.ndarray, "... 3 3"]:
    """Returns orthonormal rows: from `second` to `third`, towards `first`, and their normal."""
    axis = (third - second) / np.linalg.norm(third - second, axis=-1, keepdims=True)
    normal = np.cross(axis, first - second)
    normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
    return np.stack(np.broadcast_arrays(axis, np.cross(normal, axis), normal), -2)


@functools.cache
def build_rotamers(letter: str) -> Rotamers:
    """Returns the library rotamers of an amino acid, each with its strained variants."""
    if letter not in _Z_MATRICES:
        return Rotamers((), np.zeros((1, 0, 3)), np.zeros(1))
    chi, energy = _expand_library(letter)
    positions = {"N": np.array([-2.0, 1.4, 0]), "CA": np.array([-1.53, 0, 0]), "CB": np.zeros(3)}
    for row in _Z_MATRICES[letter].split(","):
        *parents, name, bond_length, angle, torsion_expression = row.split()
        torsion = np.radians(_evaluate_torsion(torsion_expression, chi))
        polar = np.radians(180 - float(angle))
        direction = np.cos(polar), np.sin(polar) * np.cos(torsion), np.sin(polar) * np.sin(torsion)
        offset = float(bond_length) * np.stack(np.broadcast_arrays(*direction), -1)[:, None]
        frame = compute_frame(*(positions[parent] for parent in parents))
        positions[name] = positions[parents[2]] + (offset @ frame)[:, 0]
    names = tuple(positions)[3:]
    return Rotamers(names, np.stack([positions[name] for name in names], 1), energy)


def _expand_library(letter: str) -> tuple[Float[np.ndarray, "rotamers chi"], np.ndarray]:
    """Returns the chi angles, in degrees, and the energy of each rotamer and strained variant."""
    rows = [row.split() for row in _LIBRARY[letter].split(",")]
    table = np.array([[float(_STAGGERED.get(field, field)) for field in row] for row in rows])
    chi, percent, chi_count = table[:, :-1], table[:, -1:], table.shape[1] - 1
    chi1_offsets = (0,) if letter == "P" else (0, -11, 11)
    chi2_offsets = (0, -18, 18) if letter in "FYHW" else (0,)
    offsets = np.array(list(itertools.product(chi1_offsets, chi2_offsets, [0], [0])))
    energy = _STRAIN_ENERGY * (offsets != 0).sum(1) - np.log(percent / 100)
    return (chi[:, None] + offsets[:, :chi_count]).reshape(-1, chi_count), energy.ravel()


def _evaluate_torsion(expression: str, chi: np.ndarray) -> Float[np.ndarray, " rotamers"]:
    """Evaluates a sum such as `180`, `chi1` or `chi2+180`, in degrees."""
    torsion = np.zeros(len(chi))
    for term in expression.split("+"):
        torsion += chi[:, int(term[3]) - 1] if term.startswith("chi") else float(term)
    return torsion
