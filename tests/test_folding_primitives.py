"""Each CPU primitive of the folding energy equals a plain implementation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import interpolate

from rdvp.folding import primitives
from rdvp.geometry.vectors import Vec

CUTOFF = 12.0


def sum_curves(curves, position):
    return primitives.evaluate_curves(curves, position[None]).sum()


def test_curves_match_scipy_b_splines():
    rng = np.random.default_rng(0)
    table = rng.integers(-20, 20, (1, 12)).astype(np.float32)
    expected = interpolate.BSpline(np.arange(15) - 1.5, table[0], 2)
    position = rng.uniform(0.5, 10.4, (50, 1)).astype(np.float32)
    curves = primitives.Curves.from_table(table)
    actual = jax.jit(jax.vmap(jax.value_and_grad(sum_curves, 1), (None, 0)))(curves, position)
    np.testing.assert_allclose(actual[0], expected(position)[:, 0], atol=1e-3)
    np.testing.assert_allclose(actual[1], expected(position, 1), atol=1e-3)


def test_surfaces_match_scipy_b_splines():
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(2, 7, 7)).astype(np.float32)
    positions = rng.uniform(0.5, 5.5, (20, 2)).astype(np.float32)
    expected = interpolate.NdBSpline(2 * (np.arange(10) - 1.5,), tables[1], 2)(positions)
    evaluate = jax.jit(lambda *arguments: primitives.evaluate_surfaces(tables, *arguments))
    actual = evaluate(np.ones(20, int), *positions.T[:, None])
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


def test_arctan2_matches_the_exact_value_and_derivative():
    y, x = np.random.default_rng(0).normal(0, 10, (2, 1000))
    value, derivative = jax.jit(jax.vmap(jax.value_and_grad(primitives.arctan2)))(y, x)
    np.testing.assert_allclose(value, np.arctan2(y, x), atol=2e-5)
    np.testing.assert_allclose(derivative, x / (x**2 + y**2), rtol=0.01)


def test_gather_pair_atoms_matches_indexing():
    rng = np.random.default_rng(0)
    coords, pairs = rng.normal(size=(2, 3, 4, 9)).astype("f"), rng.integers(0, 9, (2, 11))
    actual = jax.jit(primitives.gather_pair_atoms)({1: Vec(*coords[0]), 4: Vec(*coords[1])}, pairs)
    for atoms, index in zip(actual, pairs, strict=True):
        np.testing.assert_array_equal([atoms[1], atoms[4]], coords[..., index])


def sample_walks(length):
    """Returns two random walks with drift, as 3 x decoys x residues."""
    return (np.random.default_rng(0).normal(0.3, 2, (3, 2, length))).cumsum(-1).astype("f")


def evaluate_pairs(distance, weight, tension):
    overlap = jnp.maximum(CUTOFF - distance, 0)
    return weight * overlap**2 + tension * distance, tension - 2 * weight * overlap


@pytest.mark.parametrize("uses_neighbour_list", [False, True])
def test_pair_sums_match_autodiff_of_the_double_sum(uses_neighbour_list):
    length = 320
    weight = np.triu(np.random.default_rng(1).random((length, length), "f"), 1)
    tension = np.zeros_like(weight)
    tension[3, 300] = 50
    parameters = weight + weight.T, tension + tension.T

    def compute_expected(coords):
        i, j = np.triu_indices(length, 1)
        distance = jnp.linalg.norm(coords[..., i] - coords[..., j], axis=0)
        return evaluate_pairs(distance, weight[i, j], tension[i, j])[0].sum()

    def compute_actual(coords):
        if not uses_neighbour_list:
            return primitives.sum_all_pairs(Vec(*coords), evaluate_pairs, *parameters).sum()
        tiled = [primitives.split_into_tiles(matrix) for matrix in parameters]
        return primitives.sum_neighbour_pairs(
            Vec(*coords),
            evaluate_pairs,
            *tiled,
            cutoff=CUTOFF,
            long_range_mask=tiled[1].any((2, 3)),
        ).sum()

    actual, expected = (
        jax.jit(jax.value_and_grad(function))(sample_walks(length))
        for function in (compute_actual, compute_expected)
    )
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-4)
    np.testing.assert_allclose(actual[1], expected[1], atol=0.02)


def test_the_neighbour_list_grows_linearly_with_an_extended_chain():
    short_count, long_count = (
        jax.jit(primitives.find_neighbour_tiles)(sample_walks(length).swapaxes(0, 1), CUTOFF).sum()
        for length in (512, 2048)
    )
    assert long_count < 5 * short_count
