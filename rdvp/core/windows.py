"""Splits a long chain into overlapping windows, and joins the windows' predictions."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from jaxtyping import Int

from rdvp.core.estimates import Binned, Censored, Estimate
from rdvp.core.limits import WINDOW_LENGTH
from rdvp.core.pair_geometry import DISTANCE_CAP, GeometryType

_PRIOR_NEAR_PROBABILITY: Final = 0.01
"""The probability of a distance below the cap for a pair that lies in no common window."""


def split_into_windows(length: int) -> list[slice]:
    """Returns the fewest and shortest windows that overlap by at least half."""
    count = 1 if length <= WINDOW_LENGTH else -(-2 * length // WINDOW_LENGTH) - 1
    size = -(-2 * length // (count + 1))
    starts = np.linspace(0, length - size, count).round().astype(int).tolist()
    return [slice(start, start + size) for start in starts]


def join_residues(parts: Sequence[Any], windows: Sequence[slice]) -> np.ndarray:
    """Joins per-residue arrays, taking each residue from the window where it is most central."""
    joined = np.empty((windows[-1].stop, *parts[0].shape[1:]), parts[0].dtype)
    max_margin = np.zeros(len(joined), np.int16)
    for part, window in zip(parts, windows, strict=True):
        margin = _compute_margin(window)
        update_mask = margin > max_margin[window]
        joined[window][update_mask] = part[update_mask]
        max_margin[window][update_mask] = margin[update_mask]
    return joined


def join_pairs(
    geometry_type: GeometryType, parts: Sequence[Estimate], windows: Sequence[slice]
) -> Estimate:
    """Joins estimates, taking each pair from the window where it is most central."""
    if len(parts) == 1:
        return parts[0]
    shape = 2 * (windows[-1].stop,)
    prior = _build_prior(geometry_type, parts[0])
    arrays = {
        name: np.tile(value, (*shape, *value.ndim * (1,)))
        for name, value in prior.get_pair_arrays().items()
    }
    max_margin = np.zeros(shape, np.int16)
    for part, window in zip(parts, windows, strict=True):
        margin = np.minimum.outer(_compute_margin(window), _compute_margin(window))
        update_mask = margin > max_margin[window, window]
        np.copyto(max_margin[window, window], margin, where=update_mask)
        for name, joined in arrays.items():
            where = update_mask if joined.ndim == 2 else update_mask[..., None]
            np.copyto(joined[window, window], getattr(part, name), where=where)
    return dataclasses.replace(prior, **arrays)


def _compute_margin(window: slice) -> Int[np.ndarray, " residues"]:
    """Returns each residue's one-based offset from the nearer end of `window`."""
    offsets = np.arange(1, window.stop - window.start + 1, dtype=np.int16)
    return np.minimum(offsets, offsets[::-1])


def _build_prior(geometry_type: GeometryType, template: Estimate) -> Estimate:
    """Returns the estimate of one pair of large sequence separation, in the class of `template`."""
    if isinstance(template, Binned):
        bins = np.ones(geometry_type.bins, np.float32) / geometry_type.bins
        if geometry_type.is_distance:
            bins[:-1] = _PRIOR_NEAR_PROBABILITY * np.diff((geometry_type.edges / DISTANCE_CAP) ** 4)
            bins[-1] = 1 - _PRIOR_NEAR_PROBABILITY
        return Binned.from_histogram(geometry_type, bins, template.edges)
    if isinstance(template, Censored):
        parameters = np.array([_PRIOR_NEAR_PROBABILITY, np.log(DISTANCE_CAP), 0.3], np.float32)
        return Censored.from_log_normal(*parameters)
    moments = [DISTANCE_CAP, 3] if geometry_type.is_distance else [np.pi / 2, np.pi]
    return Estimate(*np.array(moments, np.float32))
