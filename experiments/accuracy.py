"""Evaluates the shipped weights, and rewrites the accuracy tables. Run it again to resume.

python -m experiments.accuracy --dataset=DATA --out=runs/accuracy --page=docs/accuracy.md
"""

import re
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from absl import flags

from experiments import launch
from rdvp.core import files
from rdvp.core.errors import InputError, RdvpError, add_error_context
from rdvp.evaluation import accuracy_tables
from rdvp.evaluation.evaluation_directory import SUMMARY_FILE, Evaluation, read_evaluation
from rdvp.network.checkpoint_directory import Checkpoint

_OUT = flags.DEFINE_string("out", None, "Gets a directory for each evaluation.", required=True)
_PLAN = flags.DEFINE_string(
    "plan", str(Path(__file__).parent / "configs/accuracy.toml"), "The evaluations and the tables."
)
_PAGE = flags.DEFINE_string("page", None, "A Markdown file whose marked tables are replaced.")
_ONLY = flags.DEFINE_string("only", "", "A regular expression that selects tables by name.")


def _run_evaluation(name: str, plan: Mapping[str, Any]) -> Evaluation:
    """Runs the evaluation unless it has finished, and checks that its weights are current."""
    if name not in plan["evaluations"]:
        raise InputError(f"{_PLAN.value}: has no evaluation {name!r}")
    directory = Path(_OUT.value, name)
    if not (directory / SUMMARY_FILE).exists():
        arguments = [
            argument.replace("=DATA", f"={launch.DATASET.value}", 1)
            for argument in shlex.split(plan["evaluations"][name])
        ]
        command = [sys.executable, "-m", "experiments.evaluate", "--head=real", "--nofigures"]
        command += [*arguments, f"--out={directory}"]
        if launch.ALIGNMENTS.value:
            command.append(f"--alignments={launch.ALIGNMENTS.value}")
        if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
            raise RdvpError(f"the evaluation {name} failed")
    evaluation = read_evaluation(directory)
    evaluation.check_checkpoint(Checkpoint(evaluation.summary["checkpoint"]))
    return evaluation


def _format_table(table: Mapping[str, Any], plan: Mapping[str, Any]) -> str:
    if "confidence" in table:
        return accuracy_tables.format_confidence_tables(
            {
                label: [_run_evaluation(name, plan) for name in names]
                for label, names in table["confidence"].items()
            }
        )
    evaluations = {label: _run_evaluation(name, plan) for label, name in table["rows"].items()}
    return accuracy_tables.format_score_table(
        evaluations, table.get("by", ""), table.get("paired", False)
    )


def main() -> None:
    """Prints each table, and writes it into the page."""
    try:
        plan = tomllib.loads(Path(_PLAN.value).read_text(encoding="utf-8"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{_PLAN.value}: {error}") from None
    for name, table in plan["tables"].items():
        if not re.search(_ONLY.value, name):
            continue
        content = _format_table(table, plan)
        print(f"## {name}\n\n{content}")
        if _PAGE.value:
            page = Path(_PAGE.value)
            with add_error_context(page):
                text = accuracy_tables.replace_table(page.read_text("utf-8"), name, content)
            files.write_text(page, text)


if __name__ == "__main__":
    launch.run_launcher(main)
