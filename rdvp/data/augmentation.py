"""Simulates users' evidence from a native structure, and varies a protein's sequence."""

import dataclasses
from typing import Final

import numpy as np
from jaxtyping import Bool, Float, Int

from rdvp.core import residues
from rdvp.core.evidence import DistanceBound, Template
from rdvp.core.records import CA, Backbone
from rdvp.data.protein import Protein

_LETTERS: Final = np.frombuffer(f"{residues.AMINO_ACIDS}X".encode(), np.uint8)
_BACKGROUND: Final = np.frombuffer(b"AAAADDDEEEEFFHIIIKKKLLLLLMNNQQRRRSSSTTTVVVVWYY", np.uint8)
"""Roughly the composition of proteins, without the letters of _STRUCTURAL."""
_STRUCTURAL: Final = b"CGPX"
"""Replacing one of these would contradict the native backbone."""
_BOUND_DISTANCES: Final = (7.5, 8, 9.5, 10, 12, 12, 15, 20, 25, 30)


def mutate_sequence(sequence: str, rate: float, rng: np.random.Generator) -> str:
    """Redraws each residue but C, G and P with the probability `rate`."""
    letters = _to_bytes(sequence)
    is_mutated = rng.random(len(letters)) < rate
    for letter in _STRUCTURAL:
        is_mutated &= letters != letter
    replacements = _BACKGROUND[rng.integers(len(_BACKGROUND), size=len(letters))]
    return np.where(is_mutated, replacements, letters).tobytes().decode()


def substitute_homologue(protein: Protein, rng: np.random.Generator) -> Protein:
    """Makes a row of over 50% identity the query, if a few random draws find one."""
    if protein.alignment is None:
        return protein
    rows = protein.alignment.rows
    candidates = rows[rng.integers(len(rows), size=24)]
    is_close = (candidates == rows[0]).mean(1) > 0.5
    is_close &= (candidates == residues.GAP).mean(1) < 0.1
    if not is_close.any():
        return protein
    homologue = candidates[is_close.argmax()]
    sequence = _LETTERS[np.where(homologue == residues.GAP, rows[0], homologue)].tobytes().decode()
    return protein.select_residues(np.arange(len(sequence)), sequence)


def align_template(source: Backbone, indices: Int[np.ndarray, " residues"]) -> Template:
    """Returns the template whose residue k is `indices[k]` of `source`, or absent for -1."""
    whole = Template(
        "homologue", _to_bytes(source.sequence)[indices].tobytes().decode(), source.coords[indices]
    )
    return mask_template(whole, indices >= 0)


def mask_template(template: Template, mask: Bool[np.ndarray, " residues"]) -> Template:
    """Returns the part of `template` where `mask` is true."""
    sequence = np.where(mask, _to_bytes(template.sequence), ord("-")).astype(np.uint8)
    coords = np.where(mask[:, None, None], template.coords, np.nan)
    return dataclasses.replace(template, sequence=sequence.tobytes().decode(), coords=coords)


def simulate_close_template(
    native: Backbone, identity: float, rng: np.random.Generator
) -> Template:
    """Returns the native with the substitutions, gaps and displacements of a homologue.

    The RMSD rises from about 0.4 Å at an `identity` of 1 to about 1.5 Å at 0.35.
    """
    length = len(native.sequence)
    replacements = _BACKGROUND[rng.integers(len(_BACKGROUND), size=length)]
    letters = np.where(rng.random(length) < identity, _to_bytes(native.sequence), replacements)
    rmsd = (0.4 + 1.7 * (1 - identity)) * rng.lognormal(0, 0.35)
    coords = native.coords + rmsd * _sample_displacements(native, rng)
    mask = native.resolved_mask.copy()
    for start in rng.integers(length, size=rng.poisson(length * (1.1 - identity) / 40)):
        mask[start : start + rng.integers(1, 12)] = False
    template = Template("simulated", letters.tobytes().decode(), coords.astype(np.float32))
    return mask_template(template, mask)


