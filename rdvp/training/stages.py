"""One optimiser step of each training stage, data-parallel over the devices."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Final, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.sharding import PartitionSpec
from jaxtyping import Array, Bool, Float, Int

from rdvp.data import coupling_simulation
from rdvp.data.examples import Batch, BatchSpec
from rdvp.features.esm_model import EsmWeights
from rdvp.network import labels, losses
from rdvp.network.inputs import TrainingStep
from rdvp.network.model import MEAN_PARAMETERS, SIGMA_PARAMETERS, Network
from rdvp.training.config import TrainConfig
from rdvp.training.devices import BATCH_AXIS, DeviceMesh
from rdvp.training.optimiser import build_optimiser

STAGES: Final = ("mean", "sigma")
"""`mean` fits everything but sigma; `sigma` fits that and changes nothing else."""
METRIC_NAMES: Final = ("loss", "real_loss", "discrete_loss", "lddt", "gradient_norm")

type Metrics = Float[Array, " metrics"]
type ShardedBatch = tuple[BatchSpec, Batch]


class _StepSettings(NamedTuple):
    """What the examples of a step share."""

    learning_rate: Float[Any, ""]
    dropout_rate: Float[Any, ""]
    recycle_count: Int[Any, ""]
    visible_groups: dict[str, Bool[Any, ""]]


class Stage:
    """The parameters and the optimiser state of one stage, and its compiled steps."""

    def __init__(
        self,
        name: str,
        config: TrainConfig,
        network: Network,
        esm_weights: EsmWeights | None = None,
    ) -> None:
        """`esm_weights` are needed for the `esm_layers` group."""
        self.name, self._config, self.devices = name, config, DeviceMesh(config.batch_size)
        self._fits_mean = name == "mean"
        self._optimiser = build_optimiser(config, network)
        trained = MEAN_PARAMETERS if self._fits_mean else SIGMA_PARAMETERS
        self._graph = nnx.graphdef(network)
        parameters, frozen = nnx.state(network, trained, ...)
        self._parameters, self._frozen = self.devices.replicate((parameters, frozen))
        self._esm_weights = esm_weights
        self.optimiser_state = self.devices.replicate(jax.jit(self._optimiser.init)(parameters))
        self._compiled_steps: dict[int, jax.stages.Compiled] = {}

    def get_network(self) -> Network:
        """Returns the current network on the host."""
        return nnx.merge(self._graph, *jax.tree.map(np.asarray, (self._parameters, self._frozen)))

    def get_learning_rate(self, progress: float) -> float:
        """Returns the learning rate after the fraction `progress` of the stage."""
        config = self._config
        peak = config.learning_rate if self._fits_mean else config.sigma_learning_rate
        return peak * config.get_rate_factor(progress)

    def compile(self, batches: list[ShardedBatch]) -> None:
        """Compiles the step for the shape of each batch, in parallel."""
        with ThreadPoolExecutor() as pool:
            jobs = {}
            for spec, batch in reversed(batches):
                lowered = jax.jit(self._update).lower(*self._list_arguments(spec, batch, 0, 0, 0))
                jobs[spec.crop_size] = pool.submit(lowered.compile)
        self._compiled_steps = {size: job.result() for size, job in jobs.items()}

    def train_step(self, spec: BatchSpec, batch: Batch, progress: float) -> Metrics:
        """Starts an update, and returns the METRIC_NAMES of the batch before it."""
        network = self._config.network
        # Each further pass is half as likely. With one count, no device waits for another.
        odds = 0.5 ** np.arange(1 + network.recycles)
        rng = np.random.default_rng([*spec.seed, 0, 1])
        recycle_count = rng.choice(len(odds), p=odds / odds.sum())
        dropout_rate = network.dropout if self._fits_mean else 0
        arguments = self._list_arguments(
            spec, batch, self.get_learning_rate(progress), dropout_rate, recycle_count
        )
        self._parameters, self.optimiser_state, metrics = self._compiled_steps[spec.crop_size](
            *arguments
        )
        return metrics

    def evaluate(self, spec: BatchSpec, batch: Batch) -> Metrics:
        """Returns METRIC_NAMES as in prediction. Reusing the training step saves a compilation."""
        arguments = self._list_arguments(spec, batch, 0, 0, self._config.network.recycles)
        return self._compiled_steps[spec.crop_size](*arguments)[-1]

    def _list_arguments(
        self, spec: BatchSpec, batch: Batch, rate: float, dropout_rate: float, recycle_count: int
    ) -> tuple[Any, ...]:
        visible_groups = {name: np.bool(value) for name, value in spec.visible_groups.items()}
        settings = _StepSettings(
            np.float32(rate), np.float32(dropout_rate), np.int32(recycle_count), visible_groups
        )
        constants = self._frozen, self._esm_weights, settings
        return self._parameters, self.optimiser_state, constants, batch

    def _compute_loss(
        self, network: Network, esm: EsmWeights | None, settings: _StepSettings, example: Batch
    ) -> tuple[Float[Array, ""], Metrics]:
        config, inputs = self._config, example.inputs
        atom_positions = jnp.asarray(example.atom_positions)
        dropout_key, label_key, coupling_key = jax.random.split(jax.random.key(example.seed), 3)
        if (samples := example.coupling_samples) is not None:
            couplings = inputs.groups["couplings"]
            simulated = coupling_simulation.simulate_pair_maps(
                samples, atom_positions, jnp.asarray(inputs.positions), coupling_key
            )
            maps = jnp.where(samples.is_present, simulated, couplings.maps)
            groups = inputs.groups | {"couplings": couplings._replace(maps=maps)}
            inputs = inputs._replace(groups=groups)
        recycle_count = settings.recycle_count if self._fits_mean else None
        step = TrainingStep(
            dropout_key, settings.dropout_rate, recycle_count, settings.visible_groups, esm
        )
        pairs = network(inputs, step)

        label_count = config.data.pairs_per_residue * len(atom_positions)
        sample = labels.sample_labels(atom_positions, label_count, label_key)
        outputs = network.apply_real_head(pairs["real"], sample.i, sample.j)
        logits = network.apply_discrete_head(pairs["discrete"], sample.i, sample.j)
        censored = network.config.censored
        real_loss = losses.compute_mean_loss(outputs, sample, censored, config.robust_loss)
        discrete_loss = losses.compute_bins_loss(logits, sample)
        loss = real_loss + config.bins_weight * discrete_loss
        if not self._fits_mean:
            loss = losses.compute_sigma_loss(outputs, sample, censored)
        lddt = losses.estimate_lddt(outputs, sample, censored)
        return loss, jnp.stack([loss, real_loss, discrete_loss, lddt])

    def _compute_gradient(self, parameters: nnx.State, constants: tuple, batch: Batch) -> Any:
        """Returns the gradient and the metrics of a device's examples, averaged over devices."""
        frozen, esm_weights, settings = constants

        def compute_batch_loss(parameters: nnx.State) -> tuple[Float[Array, ""], Metrics]:
            def compute_loss(example: Batch) -> tuple[Float[Array, ""], Metrics]:
                network = nnx.merge(self._graph, parameters, frozen)
                return self._compute_loss(network, esm_weights, settings, example)

            if len(batch.seed) == 1:  # A batch axis of one would slow the CPU's gathers.
                return compute_loss(jax.tree.map(lambda leaf: leaf[0], batch))
            loss, metrics = jax.vmap(compute_loss)(batch)
            return loss.mean(), metrics.mean(0)

        return jax.lax.pmean(jax.grad(compute_batch_loss, has_aux=True)(parameters), BATCH_AXIS)

    def _update(
        self, parameters: nnx.State, state: optax.OptState, constants: tuple, batch: Batch
    ) -> tuple[Any, optax.OptState, Metrics]:
        replicated = PartitionSpec()
        gradient, metrics = jax.shard_map(
            self._compute_gradient,
            mesh=self.devices.mesh,
            in_specs=(replicated, replicated, PartitionSpec(BATCH_AXIS)),
            out_specs=replicated,
            check_vma=False,
        )(parameters, constants, batch)
        updates, new_state = self._optimiser.update(gradient, state, parameters)
        learning_rate = constants[-1].learning_rate
        new_parameters = optax.apply_updates(parameters, optax.tree.scale(learning_rate, updates))
        metrics = jnp.append(metrics, optax.tree.norm(gradient))
        is_finite = jnp.isfinite(metrics).all()
        parameters, state = optax.tree.where(
            is_finite, (new_parameters, new_state), (parameters, state)
        )
        return parameters, state, metrics
