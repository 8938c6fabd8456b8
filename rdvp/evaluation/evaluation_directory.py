"""The layout of an evaluation's directory, and the reader of finished ones."""

import dataclasses
import json
from pathlib import Path
from typing import Any, Final

from rdvp.core.errors import InputError, format_one_line
from rdvp.core.files import PathLike
from rdvp.evaluation.observation import Observation, read_observation
from rdvp.evaluation.tables import Row
from rdvp.network.checkpoint_directory import Checkpoint

SUMMARY_FILE: Final = "summary.json"
"""It is written last, so it marks a finished evaluation."""
ROWS_FILE: Final = "proteins.jsonl"
TABLES_FILE: Final = "tables.md"
RECORDS_DIRECTORY: Final = "records"
"""Has the scores (`.json`) and the observation (`.npz`) of each finished protein."""


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """A finished evaluation."""

    directory: Path
    summary: dict[str, Any]
    rows: list[Row]
    """The scores of each protein and head."""

    @property
    def heads(self) -> list[str]:
        """The heads that were evaluated."""
        return list(dict.fromkeys(row["head"] for row in self.rows))

    def select_held_out_rows(self, head: str) -> list[Row]:
        """Returns the rows of `head` for the proteins that were not trained on."""
        return [row for row in self.rows if row["head"] == head and not row.get("trained_on")]

    def read_observation(self, row: Row) -> Observation:
        """Reads the calibration observation of the protein in `row`."""
        return read_observation(self.directory / RECORDS_DIRECTORY / f"{row['record']}.npz")

    def check_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Raises InputError unless this evaluates `checkpoint` alone, in any calibration."""
        if self.summary.get("uncalibrated_digest") != checkpoint.uncalibrated_digest:
            raise InputError(
                f"{self.directory}: is not an evaluation of the weights that {checkpoint.name} has"
            )


def read_evaluation(directory: PathLike) -> Evaluation:
    """Reads the output directory of `experiments.evaluate`."""
    directory = Path(directory)
    if not all((directory / name).is_file() for name in (SUMMARY_FILE, ROWS_FILE)):
        raise InputError(
            f"{directory}: is not a finished evaluation, with {SUMMARY_FILE} and {ROWS_FILE}"
        )
    try:
        summary = json.loads((directory / SUMMARY_FILE).read_bytes())
        rows = [json.loads(line) for line in (directory / ROWS_FILE).read_bytes().splitlines()]
    except ValueError as error:
        raise InputError(f"{directory}: has a corrupt file ({format_one_line(error)})") from None
    if not rows:
        raise InputError(f"{directory / ROWS_FILE}: is empty")
    return Evaluation(directory, summary, rows)
