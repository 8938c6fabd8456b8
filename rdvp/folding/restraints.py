"""Lays a `RestraintSet` out for its consumers: padded arrays for `energy`, tables for Rosetta."""

import dataclasses
from typing import Final, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from rdvp.core import residues
from rdvp.core.distances import PairRestraints
from rdvp.core.padding import pad_array, round_up_size
from rdvp.core.pair_geometry import GEOMETRY_TYPES, PairPotential, compute_sequence_separation
from rdvp.folding import potentials, primitives
from rdvp.folding.chain import Chain
from rdvp.folding.config import DEFAULT_CONFIG, EnergyWeights, FoldingConfig
from rdvp.folding.primitives import Curves
from rdvp.folding.restraint_set import Bounds, RestraintSet, build_restraint_set
from rdvp.geometry import ramachandran

_Array = Array | np.ndarray

NEIGHBOUR_CUTOFF: Final = 24.0
"""The start of the last piece of a distance spline, in Å. Shared curves are 0 beyond it."""
_LAST_PIECE: Final = np.s_[-3:]
_SIZE_STEP: Final = 32
_BOUND_COUNT_STEP: Final = 128
_CB_CLASH_DISTANCE, _GLYCINE_REDUCTION, _DISULFIDE_REDUCTION = 4.7, 0.35, 1.0
_DISULFIDE_CB_DISTANCE, _DISULFIDE_WELL_WIDTH = 3.9, 2.5
_EXPORTED_BOUND_KNOTS: Final = np.arange(0.0, 101.0)


class PackedRestraints(NamedTuple):
    """The pytree that `energy` reads, padded to few shapes. Padding has zero weight."""

    weights: EnergyWeights
    residue_mask: Float[_Array, " residues"]
    has_cb: Float[_Array, " residues"]
    has_h: Float[_Array, " residues"]
    torsion_class: Int[_Array, " residues"]
    cb_curves: Curves
    """The first curve is 0."""
    curve_index: Int[_Array, "..."]
    """Each pair's index in `cb_curves`: L x L, or split into tiles with a neighbour list."""
    clash_distance: Float[_Array, "..."]
    """Each pair's minimum CB-CB distance in Å, in the layout of `curve_index`."""
    long_range_mask: Bool[_Array, "tiles tiles"] | None
    """The tiles with a force beyond `NEIGHBOUR_CUTOFF`. None without a neighbour list."""
    close_pairs: Int[_Array, "2 pairs"]
    close_curves: dict[str, list[Curves]]
    """By geometry type: the curves of `close_pairs` for (i, j), then for (j, i) if it differs."""
    bounds: Bounds | None


