"""Measures which fraction of the machine's matrix rate ESM-2 and a training step reach."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from experiments.configs import esm
from rdvp.core.precision import select_matmul_dtype
from rdvp.data.examples import Batch, BatchSpec
from rdvp.features.esm import EsmEncoder
from rdvp.network.inputs import Features, assemble_inputs
from rdvp.network.model import Network
from rdvp.training import work_directory
from rdvp.training.config import TrainConfig
from rdvp.training.stages import Stage

_CROP_SIZE = 120


def measure(sequence: str) -> dict[str, float]:
    """Returns rates in GFLOP/s, of the large products alone. `sequence` has about 150 residues."""
    size, copy_count = (2048, 6) if jax.default_backend() == "cpu" else (8192, 192)
    matrix = jnp.asarray(np.random.default_rng(0).normal(size=(size, size)), select_matmul_dtype())
    multiply = jax.jit(lambda a: jnp.dot(a, a, preferred_element_type="float32"))
    rates = {"matrix product": 2 * size**3 / _time_call(lambda: multiply(matrix), 5)}

    encoder = EsmEncoder()
    flops = 2 * 33 * 12 * encoder.width**2 * (len(sequence) + 2)
    rates["ESM-2, one sequence"] = flops / _time_call(lambda: encoder(sequence).maps)
    seconds = _time_call(lambda: [n for n, _ in encoder.encode_many(copy_count * [sequence])])
    rates[f"ESM-2, {copy_count} sequences"] = copy_count * flops / seconds
    rates["training step"] = _measure_training_step(Features(sequence, encoder(sequence)))
    return {name: rate / 1e9 for name, rate in rates.items()}


def _measure_training_step(features: Features) -> float:
    """Returns the FLOP/s of the blocks of `configs/esm.py`, without recycling."""
    values = esm.get_config()
    values.network.recycles = 0
    config = work_directory.build_config(TrainConfig, values.to_dict())
    network = config.network
    inputs = assemble_inputs(features, network, _CROP_SIZE, np.arange(_CROP_SIZE), fixed=True)
    positions = np.random.default_rng(0).normal(0, 10, (_CROP_SIZE, 6, 3)).astype(np.float32)
    example = Batch(inputs, positions, None, np.zeros((), np.int32))
    stage = Stage("mean", config, Network(network, nnx.Rngs(0)))
    spec = BatchSpec((0,), _CROP_SIZE, {})
    batch = stage.devices.shard(jax.tree.map(lambda leaf: leaf[None], example))
    stage.compile([(spec, batch)])
    products = 10 * network.width**2 + network.triangle_width * (5 * network.width + _CROP_SIZE)
    flops = 6 * _CROP_SIZE**2 * network.blocks * products
    return flops / _time_call(lambda: stage.train_step(spec, batch, 0), 2)


def _time_call(function: Callable[[], Any], repeat_count: int = 1) -> float:
    """Returns the mean seconds of a call, after one that is not timed."""
    jax.block_until_ready(function())
    start_time = time.monotonic()
    jax.block_until_ready([function() for _ in range(repeat_count)])
    return (time.monotonic() - start_time) / repeat_count
