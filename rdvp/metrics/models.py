"""TM-score, GDT, RMSD and lDDT, on CA atoms and over the native's resolved residues."""

from typing import Final

import numpy as np
from jaxtyping import Float, Int

from rdvp.core.errors import InputError
from rdvp.core.pair_geometry import LDDT_RADIUS, LDDT_THRESHOLDS
from rdvp.core.records import CA, Backbone
from rdvp.geometry import measures, superposition

_GDT_THRESHOLDS: Final = (0.5, 1.0, 2.0, 4.0, 8.0)
"""In Å. GDT-HA averages over the first four, and GDT-TS over the last four."""
_GDT_SEED_COUNT: Final = 32
_GDT_THRESHOLD_FACTORS: Final = (1.5, 1.3, 1.2, 1.1, 1.1, 1.0, 1.0)
"""Each iteration superposes the atoms within this multiple of the threshold."""


def compute_model_scores(model: Backbone, native: Backbone) -> dict[str, float]:
    """Returns `tm`, `gdt_ts`, `gdt_ha` and `lddt`, from 0 to 1, and `rmsd` in Å.

    Both backbones are indexed by the same sequence. With L resolved native residues,
    TM = max over superpositions of sum(1 / (1 + (d_i / d0(L))²)) / L (Zhang & Skolnick 2004).
    A residue that the model lacks adds 0 to each score, and is left out of the RMSD.
    """
    common_mask = model.resolved_mask & native.resolved_mask
    length = int(native.resolved_mask.sum())
    if common_mask.sum() < 3:
        raise InputError("the model and the native share fewer than 3 residues")
    moving = model.coords[common_mask, CA].astype(float)
    fixed = native.coords[common_mask, CA].astype(float)
    seeds = _build_fragment_seeds(len(moving))
    tm_deviations = superposition.maximise_tm_score(moving, fixed, seeds, length)
    seed_deviations = superposition.compute_deviations(moving, fixed, seeds)
    deviations = np.r_[tm_deviations, seed_deviations]
    gdt_counts = [
        _maximise_count_within(threshold, moving, fixed, deviations)
        for threshold in _GDT_THRESHOLDS
    ]
    preserved_counts, pair_counts = _count_lddt_pairs(model, native)
    return {
        "tm": float(superposition.compute_tm_terms(tm_deviations, length).sum(-1).max() / length),
        "rmsd": float(np.sqrt((seed_deviations[0] ** 2).mean())),
        "gdt_ts": float(np.mean(gdt_counts[1:]) / length),
        "gdt_ha": float(np.mean(gdt_counts[:-1]) / length),
        "lddt": float(preserved_counts.sum() / max(pair_counts.sum(), 1)),
    }


def compute_residue_lddt(model: Backbone, native: Backbone) -> Float[np.ndarray, " residues"]:
    """Returns each CA's lDDT (Mariani et al. 2013), from 0 to 1; NaN where it is unresolved."""
    preserved_counts, pair_counts = _count_lddt_pairs(model, native)
    return preserved_counts / np.where(pair_counts > 0, pair_counts, np.nan)


def _count_lddt_pairs(
    model: Backbone, native: Backbone
) -> tuple[Float[np.ndarray, " residues"], Int[np.ndarray, " residues"]]:
    """Returns each residue's counts of preserved pairs (mean over thresholds) and of all pairs."""
    native_distances = measures.compute_pair_map(native, "ca")
    errors = np.abs(measures.compute_pair_map(model, "ca") - native_distances)
    pair_mask = (native_distances < LDDT_RADIUS) & ~np.eye(len(errors), dtype=bool)
    preserved = np.mean([errors < threshold for threshold in LDDT_THRESHOLDS], 0)
    return (preserved * pair_mask).sum(1), pair_mask.sum(1)


def _build_fragment_seeds(length: int) -> Float[np.ndarray, "seeds residues"]:
    """Returns masks of the whole chain, then of overlapping fragments of decreasing size."""
    indices, seeds = np.arange(length), []
    for size in {max(length >> halvings, min(4, length)) for halvings in (0, 1, 2, 3, 4, 10)}:
        starts = np.linspace(0, length - size, min(3 * length // size - 2, 64)).round()
        seeds += [(indices >= start) & (indices < start + size) for start in starts]
    return np.array(sorted(seeds, key=lambda seed: -seed.sum()), float)


def _maximise_count_within(
    threshold: float,
    moving: Float[np.ndarray, "points 3"],
    fixed: Float[np.ndarray, "points 3"],
    deviations: Float[np.ndarray, "superpositions points"],
) -> int:
    """Returns the most points within `threshold` Å, refining the best initial superpositions."""
    max_count = (deviations < threshold).sum(-1).max()
    order = np.argsort(-(deviations < 1.3 * threshold).sum(-1), kind="stable")
    deviations = deviations[order[:_GDT_SEED_COUNT]]
    for factor in _GDT_THRESHOLD_FACTORS:
        weights = (deviations < factor * threshold) + 1e-9
        deviations = superposition.compute_deviations(moving, fixed, weights)
        max_count = max(max_count, (deviations < threshold).sum(-1).max())
    return int(max_count)
