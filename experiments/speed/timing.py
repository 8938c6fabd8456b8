"""Measures the wall time and peak memory of processes, and the time of calls within one."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from rdvp.core.errors import RdvpError

_EVALUATE_TWICE: Final = """
import sys, time, rdvp
from rdvp.features import couplings, esm
from rdvp.formats import queries
from rdvp.search.protocol import Search
for _ in range(2):
    start = time.monotonic()
    eval(sys.argv[1])
    print(time.monotonic() - start)
"""
_MAX_RSS_UNIT_BYTES: Final = 1 if sys.platform == "darwin" else 1024


class Measurement(NamedTuple):
    """Of one process."""

    seconds: float
    gigabytes: float
    """The peak resident memory of the host."""
    stdout: str


def time_process(
    command: Sequence[str],
    directory: Path,
    environment: Mapping[str, str] | None = None,
    expected_status: int = 0,
) -> Measurement:
    """Runs `command` in `directory`. Raises RdvpError unless it exits with `expected_status`."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.monotonic()
        child = subprocess.Popen(
            command, cwd=directory, env=environment, stdout=stdout, stderr=stderr
        )
        _, wait_status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - start
        child.returncode = os.waitstatus_to_exitcode(wait_status)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != expected_status:
            raise RdvpError(f"{shlex.join(command)[-80:]}: {stderr.read()[-300:].strip()}")
        return Measurement(seconds, usage.ru_maxrss * _MAX_RSS_UNIT_BYTES / 1e9, stdout.read())


def time_module(
    arguments: Sequence[str], directory: Path, cache_name: str, expected_status: int = 0
) -> Measurement:
    """Runs `python -m` of this checkout, with its caches in the subdirectory `cache_name`."""
    environment = _build_environment(directory / cache_name)
    return time_process([sys.executable, "-m", *arguments], directory, environment, expected_status)


def time_expression(expression: str, directory: Path, cache_name: str) -> list[float]:
    """Returns the seconds of the first and second evaluation in a new process, after imports."""
    command = [sys.executable, "-c", _EVALUATE_TWICE, expression]
    measurement = time_process(command, directory, _build_environment(directory / cache_name))
    return list(map(float, measurement.stdout.split()))


def _build_environment(cache_directory: Path) -> dict[str, str]:
    import_paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    return os.environ | {
        "RDVP_CACHE": str(cache_directory),
        "JAX_COMPILATION_CACHE_DIR": str(cache_directory / "compiled"),
        "PYTHONPATH": os.pathsep.join(import_paths),
    }
