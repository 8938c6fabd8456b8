"""Runs the steps of a stage, with logging, validation and saving.

An example depends only on the seed, its step and its index in the batch. So a resumed run ends as
an uninterrupted one would, and the number of devices changes only the rounding.
"""

import collections
import dataclasses
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Final

import jax
import numpy as np

from rdvp.core.errors import RdvpError
from rdvp.data.examples import BatchSpec, Examples
from rdvp.network import serialisation
from rdvp.network.checkpoint_metadata import CheckpointMetadata
from rdvp.network.model import Network
from rdvp.training import devices
from rdvp.training.config import TrainConfig
from rdvp.training.metrics import MetricsLog
from rdvp.training.stages import METRIC_NAMES, Metrics, ShardedBatch, Stage
from rdvp.training.states import Position, StateStore

_MAX_PENDING_STEPS: Final = 3
"""How far the host may run ahead of the devices."""
_PREFETCH_COUNT: Final = 8


@dataclasses.dataclass
class _Interval:
    """The steps since the last logged row."""

    start_time: float = dataclasses.field(default_factory=time.monotonic)
    input_seconds: float = 0.0
    example_count: int = 0
    metrics: list[np.ndarray] = dataclasses.field(default_factory=list)

    def summarise(self) -> dict[str, float]:
        seconds = time.monotonic() - self.start_time
        means = np.mean(self.metrics, 0) if self.metrics else ()
        return dict(zip(METRIC_NAMES, means, strict=False)) | {
            "examples": self.example_count,
            "examples_per_second": self.example_count / seconds,
            "seconds": seconds,
            "input_seconds": self.input_seconds,
        }


