"""Layers and loops whose form is chosen for speed or memory. They change no result."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

type Pairs = Float[Array, "residues residues channels"]
type Kernel = Float[Array, "3 3 channels outputs"]


def normalise(x: Float[Array, "..."], axis: int = -1) -> Float[Array, "..."]:
    """Divides by the root mean square along `axis`, which is computed in float32."""
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt(jnp.mean(wide**2, axis, keepdims=True) + 1e-4)).astype(x.dtype)


@jax.custom_jvp
def multiply_by_row(pairs: Pairs, kernel: Float[Array, "channels outputs"]) -> Pairs:
    """Returns `pairs @ kernel`. The kernel's gradient is summed in parts that fit a CPU cache."""
    return pairs @ kernel


multiply_by_row.defjvps(
    lambda tangent, _, pairs, kernel: tangent @ kernel,
    lambda tangent, _, pairs, kernel: (
        pairs @ jnp.broadcast_to(tangent, (len(pairs), *kernel.shape))
    ),
)


class PairLinear(nnx.Linear):
    """A dense layer on pair features, computed in the dtype of its input."""

    def __call__(self, pairs: Pairs) -> Pairs:  # type: ignore[override]
        """Maps the last axis of `pairs`."""
        multiply = multiply_by_row if jax.default_backend() == "cpu" else jnp.matmul
        return self._add_bias(multiply(pairs, self.kernel[...].astype(pairs.dtype)))

    def to_channels_first(self, pairs: Pairs) -> Float[Array, "outputs residues residues"]:
        """The same map, with the output channels on the first axis."""
        outputs = jnp.einsum("co,ijc->oij", self.kernel[...].astype(pairs.dtype), pairs)
        return self._add_bias(outputs, (-1, 1, 1))

    def from_channels_first(self, maps: Float[Array, "channels rows columns"]) -> Pairs:
        """The same map, with the input channels on the first axis."""
        return self._add_bias(jnp.einsum("cij,co->ijo", maps, self.kernel[...].astype(maps.dtype)))

    def _add_bias(self, outputs: Array, shape: tuple[int, ...] = (-1,)) -> Array:
        if self.bias is None:
            return outputs
        return outputs + self.bias[...].astype(outputs.dtype).reshape(shape)


class PairConv(nnx.Conv):
    """A dilated 3 x 3 convolution of pair features, computed in the dtype of its input."""

    def __init__(self, width: int, dilation: int, rngs: nnx.Rngs) -> None:
        super().__init__(width, width, (3, 3), rngs=rngs)
        self.dilation = dilation

    def __call__(self, pairs: Pairs) -> Pairs:  # type: ignore[override]
        """Convolves `pairs`, which are padded with zeros."""
        assert self.bias is not None
        outputs = convolve(pairs, self.kernel[...].astype(pairs.dtype), self.dilation)
        return outputs + self.bias[...].astype(pairs.dtype)


