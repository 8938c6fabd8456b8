"""A run's metrics, in `metrics.jsonl` and for TensorBoard."""

import dataclasses
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, SupportsFloat

import tensorboardX
from tensorboardX.summary import hparams

from rdvp.core import files
from rdvp.evaluation.training_history import METRICS_FILE

_log = logging.getLogger(__name__)


class MetricsLog:
    """One row for each logged step."""

    def __init__(self, directory: Path, last_step: int, config: Any) -> None:
        """Drops the rows after `last_step`, since those steps will be taken again."""
        self._path = directory / METRICS_FILE
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        self.rows = [row for row in map(json.loads, lines) if row["step"] <= last_step]
        self._board_directory, self._purge_step = directory / "tensorboard", last_step + 1
        self._hyperparameters = dict(_flatten_config(dataclasses.asdict(config)))

    def add_row(self, stage: str, step: int, metrics: Mapping[str, SupportsFloat]) -> None:
        """Appends the metrics of `step`."""
        values = {name: float(f"{float(value):.5g}") for name, value in metrics.items()}
        self.rows.append({"stage": stage, "step": step, **values})
        _log.info("%s", json.dumps(self.rows[-1]))
        files.write_text(self._path, "".join(f"{json.dumps(row)}\n" for row in self.rows))
        # A file for each row leaves none half written, and no thread running.
        with tensorboardX.SummaryWriter(
            str(self._board_directory), purge_step=self._purge_step, filename_suffix=f".{step}"
        ) as board:
            if len(self.rows) == 1:
                shown_metrics = {"mean/loss": 0, "mean/validation_loss": 0}
                for summary in hparams(self._hyperparameters, shown_metrics):
                    board.file_writer.add_summary(summary)
            for name, value in values.items():
                board.add_scalar(f"{stage}/{name}", value, step)
        self._purge_step = step + 1


def _flatten_config(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, Mapping):
            yield from _flatten_config(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value if isinstance(value, int | float | str) else str(value)
