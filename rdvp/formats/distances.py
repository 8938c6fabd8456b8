"""The schema of `distances.npz`, which stores `Distances` or a `ContactList` with its bounds.

Every key is spelled out here, so renaming a field does not change the format. Version 2 adds
optional arrays to version 1: the name, the numbering, the bounds and the calibration's scope.
docs/results.md lists the arrays.
"""

import dataclasses
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from rdvp.core.distances import Calibration, ContactList, Distances, PairRestraints
from rdvp.core.errors import InputError
from rdvp.core.estimates import Binned, Censored, Estimate
from rdvp.core.evidence import DistanceBound
from rdvp.core.pair_geometry import CONTACT_DISTANCE, GEOMETRY_TYPES, GeometryType
from rdvp.formats import sequences
from rdvp.formats.archives import Arrays, get_float_array

FORMAT_VERSION: Final = 2
"""The version that is written, and the newest that is read."""
_MAX_RESIDUE_NUMBER: Final = 1e6


class _Map(NamedTuple):
    """An L x L array: the suffix of its key, the field that it fills, and its valid range."""

    suffix: str
    field: str
    min_value: float = -1e4
    max_value: float = 1e4


_MOMENT_MAPS: Final = (_Map("mean", "mean"), _Map("sigma", "sigma", 1e-9))
_LOG_NORMAL_MAPS: Final = (
    _Map("near", "near", 0, 1),
    _Map("log_mean", "log_mean"),
    _Map("log_sigma", "log_sigma", 1e-9),
)


def to_arrays(restraints: PairRestraints) -> Arrays:
    """Returns the arrays of `distances.npz`, by key."""
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "sequence": np.array(restraints.sequence),
        "name": np.array(restraints.name),
        "first_residue_number": np.array(restraints.first_residue_number),
        "contact": restraints.contact,
    }
    if isinstance(restraints, ContactList):
        if (restraints.max_distance != CONTACT_DISTANCE).any():
            arrays["reach"] = restraints.max_distance
        if restraints.min_distance.any():
            arrays["min_distance"] = restraints.min_distance
    if isinstance(restraints, Distances):
        for name, estimate in restraints.estimates.items():
            arrays |= _write_estimate(name, estimate)
        if restraints.calibration:
            arrays["calibration_residue"] = np.array(restraints.calibration.residue)
            arrays["calibration_chain"] = np.array(restraints.calibration.chain)
        if restraints.calibration_parent:
            arrays["calibration_parent"] = np.array(restraints.calibration_parent)
        if restraints.uncalibrated_settings:
            arrays["uncalibrated_settings"] = np.array(restraints.uncalibrated_settings)
    if restraints.bounds:
        arrays |= _write_bounds(restraints.bounds)
    return arrays


def from_arrays(arrays: Arrays) -> PairRestraints:
    """Validates and converts the arrays of any version up to `FORMAT_VERSION`."""
    if (version := get_float_array(arrays, "format_version", ())) > FORMAT_VERSION:
        raise InputError(
            f"was written by a newer rdvp (format_version {version:g}); upgrade to read it"
        )
    sequence = sequences.clean_sequence(str(arrays.get("sequence", "")))
    shape = 2 * (len(sequence),)
    estimates = {
        name: _read_estimate(arrays, geometry_type, shape)
        for name, geometry_type in GEOMETRY_TYPES.items()
        if any(key.startswith(f"{name}_") for key in arrays)
    }
    if estimates and "cb" not in estimates:
        raise InputError("has no array 'cb_mean'")
    contact = get_float_array(arrays, "contact", shape, 0, 1)
    restraints: PairRestraints
    if estimates:
        # In version 1, another program's distances carry a calibration that is not theirs.
        # They are recognisable by lacking some of the geometry types.
        is_foreign = version == 1 and len(estimates) < len(GEOMETRY_TYPES)
        calibration = None if is_foreign else _read_calibration(arrays)
        restraints = Distances(
            sequence,
            contact,
            estimates,
            calibration,
            calibration_parent=str(arrays.get("calibration_parent", "")),
            uncalibrated_settings=tuple(
                map(str, np.ravel(arrays.get("uncalibrated_settings", [])))
            ),
        )
    else:
        min_distance = _read_optional(arrays, "min_distance", shape, 0)
        max_distance = _read_optional(arrays, "reach", shape, CONTACT_DISTANCE)
        restraints = ContactList(sequence, contact, min_distance, max_distance)
    first_residue_number = 1
    if "first_residue_number" in arrays:
        number = get_float_array(arrays, "first_residue_number", (), 1, _MAX_RESIDUE_NUMBER)
        first_residue_number = int(number)
    return dataclasses.replace(
        restraints,
        name=str(arrays.get("name", "")),
        first_residue_number=first_residue_number,
        bounds=_read_bounds(arrays, len(sequence)),
    )


