"""The saved states of a run: whole checkpoints, with the optimiser's state and the progress."""

import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Final, NamedTuple

import jax
import optax

from rdvp.core import files
from rdvp.formats import weights
from rdvp.network import serialisation
from rdvp.network.checkpoint_metadata import CheckpointMetadata
from rdvp.network.model import Network
from rdvp.training.config import TrainConfig

_POSITION_FILE: Final = "progress.json"


class Position(NamedTuple):
    """How far a run has come."""

    step: int = 0
    """Over both stages."""
    stage: str = "mean"
    stage_step: int = 0
    progress: float = 0.0
    """The fraction of the stage that is done. Against a deadline, it is ahead of the steps."""


class StateStore:
    """The directories `states/STEP` of a work directory."""

    def __init__(self, work_directory: Path, config: TrainConfig) -> None:
        self._directory, self._config = work_directory / "states", config

    def get_path(self, position: Position) -> Path:
        """Returns the directory of a state, which `--model` takes as a checkpoint."""
        return self._directory / str(position.step)

    def list_positions(self) -> list[Position]:
        """Returns the saved states' positions in order."""
        return sorted(map(self._read_position, self._directory.glob("[0-9]*")))

    def save(
        self,
        position: Position,
        network: Network,
        optimiser_state: optax.OptState,
        secondary_directory: Path,
        metadata: CheckpointMetadata,
    ) -> None:
        """Writes a state atomically."""
        files.remove_stale_temporaries(self._directory)
        with files.write_atomically(self.get_path(position)) as directory:
            serialisation.save_network(directory, network, secondary_directory, metadata)
            weights.save_tree(directory / "optimiser", jax.tree.leaves(optimiser_state))
            (directory / _POSITION_FILE).write_text(json.dumps(position._asdict()))

    def load_optimiser_state(self, position: Position, initial: optax.OptState) -> optax.OptState:
        """Returns the saved state, or `initial` for one of version 0.1, whose layout differs."""
        if not (directory := self.get_path(position) / "optimiser").exists():
            return initial
        leaves, structure = jax.tree.flatten(initial)
        return jax.tree.unflatten(structure, weights.load_tree(directory, leaves))

    def remove_old_states(self, metric_rows: Iterable[Mapping[str, Any]]) -> None:
        """Deletes the states that `keep_last` does not keep."""
        if not self._config.keep_last:
            return
        positions = self.list_positions()
        validation_losses = {
            row["step"]: loss
            for row in metric_rows
            if (loss := row.get("validation_loss")) is not None
        }
        validated = [p for p in positions if p.step in validation_losses]
        retained = {
            *positions[-self._config.keep_last :],
            *(position for position in positions if position.progress == 1),
            *sorted(validated, key=lambda position: validation_losses[position.step])[:1],
            *self._list_before_decay(positions)[-1:],
        }
        for position in set(positions) - retained:
            shutil.rmtree(self.get_path(position))

    def rewind_to_decay(self, archive_directory: Path) -> None:
        """Moves the states after the start of the decay away, so that a longer run goes on."""
        positions = self.list_positions()
        archive_directory.mkdir(exist_ok=True)
        for position in reversed(positions[len(self._list_before_decay(positions)) :]):
            self.get_path(position).rename(archive_directory / str(position.step))

    def _list_before_decay(self, positions: list[Position]) -> list[Position]:
        return [
            p for p in positions if p.stage == "mean" and p.progress <= self._config.decay_start
        ]

    def _read_position(self, directory: Path) -> Position:
        if (path := directory / _POSITION_FILE).exists():
            return Position(**json.loads(path.read_text()))
        step, config = int(directory.name), self._config  # Version 0.1 stored only the step.
        if step <= config.steps:
            return Position(step, "mean", step, step / config.steps)
        stage_step = step - config.steps
        return Position(step, "sigma", stage_step, stage_step / config.sigma_steps)