class Trainer:
    """Continues a run from its latest saved state."""

    def __init__(
        self,
        config: TrainConfig,
        directory: Path,
        examples: Examples,
        validation_examples: Examples | None,
        secondary_directory: Path,
        metadata: CheckpointMetadata,
    ) -> None:
        self._config, self._examples = config, examples
        self._validation_examples = validation_examples
        self._secondary_directory, self._metadata = secondary_directory, metadata
        self._states = StateStore(directory, config)
        self.position = max(self._states.list_positions(), default=Position())
        self._saved_position, self._skipped_count = self.position, 0
        devices.synchronise_processes("resumed")
        self._log = (
            MetricsLog(directory, self.position.step, config) if devices.is_leader() else None
        )

    def load_latest_network(self) -> Network | None:
        """Returns the network of the latest state, or None in a new run."""
        if not self.position.step:
            return None
        return serialisation.load_network(
            self._states.get_path(self.position), self._config.network
        )

    def run_stage(self, stage: Stage, deadline: float | None) -> None:
        """Takes the remaining steps of `stage`. `deadline` is a value of `time.monotonic`."""
        config = self._config
        if self.position.stage != stage.name:
            self.position = Position(self.position.step, stage.name)
        if self.position.progress == 1:
            return
        if self.position.stage_step:
            state = self._states.load_optimiser_state(self.position, stage.optimiser_state)
            stage.optimiser_state = stage.devices.replicate(state)
        specs = [self._examples.sample_spec([0], size) for size in self._examples.crop_sizes]
        stage.compile([self._load_batch(stage, self._examples, spec) for spec in specs])

        pending: collections.deque[tuple[int, Metrics]] = collections.deque()
        interval, batches = _Interval(), self._prefetch_batches(stage)
        for progress, next_progress in self._iterate_progress(stage.name, deadline):
            request_time = time.monotonic()
            spec, batch = next(batches)
            interval.input_seconds += time.monotonic() - request_time
            interval.example_count += len(batch.seed)
            step = self.position.step + 1
            ends_plateau = stage.name == "mean" and progress < config.decay_start <= next_progress
            reached = config.decay_start if ends_plateau and next_progress < 1 else next_progress
            self.position = Position(step, stage.name, self.position.stage_step + 1, reached)
            pending.append((step, stage.train_step(spec, batch, progress)))

            saves = step % config.save_every == 0 or next_progress == 1 or ends_plateau
            validates = saves or (config.validate_every > 0 and step % config.validate_every == 0)
            logs = validates or step % config.log_every == 0
            while len(pending) > (0 if logs else _MAX_PENDING_STEPS):
                self._collect_metrics(*pending.popleft(), interval)
            if logs:
                row = interval.summarise() | {"learning_rate": stage.get_learning_rate(progress)}
                self._record(stage, row | (self._validate(stage) if validates else {}), saves)
                interval = _Interval()
        devices.synchronise_processes(stage.name)

    def _iterate_progress(
        self, stage_name: str, deadline: float | None
    ) -> Iterator[tuple[float, float]]:
        """Yields the progress before each step and after it."""
        step_count = self._config.steps if stage_name == "mean" else self._config.sigma_steps
        start_time, first_step = time.monotonic(), self.position.stage_step
        # Before the decay, the stored fraction may be that of a run with fewer steps.
        is_decaying = self.position.progress > self._config.decay_start
        start = progress = self.position.progress if is_decaying else first_step / step_count
        for step in itertools.count(first_step + 1):
            next_progress = max(step / step_count, progress)
            if deadline is not None:
                elapsed = (time.monotonic() - start_time) / max(deadline - start_time, 1e-9)
                next_progress = min(max(next_progress, start + (1 - start) * elapsed), 1.0)
            yield progress, next_progress
            if (progress := next_progress) == 1:
                return

    def _load_batch(self, stage: Stage, examples: Examples, spec: BatchSpec) -> ShardedBatch:
        indices = stage.devices.list_local_examples(self._config.get_batch_size(spec.crop_size))
        return spec, stage.devices.shard(examples.build_batch(spec, indices))

    def _prefetch_batches(self, stage: Stage) -> Iterator[ShardedBatch]:
        """Yields the batch of each further step, which other threads load in advance."""

        def load(step: int) -> ShardedBatch:
            spec = self._examples.sample_spec([self._config.seed, step])
            return self._load_batch(stage, self._examples, spec)

        with ThreadPoolExecutor(1 if jax.default_backend() == "cpu" else 2) as pool:
            jobs = (pool.submit(load, step) for step in itertools.count(self.position.step + 1))
            queue = collections.deque(itertools.islice(jobs, _PREFETCH_COUNT))
            while True:
                queue.append(next(jobs))
                yield queue.popleft().result()

    def _collect_metrics(self, step: int, metrics: Metrics, interval: _Interval) -> None:
        if np.isfinite(values := np.asarray(metrics)).all():
            interval.metrics.append(values)
            return
        self._skipped_count += 1
        if self._skipped_count > self._config.max_skipped_steps:
            message = f"the loss is not finite at step {step}"
            if self._saved_position.step:
                message += f"; the last good state is {self._states.get_path(self._saved_position)}"
            raise RdvpError(message)

    def _validate(self, stage: Stage) -> dict[str, float]:
        """Returns stage one's loss on fixed batches, and the lDDT of each set of visible groups."""
        if (examples := self._validation_examples) is None:
            return {}
        values = collections.defaultdict(list)
        for index in range(self._config.validation_batches):
            spec = examples.sample_spec([0, index])
            result = stage.evaluate(*self._load_batch(stage, examples, spec))
            metrics = dict(zip(METRIC_NAMES, np.asarray(result), strict=True))
            loss = metrics["real_loss"] + self._config.bins_weight * metrics["discrete_loss"]
            values["validation_loss"].append(loss)
            values["validation_lddt"].append(metrics["lddt"])
            if groups := [name for name, is_visible in spec.visible_groups.items() if is_visible]:
                values[f"validation_lddt_{'_and_'.join(groups)}"].append(metrics["lddt"])
        return {name: float(np.mean(batch_values)) for name, batch_values in values.items()}

    def _record(self, stage: Stage, row: dict[str, float], saves: bool) -> None:
        if self._log:
            self._log.add_row(stage.name, self.position.step, row)
        if self._log and saves:
            metadata = dataclasses.replace(self._metadata, step=self.position.step)
            self._states.save(
                self.position,
                stage.get_network(),
                stage.optimiser_state,
                self._secondary_directory,
                metadata,
            )
            self._states.remove_old_states(self._log.rows)
        if saves:
            self._saved_position = self.position