def pack(
    source: PairRestraints | RestraintSet,
    potential: str = "spline",
    config: FoldingConfig = DEFAULT_CONFIG,
    min_length: int = 0,
) -> PackedRestraints:
    """Packs restraints for `energy`, in the shapes of a chain of at least `min_length` residues."""
    restraints = build_restraint_set(source, potential, config)
    sequence, length = restraints.sequence, len(restraints.sequence)
    size = get_padded_length(max(length, min_length))

    is_glycine, is_cysteine = (residues.is_one_of(sequence, letter) for letter in "GC")
    separation = compute_sequence_separation(length)
    can_bond = is_cysteine & is_cysteine[:, None] & (separation > 2)
    reduction = _GLYCINE_REDUCTION * is_glycine
    clash_distance = _CB_CLASH_DISTANCE - reduction - reduction[:, None]
    clash_distance = (separation > 1) * (clash_distance - _DISULFIDE_REDUCTION * can_bond)
    clash_distance = pad_array(clash_distance.astype(np.float32), size, size)

    cb_table = _build_cb_table(restraints, can_bond, config.disulfide_depth)
    max_row_count = config.listed_pairs_per_residue * size + config.shared_curve_count
    cb_table = pad_array(cb_table, 1 + min(size * size // 2, max_row_count))
    i, j = restraints.ranked_pairs
    curve_index = np.zeros((size, size), np.int32)
    curve_index[i, j] = curve_index[j, i] = 1 + restraints.cb_row

    long_range_mask = None
    if size > config.max_dense_length and jax.default_backend() == "cpu":
        cb_table[1 + restraints.listed_count :, _LAST_PIECE] = 0
        curve_index = primitives.split_into_tiles(curve_index)
        clash_distance = primitives.split_into_tiles(clash_distance)
        long_range_mask = cb_table[:, _LAST_PIECE].any(1)[curve_index].any((2, 3))

    pair_count = config.close_pairs_per_residue * size
    close_curves: dict[str, list[Curves]] = {}
    for close_potential in restraints.close_potentials:
        curves = Curves.from_table(pad_array(close_potential.table, pair_count))
        close_curves.setdefault(close_potential.geometry_type.name, []).append(curves)
    # The padding is the pair (0, 1), which has no clash or hydrogen-bond term.
    i, j = restraints.ranked_pairs[:, : config.close_pairs_per_residue * length]
    close_pairs = np.stack([pad_array(i, pair_count), pad_array(j, pair_count, value=1)])

    def pad_mask(mask: np.ndarray) -> np.ndarray:
        return pad_array(mask.astype(np.float32), size)

    return PackedRestraints(
        weights=EnergyWeights(*map(float, config.energy_weights)),
        residue_mask=pad_mask(np.ones(length)),
        has_cb=pad_mask(~is_glycine),
        has_h=pad_mask(~residues.is_one_of(sequence, "P")),
        torsion_class=pad_array(ramachandran.classify_residues(sequence), size),
        cb_curves=Curves.from_table(cb_table),
        curve_index=curve_index,
        clash_distance=clash_distance,
        long_range_mask=long_range_mask,
        close_pairs=close_pairs.astype(np.int32),
        close_curves=close_curves,
        bounds=_pad_bounds(restraints.bounds),
    )


def get_padded_length(length: int) -> int:
    """Returns the residue count of the packed arrays of a chain of `length` residues."""
    return round_up_size(length, _SIZE_STEP)


def get_padded_bound_count(bound_count: int) -> int:
    """Returns the size of the packed arrays of `bound_count` bounds."""
    return round_up_size(bound_count, _BOUND_COUNT_STEP)


def pad_chain(chain: Chain, restraints: PackedRestraints) -> Chain:
    """Extends `chain` to the padded length. The added residues feel and exert no force."""
    extra_count = len(restraints.residue_mask) + 2 - chain.shape[-1]
    return np.pad(chain, ((0, 0), (0, 0), (0, 0), (0, extra_count)), "reflect", reflect_type="odd")


def build_pair_potentials(
    source: PairRestraints, potential: str = "spline", config: FoldingConfig = DEFAULT_CONFIG
) -> list[PairPotential]:
    """Returns the tables of the listed pairs and of the bounds, for export."""
    restraints = build_restraint_set(source, potential, config)
    cb, listed = restraints.cb_potential, slice(restraints.listed_count)
    listed_cb = dataclasses.replace(cb, i=cb.i[listed], j=cb.j[listed], table=cb.table[listed])
    bound_potentials = _tabulate_bounds(restraints.bounds, config.energy_weights.bound_width)
    return [listed_cb, *restraints.close_potentials, *bound_potentials]


def _build_cb_table(
    restraints: RestraintSet, can_bond: np.ndarray, disulfide_depth: float
) -> potentials.Table:
    """Returns a row of zeros, then the CB-CB rows with a well added between listed cysteines."""
    cb, listed_count = restraints.cb_potential, restraints.listed_count
    well = np.maximum(1 - ((cb.knots - _DISULFIDE_CB_DISTANCE) / _DISULFIDE_WELL_WIDTH) ** 2, 0)
    cysteine_rows = np.flatnonzero(can_bond[cb.i[:listed_count], cb.j[:listed_count]])
    table = np.pad(cb.table, ((1, 0), (0, 0)))
    table[1 + cysteine_rows] -= disulfide_depth * well**2
    return table


def _pad_bounds(bounds: Bounds) -> Bounds | None:
    if not (count := len(bounds.weight)):
        return None
    size = get_padded_bound_count(count)
    ranges = bounds.lower, bounds.upper, bounds.weight
    return Bounds(
        pad_array(np.asarray(bounds.pairs, np.int32), 2, size),
        pad_array(np.asarray(bounds.is_on_cb), size),
        *(pad_array(np.asarray(values, np.float32), size) for values in ranges),
    )


def _tabulate_bounds(bounds: Bounds, width: float) -> list[PairPotential]:
    knots = _EXPORTED_BOUND_KNOTS
    lower, upper = bounds.lower[:, None], bounds.upper[:, None]
    loss = potentials.compute_cauchy_loss(knots, lower, upper, width)
    table = bounds.weight[:, None] * (loss - loss[:, -1:])
    i, j = np.asarray(bounds.pairs)
    return [
        PairPotential(GEOMETRY_TYPES[name], i[mask], j[mask], knots, table[mask])
        for name, mask in (("cb", bounds.is_on_cb), ("ca", ~bounds.is_on_cb))
        if mask.any()
    ]
