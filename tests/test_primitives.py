"""The layers that are rewritten for speed equal their plain forms, gradients included."""

import platform
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from rdvp.network import primitives


def assert_equal_with_gradients(function, reference, *arguments):
    outputs, pullback = jax.vjp(function, *arguments)
    expected, expected_pullback = jax.vjp(reference, *arguments)
    cotangent = jax.random.normal(jax.random.key(9), expected.shape)
    actual = jax.tree.leaves((outputs, pullback(cotangent)))
    for a, b in zip(actual, jax.tree.leaves((expected, expected_pullback(cotangent))), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-4)


@pytest.mark.parametrize(("length", "dilation"), [(16, 1), (12, 3), (5, 7)])
def test_convolution_equals_flax(length, dilation):
    conv = nnx.Conv(3, 4, (3, 3), kernel_dilation=dilation, use_bias=False, rngs=nnx.Rngs(0))
    graph, state = nnx.split(conv)

    def convolve_with_flax(pairs, kernel):
        return nnx.merge(graph, jax.tree.map(lambda _: kernel, state))(pairs)

    assert_equal_with_gradients(
        lambda pairs, kernel: primitives.convolve(pairs, kernel, dilation),
        convolve_with_flax,
        jax.random.normal(jax.random.key(0), (length, length, 3)),
        conv.kernel[...],
    )


def test_product_by_row_equals_matmul():
    pairs = jax.random.normal(jax.random.key(0), (6, 6, 3))
    kernel = jax.random.normal(jax.random.key(1), (3, 5))
    assert_equal_with_gradients(primitives.multiply_by_row, jnp.matmul, pairs, kernel)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the options are glibc's")
def test_freed_memory_is_reused_without_page_faults():
    program = """
import resource, sys
from rdvp.core import allocator
if sys.argv[1] == "retain":
    allocator.retain_freed_memory()
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    len(b"x" * 100_000_000)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    retained, default = (
        int(subprocess.check_output([sys.executable, "-c", program, mode]))
        for mode in ("retain", "default")
    )
    assert retained < default / 10