def simulate_unrelated_template(
    sequence: str, unrelated: Backbone, rng: np.random.Generator
) -> Template:
    """Threads `sequence` onto another chain, with the identity of a spurious alignment."""
    length, source_length = len(sequence), len(unrelated.sequence)
    indices = np.arange(length) + rng.integers(-length // 2, source_length // 2 + 1)
    template = align_template(unrelated, np.where(indices < source_length, indices, -1).clip(-1))
    letters = _to_bytes(template.sequence)
    is_copied = (rng.random(length) < rng.uniform(0.05, 0.22)) & (letters != ord("-"))
    letters = np.where(is_copied, _to_bytes(sequence), letters)
    return dataclasses.replace(template, name="unrelated", sequence=letters.tobytes().decode())


def simulate_bounds(
    native: Backbone,
    count: int,
    max_distance: float,
    false_fraction: float,
    rng: np.random.Generator,
    min_separation: int = 24,
) -> tuple[DistanceBound, ...]:
    """Returns up to `count` random CA-CA upper bounds, of which `false_fraction` do not hold."""
    ca, length = native.coords[:, CA], len(native.sequence)
    candidates = np.unique(rng.integers(length**2, size=min(100 * length, length**2)))
    i, j = np.divmod(rng.permutation(candidates), length)
    is_separated = j - i >= min_separation
    i, j = i[is_separated], j[is_separated]
    distances = np.linalg.norm(ca[i] - ca[j], axis=-1)
    true_pairs = np.flatnonzero(distances < max_distance)[: count - round(count * false_fraction)]
    false_count = round(len(true_pairs) * false_fraction / (1 - false_fraction))
    selected = np.r_[true_pairs, np.flatnonzero(distances > max_distance)[:false_count]]
    pairs = zip(i[selected].tolist(), j[selected].tolist(), strict=True)
    return tuple(DistanceBound(first, second, max_distance) for first, second in pairs)


def sample_bounds(native: Backbone, rng: np.random.Generator) -> tuple[DistanceBound, ...]:
    """Returns from one to L/4 bounds of a random distance, up to a quarter of them false."""
    max_count = max(len(native.sequence) / 4, 1)
    count = max_count ** rng.random() if rng.random() < 0.5 else max_count * rng.uniform(0.4, 1)
    max_distance = _BOUND_DISTANCES[rng.integers(len(_BOUND_DISTANCES))]
    min_separation = (6, 12, 24)[rng.integers(3)]
    false_fraction = rng.binomial(round(count), rng.uniform(0, 0.25)) / (round(count) + 1)
    return simulate_bounds(native, round(count), max_distance, false_fraction, rng, min_separation)


def _sample_displacements(
    native: Backbone, rng: np.random.Generator
) -> Float[np.ndarray, "residues 5 3"]:
    """Returns shifts of about 1 Å that are smooth along the chain, and larger at the surface."""
    length = len(native.sequence)
    shifts = np.zeros((length, 3))
    for spacing, scale in ((3, 0.18), (9, 0.3), (30, 0.3)):
        knots = scale * rng.standard_t(4, (length // spacing + 2, 3))
        knot_index, remainder = np.divmod(np.arange(length), spacing)
        fraction = remainder[:, None] / spacing
        shifts += (1 - fraction) * knots[knot_index] + fraction * knots[knot_index + 1]
    ca, mask = np.nan_to_num(native.coords[:, CA]), native.resolved_mask
    radii = mask * np.linalg.norm(ca - ca.sum(0) / max(mask.sum(), 1), axis=1)
    shifts *= 0.4 + 0.6 * radii[:, None] / max(radii.sum() / max(mask.sum(), 1), 1)
    return shifts[:, None] + rng.normal(0, 0.06, native.coords.shape)


def _to_bytes(sequence: str) -> np.ndarray:
    return np.frombuffer(sequence.encode(), np.uint8)
