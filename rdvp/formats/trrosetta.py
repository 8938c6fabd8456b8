"""trRosetta's `.npz`: histograms whose first bin is the probability of no contact within 20 Å."""

from typing import Final

import numpy as np

from rdvp.core.distances import Distances, PairRestraints
from rdvp.core.errors import InputError
from rdvp.core.estimates import Binned, Estimate
from rdvp.core.pair_geometry import DISTANCE_CAP, GEOMETRY_TYPES, ORIENTATION_NAMES
from rdvp.formats.archives import Arrays, get_float_array

_DISTANCE_EDGES: Final = np.linspace(2, DISTANCE_CAP, 37)
_MIN_PROBABILITY: Final = 1e-5
"""trRosetta's folding script divides by the last bin and takes the logarithm."""


def check_writable(restraints: PairRestraints) -> Distances:
    """Returns `restraints` if they have distances and all three angles, or raises InputError."""
    if isinstance(restraints, Distances) and restraints.estimates.keys() >= {*ORIENTATION_NAMES}:
        return restraints
    raise InputError("trRosetta's format needs distances and angles, which these restraints lack")


def to_arrays(restraints: PairRestraints) -> Arrays:
    """Returns `dist`, `omega`, `theta` and `phi`, in which every bin is positive."""
    estimates = check_writable(restraints).estimates
    bins = estimates["cb"].compute_bin_probabilities(GEOMETRY_TYPES["cb"], _DISTANCE_EDGES)
    bins = np.roll(bins, 1, -1).clip(0, 1)
    bins[np.diag_indices(len(bins))] = np.arange(len(_DISTANCE_EDGES)) == 0
    arrays, far = {"dist": bins}, bins[..., :1]
    for name in ORIENTATION_NAMES:
        geometry_type = GEOMETRY_TYPES[name]
        angle_bins = estimates[name].compute_bin_probabilities(geometry_type, geometry_type.edges)
        arrays[name] = np.concatenate([far, (1 - far) * angle_bins], -1, dtype=np.float32)
    for histogram in arrays.values():
        np.maximum(histogram, _MIN_PROBABILITY, out=histogram)
        histogram /= histogram.sum(-1, keepdims=True)
    return arrays


def from_arrays(arrays: Arrays, sequence: str) -> Distances:
    """Validates and converts `dist` and whichever angles `arrays` holds."""
    length = len(sequence)
    if arrays["dist"].ndim == 3 and len(arrays["dist"]) != length:
        raise InputError(f"is of {len(arrays['dist'])} residues, but the sequence has {length}")

    def read_histogram(name: str, bin_count: int) -> np.ndarray:
        bins = get_float_array(arrays, name, (length, length, bin_count), 0, 1.01)
        totals = bins.sum(-1)[~np.eye(length, dtype=bool)]
        if np.abs(totals - 1).max() > 0.05:
            raise InputError(f"array {name!r} holds probabilities that do not sum to 1")
        return bins

    bins = np.roll(read_histogram("dist", len(_DISTANCE_EDGES)), -1, -1)
    estimates: dict[str, Estimate] = {
        "cb": Binned.from_histogram(GEOMETRY_TYPES["cb"], bins, _DISTANCE_EDGES)
    }
    for name in filter(arrays.__contains__, ORIENTATION_NAMES):
        geometry_type = GEOMETRY_TYPES[name]
        bins = read_histogram(name, geometry_type.bins + 1)[..., 1:] + 1e-9
        bins /= bins.sum(-1, keepdims=True)
        estimates[name] = Binned.from_histogram(geometry_type, bins, geometry_type.edges)
    return Distances.from_estimates(sequence, estimates)
