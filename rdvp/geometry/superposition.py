"""Least-squares superposition (Kabsch 1976) and the TM-score. Lengths are in Å."""

import numpy as np
from jaxtyping import Float


def find_nearest_rotation(matrix: Float[np.ndarray, "... 3 3"]) -> Float[np.ndarray, "... 3 3"]:
    """Returns the proper rotation that is closest to `matrix` in the Frobenius norm."""
    left, _, right = np.linalg.svd(matrix)
    left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def compute_superposition(
    moving: Float[np.ndarray, "... points 3"],
    fixed: Float[np.ndarray, "... points 3"],
    weights: Float[np.ndarray, "... points"],
) -> tuple[Float[np.ndarray, "... 3 3"], Float[np.ndarray, "... 1 3"]]:
    """Returns the rotation and shift for which `moving @ rotation + shift` best fits `fixed`."""
    fractions = (weights / weights.sum(-1, keepdims=True))[..., None, :]
    moving_centroid, fixed_centroid = fractions @ moving, fractions @ fixed
    weighted = (moving - moving_centroid).swapaxes(-1, -2) * fractions
    rotation = find_nearest_rotation(weighted @ (fixed - fixed_centroid))
    return rotation, fixed_centroid - moving_centroid @ rotation


def compute_deviations(
    moving: Float[np.ndarray, "... points 3"],
    fixed: Float[np.ndarray, "... points 3"],
    weights: Float[np.ndarray, "... points"],
) -> Float[np.ndarray, "... points"]:
    """Returns the distance between corresponding points after `compute_superposition`."""
    rotation, shift = compute_superposition(moving, fixed, weights)
    offset = moving @ rotation + shift - fixed
    return np.sqrt(np.einsum("...x,...x->...", offset, offset))


def compute_tm_terms(deviation: Float[np.ndarray, "..."], length: int) -> Float[np.ndarray, "..."]:
    """Returns each point's TM-score term, 1 / (1 + (d / d0)²) (Zhang & Skolnick 2004)."""
    d0 = max(1.24 * np.cbrt(length - 15) - 1.8, 0.5)
    return 1 / (1 + (deviation / d0) ** 2)


def maximise_tm_score(
    moving: Float[np.ndarray, "... points 3"],
    fixed: Float[np.ndarray, "... points 3"],
    initial_weights: Float[np.ndarray, "... points"],
    length: int,
    iteration_count: int = 10,
) -> Float[np.ndarray, "... points"]:
    """Returns the deviations near a local maximum of the TM-score, by reweighted least squares."""
    deviation = compute_deviations(moving, fixed, initial_weights)
    for _ in range(iteration_count):
        deviation = compute_deviations(moving, fixed, compute_tm_terms(deviation, length) ** 2)
    return deviation


def superpose_cores(
    moving: Float[np.ndarray, "points 3"], fixed: Float[np.ndarray, "points 3"]
) -> tuple[Float[np.ndarray, "3 3"], Float[np.ndarray, "1 3"]]:
    """Returns the superposition of the highest TM-score, which flexible termini do not bias."""
    length = len(fixed)
    segment_offsets = np.linspace(0, 1, length) - np.linspace(0, 1, 9)[:, None]
    initial_weights = np.r_[np.ones((1, length)), np.exp(-((8 * segment_offsets) ** 2))]
    terms = compute_tm_terms(maximise_tm_score(moving, fixed, initial_weights, length), length)
    return compute_superposition(moving, fixed, terms[terms.sum(1).argmax()] ** 2)