def _convolve(pairs: Pairs, kernel: Kernel, dilation: int) -> Pairs:
    layouts = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(
        pairs[None], kernel, (1, 1), "SAME", None, (dilation, dilation), layouts
    )[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(pairs: Pairs, kernel: Kernel, dilation: int) -> Pairs:
    """A dilated convolution, with a matrix product for the kernel's gradient.

    XLA's own form of that gradient is a convolution with a window of the size of the whole map,
    which took two thirds of a training step on a GPU.
    """
    return _convolve(pairs, kernel, dilation)


def _compute_convolution_gradients(
    dilation: int, residuals: tuple[Pairs, Kernel], cotangent: Pairs
) -> tuple[Pairs, Kernel]:
    """One product of three row shifts with three column shifts gives all nine taps."""
    pairs, kernel = residuals
    length = len(pairs)
    block_size = math.gcd(length, 8) if jax.default_backend() == "cpu" else length  # CPU cache.
    *_, input_width, output_width = kernel.shape
    padded = jnp.pad(pairs, ((dilation, dilation), (0, 0), (0, 0)))
    shifts = 0, dilation, 2 * dilation

    def add_block(index: Array, total: Array) -> Array:
        start = index * block_size
        rows = [jax.lax.dynamic_slice_in_dim(padded, start + s, block_size) for s in shifts]
        block = jax.lax.dynamic_slice_in_dim(cotangent, start, block_size)
        block = jnp.pad(block, ((0, 0), (dilation, dilation), (0, 0)))
        columns = [block[:, shift : shift + length] for shift in reversed(shifts)]
        left = jnp.concat(rows, axis=-1).reshape(-1, 3 * input_width)
        right = jnp.concat(columns, axis=-1).reshape(-1, 3 * output_width)
        return total + jnp.matmul(left.T, right, preferred_element_type=jnp.float32)

    zeros = jnp.zeros((3 * input_width, 3 * output_width))
    taps = jax.lax.fori_loop(0, length // block_size, add_block, zeros).astype(kernel.dtype)
    return (
        _convolve(cotangent, kernel[::-1, ::-1].swapaxes(2, 3), dilation),
        taps.reshape(3, input_width, 3, output_width).swapaxes(1, 2),
    )


convolve.defvjp(
    lambda pairs, kernel, dilation: (_convolve(pairs, kernel, dilation), (pairs, kernel)),
    _compute_convolution_gradients,
)


def map_row_blocks(function: Callable[..., Any], *arrays: Array) -> Any:
    """Returns `function(*arrays)`, for a function that maps each row of the arrays by itself.

    A CPU takes a few rows at a time, which bounds the memory and fits its cache. An accelerator
    does so only for long chains.
    """
    row_count = len(arrays[0])
    on_cpu = jax.default_backend() == "cpu"
    if not on_cpu and row_count <= 512:
        return function(*arrays)
    block_size = math.gcd(row_count, 32 if on_cpu else 128)
    blocks = [array.reshape(-1, block_size, *array.shape[1:]) for array in arrays]
    outputs = jax.lax.map(lambda block: function(*block), blocks)
    return jax.tree.map(lambda output: output.reshape(row_count, *output.shape[2:]), outputs)


def stack_blocks(
    build_block: Callable[[int, nnx.Rngs], nnx.Module], count: int, period: int, rngs: nnx.Rngs
) -> nnx.List:
    """Builds `count` blocks whose structure repeats with `period`.

    Stack k holds the parameters of the blocks k, k + period, ... along a first axis, so that one
    compiled loop can run them all. `build_block` takes k and the random streams.
    """

    def build(phase: int, key: Array) -> nnx.Module:
        return build_block(phase, nnx.Rngs(key))

    keys = jax.random.split(rngs.params(), count)
    return nnx.List(
        jax.vmap(functools.partial(build, phase))(keys[phase::period])
        for phase in range(min(period, count))
    )


def apply_blocks(stacks: Sequence[Any], x: Pairs, mask: Array, unroll: bool) -> Pairs:
    """Applies the blocks of `stack_blocks` in order, as `x = block(x, mask)`.

    A loop compiles sooner and its gradient recomputes each block. Unrolled, the gradient is faster.
    """

    def apply_period(x: Pairs, blocks: list[Any]) -> tuple[Pairs, None]:
        for block in blocks:
            x = jax.checkpoint(type(block).__call__, prevent_cse=False)(block, x, mask)
        return x, None

    stacks = list(stacks)
    depths = [len(jax.tree.leaves(stack)[0]) for stack in stacks]
    loop_count = 0 if unroll else min(depths, default=0)
    if loop_count:
        x, _ = jax.lax.scan(apply_period, x, jax.tree.map(lambda leaf: leaf[:loop_count], stacks))
    for index in range(loop_count * len(stacks), sum(depths)):
        depth, phase = divmod(index, len(stacks))
        x = _apply_block(jax.tree.map(operator.itemgetter(depth), stacks[phase]), x, mask)
    return x


@jax.jit
def _apply_block(block: Any, x: Pairs, mask: Array) -> Pairs:
    """Blocks of one structure are traced and differentiated once."""
    return block(x, mask)
