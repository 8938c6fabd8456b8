"""Li & Xu's 1D and 2D ResNets, with triangle products and recycling.

Norms act on one residue or pair at a time, and whatever mixes positions is masked first, so
padding never changes a result.
"""

import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from rdvp.network import inputs as input_groups
from rdvp.network import primitives
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import Inputs, TrainingStep
from rdvp.network.primitives import PairLinear, Pairs, normalise

type PairMask = Float[Array, "residues residues 1"]

_ZEROS = nnx.initializers.zeros


class ResidueBlock(nnx.Module):
    """A residual block of the 1D ResNet."""

    def __init__(self, width: int, dilation: int, rngs: nnx.Rngs) -> None:
        self.conv = nnx.Conv(width, width, (5,), kernel_dilation=dilation, rngs=rngs)
        self.conv_output = nnx.Linear(width, width, kernel_init=_ZEROS, rngs=rngs)

    def __call__(
        self, x: Float[Array, "residues channels"], mask: Float[Array, "residues 1"]
    ) -> Float[Array, "residues channels"]:
        """Adds a convolution over five residues to `x`."""
        return x + self.conv_output(nnx.relu(self.conv(normalise(x) * mask)))


class PairBlock(nnx.Module):
    """A dilated convolution beside a gated triangle product, which joins i and j through each k."""

    def __init__(self, config: NetworkConfig, phase: int, rngs: nnx.Rngs) -> None:
        """`phase` is the block's index in the cycle of dilations."""
        width, triangle_width = config.width, config.triangle_width
        conv = functools.partial(nnx.Conv, width, width, dtype=config.precision, rngs=rngs)
        linear = functools.partial(PairLinear, rngs=rngs)
        self.conv = primitives.PairConv(width, config.dilations[phase], rngs)
        self.conv_output = (
            linear(width, width, kernel_init=_ZEROS)
            if config.second_kernel == 1
            else conv((config.second_kernel, config.second_kernel), kernel_init=_ZEROS)
        )
        self.triangle_input = linear(width, 4 * triangle_width) if triangle_width else None
        self.triangle_output = (
            linear(triangle_width, width, kernel_init=_ZEROS) if triangle_width else None
        )
        self.triangle_subscripts = ("cik,cjk->cij", "cki,ckj->cij")[phase % 2]

    def __call__(self, x: Pairs, mask: PairMask) -> Pairs:
        """Adds both branches to `x`."""
        normalised = normalise(x) * mask
        x = x + self.conv_output(nnx.relu(self.conv(normalised)) * mask)
        if self.triangle_input is None or self.triangle_output is None:
            return x
        value, gate = jnp.split(self.triangle_input.to_channels_first(normalised), 2)
        left, right = jnp.split(value * nnx.sigmoid(gate - 1) * mask[..., 0], 2)
        product = jnp.einsum(self.triangle_subscripts, left, right)
        # The norm makes the sum over k independent of the chain's length.
        return x + self.triangle_output.from_channels_first(normalise(product, axis=0))


class Trunk(nnx.Module):
    """Maps the input groups to a feature vector for each residue pair."""

    def __init__(self, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        residue_width, width = config.residue_width, config.width
        self.embedders = input_groups.build_embedders(config, rngs)
        self.residue_blocks = nnx.List(
            ResidueBlock(residue_width, 1 + index % 2, rngs)
            for index in range(config.residue_blocks)
        )
        self.outer_sum = nnx.Linear(residue_width, 2 * width, rngs=rngs)
        self.outer_product = nnx.Linear(residue_width, 2 * config.product_width, rngs=rngs)
        self.outer_product_output = PairLinear(config.product_width, width, rngs=rngs)
        self.input_mixer = PairLinear(width, width, rngs=rngs)
        self.pair_blocks = primitives.stack_blocks(
            functools.partial(PairBlock, config), config.blocks, len(config.dilations), rngs
        )
        self.recycler = (
            PairLinear(width, width, kernel_init=_ZEROS, rngs=rngs) if config.recycles else None
        )

    def __call__(self, inputs: Inputs, step: TrainingStep | None = None) -> Pairs:
        """Runs the blocks 1 + `recycles` times. In training, only the last pass has a gradient."""
        embedded = self._embed(inputs, step)
        residue_mask = jnp.asarray(inputs.residue_mask)
        mask = jnp.outer(residue_mask, residue_mask)[..., None].astype(embedded.dtype)
        if step is None or step.recycle_count is None:
            return self._run_passes(embedded, mask, 1 + self.config.recycles)
        if self.recycler is not None:
            frozen, constant = jax.lax.stop_gradient((self, embedded))
            previous = frozen._run_passes(constant, mask, step.recycle_count)
            embedded = self._add_recycled(embedded, previous)
        unroll = not self.config.rematerialise
        return primitives.apply_blocks(self.pair_blocks, embedded, mask, unroll)

    def _embed(self, inputs: Inputs, step: TrainingStep | None) -> Pairs:
        residue, pair = input_groups.embed_inputs(self.embedders, self.config, inputs, step)
        mask = jnp.asarray(inputs.residue_mask, jnp.float32)[:, None]
        for block in self.residue_blocks:
            residue = block(residue, mask)
        residue = normalise(residue)
        row, column = jnp.split(0.5 * self.outer_sum(residue).astype(pair.dtype), 2, -1)
        left, right = jnp.split(self.outer_product(residue).astype(pair.dtype), 2, -1)
        pair += row[:, None] + column + self.outer_product_output(0.5 * left[:, None] * right)
        return pair + self.input_mixer(nnx.relu(pair))

    def _add_recycled(self, embedded: Pairs, previous: Pairs) -> Pairs:
        return embedded if self.recycler is None else embedded + self.recycler(normalise(previous))

    def _run_passes(self, embedded: Pairs, mask: PairMask, count: int | Array) -> Pairs:
        def run_pass(_: Array, previous: Pairs) -> Pairs:
            x = self._add_recycled(embedded, previous)
            return primitives.apply_blocks(self.pair_blocks, x, mask, unroll=False)

        return jax.lax.fori_loop(0, count, run_pass, jnp.zeros_like(embedded))
