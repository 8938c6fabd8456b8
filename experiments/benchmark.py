"""Times every command and its Python function, cold and warm, beside the peers that are named.

python -m experiments.benchmark --dataset=DIR --gdfold2="PYTHON fold.py" --ccmpred=PATH

Cold is with an empty compilation cache. The data set needs validation proteins with alignments.
"""

import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Final

from absl import flags

from experiments import launch
from experiments.speed import rates, timing
from experiments.speed.jobs import Job, JobCatalogue
from rdvp.core import limits
from rdvp.evaluation import tables
from rdvp.evaluation.protein_selection import select_entries
from rdvp.network import registry

_LENGTHS = flags.DEFINE_list("lengths", "60,150,400,1000", "Of the proteins, in residues.")
_ROWS = flags.DEFINE_list("rows", "1000,100000", "Of the alignments, beside the single sequence.")
_ONLY = flags.DEFINE_string("only", "", "A regular expression that selects jobs by name.")
_PYTHON = flags.DEFINE_bool("python", True, "Time the Python functions too.")
_MODEL = flags.DEFINE_string(
    "model", registry.DEFAULT_MODEL, "A shipped model, or a checkpoint's absolute path."
)
_SEED = flags.DEFINE_integer("seed", 0, "Selects other proteins.")

_HEADER: Final = (
    "Job",
    "Cold (s)",
    "Warm (s)",
    "GB",
    "Python, cold (s)",
    "Python, warm (s)",
    "Peer",
)
_MIN_LENGTH: Final = 50


def _time_commands(job: Job, directory: Path, cache_name: str) -> timing.Measurement:
    """Deletes the job's earlier output first, since finished results would be skipped."""
    shutil.rmtree(directory / "out", ignore_errors=True)
    measurements = [
        timing.time_module(shlex.split(command), directory, cache_name, job.expected_status)
        for command in job.commands
    ]
    seconds = sum(measurement.seconds for measurement in measurements)
    return timing.Measurement(seconds, max(m.gigabytes for m in measurements), "")


def _measure_job(job: Job, directory: Path, cache_name: str) -> list[str]:
    """Returns the job's cells under _HEADER."""
    if job.prepare:
        job.prepare()
    command_cells, python_cells = 3 * [""], 2 * [""]
    if job.commands:
        cold = _time_commands(job, directory, cache_name)
        warm = _time_commands(job, directory, cache_name)
        command_cells = [f"{value:.1f}" for value in (cold.seconds, warm.seconds, warm.gigabytes)]
    if job.expression and (_PYTHON.value or not job.commands):
        durations = timing.time_expression(job.expression, directory, f"{cache_name}-python")
        python_cells = [f"{seconds:.1f}" for seconds in durations]
    return [job.name, *command_cells, *python_cells, job.run_peer() if job.run_peer else ""]


def main() -> None:
    """Prints the table of the selected jobs, and that of the arithmetic rates."""
    entries = select_entries(
        launch.DATASET.value,
        "validation",
        _MIN_LENGTH,
        limits.WINDOW_LENGTH,
        alignment_directory=launch.ALIGNMENTS.value,
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, rows = Path(temporary_directory), []
        catalogue = JobCatalogue(entries, directory, _MODEL.value, _SEED.value)
        jobs = catalogue.generate_jobs(list(map(int, _LENGTHS.value)), list(map(int, _ROWS.value)))
        for index, job in enumerate(jobs):
            if re.search(_ONLY.value, job.name):
                rows.append(_measure_job(job, directory, f"cache-{index}"))
                print(*rows[-1], sep=" | ", file=sys.stderr)
        print(tables.format_table("Speed", _HEADER, rows))
    if re.search(_ONLY.value, "rates"):
        gigaflops = rates.measure(catalogue.build_sequence(150))
        peak = gigaflops["matrix product"]
        rows = [[name, f"{rate:.0f}", f"{rate / peak:.0%}"] for name, rate in gigaflops.items()]
        print(tables.format_table("Rates", ["Work", "GFLOP/s", "Of the peak"], rows))


if __name__ == "__main__":
    launch.run_launcher(main)