def _write_estimate(name: str, estimate: Estimate) -> Arrays:
    maps = _MOMENT_MAPS + (_LOG_NORMAL_MAPS if isinstance(estimate, Censored) else ())
    arrays = {f"{name}_{entry.suffix}": getattr(estimate, entry.field) for entry in maps}
    if isinstance(estimate, Binned):
        arrays |= {f"{name}_bins": estimate.bins, f"{name}_edges": estimate.edges}
    return arrays


def _read_estimate(arrays: Arrays, geometry_type: GeometryType, shape: tuple[int, ...]) -> Estimate:
    name = geometry_type.name

    def read_maps(maps: Sequence[_Map]) -> Arrays:
        return {
            field: get_float_array(arrays, f"{name}_{suffix}", shape, min_value, max_value)
            for suffix, field, min_value, max_value in maps
        }

    if f"{name}_bins" in arrays:
        edges = get_float_array(arrays, f"{name}_edges", (-1,))
        if len(edges) < 2 or (np.diff(edges) <= 0).any():
            raise InputError(f"array '{name}_edges' is not strictly increasing")
        bin_count = len(edges) - (not geometry_type.is_distance)
        bins = get_float_array(arrays, f"{name}_bins", (*shape, bin_count), 0, 1.01)
        moments = read_maps(_MOMENT_MAPS)
        return Binned(**moments, bins=bins.astype(np.float16), edges=arrays[f"{name}_edges"])
    if f"{name}_near" in arrays:
        return Censored(**read_maps(_MOMENT_MAPS + _LOG_NORMAL_MAPS))
    return Estimate(**read_maps(_MOMENT_MAPS))


def _read_optional(arrays: Arrays, key: str, shape: tuple[int, ...], default: float) -> np.ndarray:
    if key in arrays:
        return get_float_array(arrays, key, shape, 0, 1e30)
    return np.full(shape, default, np.float32)


def _read_calibration(arrays: Arrays) -> Calibration | None:
    if "calibration_chain" not in arrays:
        return None
    keys = {"residue": "calibration_residue", "chain": "calibration_chain"}
    for part, key in keys.items():
        get_float_array(arrays, key, (Calibration.SIZES[part],))
    return Calibration.from_mapping({part: arrays[key] for part, key in keys.items()})


def _write_bounds(bounds: Sequence[DistanceBound]) -> Arrays:
    return {
        "bound_indices": np.array([(bound.first_index, bound.second_index) for bound in bounds]),
        "bound_ranges": np.array([(bound.min_distance, bound.max_distance) for bound in bounds]),
        "bound_atoms": np.array([bound.atom for bound in bounds]),
    }


def _read_bounds(arrays: Arrays, length: int) -> tuple[DistanceBound, ...]:
    if "bound_indices" not in arrays:
        return ()
    indices = get_float_array(arrays, "bound_indices", (-1, 2), 0, length - 1).astype(int)
    ranges = get_float_array(arrays, "bound_ranges", indices.shape, 0, np.inf)
    if not (np.isfinite(ranges[:, 0]) & (ranges[:, 0] <= ranges[:, 1])).all():
        raise InputError("array 'bound_ranges' has a minimum that is infinite or above its maximum")
    atoms = arrays.get("bound_atoms", np.array([]))
    if atoms.dtype.kind != "U" or atoms.shape != (len(indices),):
        raise InputError(f"array 'bound_atoms' must hold {len(indices)} atom names")
    rows = zip(indices.tolist(), arrays["bound_ranges"].tolist(), atoms.tolist(), strict=True)
    return tuple(
        DistanceBound(first, second, max_distance, min_distance, atom)
        for (first, second), (min_distance, max_distance), atom in rows
    )
