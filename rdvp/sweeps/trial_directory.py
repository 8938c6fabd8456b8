"""The files of one trial, which are the only state that a sweep keeps."""

import dataclasses
import json
from pathlib import Path
from typing import Any, Final

from rdvp.core import files
from rdvp.sweeps.sweep_config import SEED_AXIS, Values

SWEEP_FILE: Final = "sweep.json"
"""The sweep's configuration, beside the trial directories."""
_VALUES_FILE: Final = "values.json"
_RESULT_FILE: Final = "result.json"


@dataclasses.dataclass(frozen=True)
class Trial:
    """One training run of one setting and seed."""

    directory: Path

    @property
    def log_path(self) -> Path:
        """The output of the trial's process."""
        return self.directory / "log.txt"

    @property
    def work_directory(self) -> Path:
        """Of the training run."""
        return self.directory / "run"

    @property
    def has_values(self) -> bool:
        """Whether its values have been chosen."""
        return (self.directory / _VALUES_FILE).exists()

    @property
    def has_result(self) -> bool:
        """Whether it finished or was stopped early. A failed trial has no result."""
        return (self.directory / _RESULT_FILE).exists()

    def read_values(self) -> Values:
        """Returns the value of each swept field."""
        return json.loads((self.directory / _VALUES_FILE).read_bytes())

    def read_setting(self) -> Values:
        """Returns the values without the seed."""
        return {name: value for name, value in self.read_values().items() if name != SEED_AXIS}

    def write_values(self, values: Values) -> None:
        """Stores the value of each swept field."""
        files.write_text(self.directory / _VALUES_FILE, json.dumps(values) + "\n")

    def write_result(self, result: dict[str, Any]) -> None:
        """Stores `seconds`, `scores` and `protein_scores`, or else `stopped_at_step`."""
        files.write_text(self.directory / _RESULT_FILE, json.dumps(result, indent=2) + "\n")

    def read_outcome(self) -> dict[str, Any]:
        """Returns the `name` and `values`, and the result or the log's last line as `error`."""
        outcome = {"name": self.directory.name, "values": self.read_values()}
        if self.has_result:
            return outcome | json.loads((self.directory / _RESULT_FILE).read_bytes())
        log = self.log_path.read_text(errors="replace") if self.log_path.exists() else ""
        return outcome | {"error": (log.strip() or "it wrote no log").splitlines()[-1][-200:]}
