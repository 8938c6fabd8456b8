"""Starts a trial's process on this machine or as a Slurm job."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Final, Protocol

import submitit
from submitit.core.utils import FailedJobError

from rdvp.core.errors import RdvpError

_TERMINATION_TIMEOUT: Final = 10.0
"""Seconds between SIGTERM and SIGKILL."""
_SLURM_POLL_INTERVAL: Final = 10.0
"""Seconds between two `squeue` calls for one job."""
_SLURM_DEFAULTS: Final = {"time": 24 * 60, "job_name": "rdvp"}
_MAX_TIMEOUT_REQUEUES: Final = 20


class Job(Protocol):
    """A started command."""

    def has_ended(self) -> bool:
        """Whether it has exited and will not be restarted."""

    def cancel(self) -> None:
        """Stops it, if it has not ended."""


type Launcher = Callable[[list[str], Path], Job]
"""Starts a command that appends its output to a log file."""


class LocalJob:
    """A child process. The class is a `Launcher`."""

    def __init__(self, command: list[str], log_path: Path) -> None:
        # By default each JAX process reserves 75% of a GPU's memory, which leaves no room for two.
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
        with log_path.open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    def has_ended(self) -> bool:
        """Whether the process has exited."""
        return self._process.poll() is not None

    def cancel(self) -> None:
        """Terminates the process and waits for it."""
        self._process.terminate()
        try:
            self._process.wait(_TERMINATION_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


class SlurmLauncher:
    """Submits each command as a job that is requeued after pre-emption or at its time limit."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        """`parameters` are those of submitit's SlurmExecutor, such as `partition` and `time`."""
        if missing := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
            raise RdvpError(f"Slurm is not installed here: there is no {missing[0]}")
        self._parameters = {
            **_SLURM_DEFAULTS,
            "additional_parameters": {"requeue": True},
            **parameters,
        }

    def __call__(self, command: list[str], log_path: Path) -> Job:
        """Submits `command`."""
        executor = submitit.SlurmExecutor(log_path.parent / "slurm", _MAX_TIMEOUT_REQUEUES)
        try:
            executor.update_parameters(**self._parameters)
            job = executor.submit(_ResumableCommand(), command, log_path)
        except (ValueError, FailedJobError) as error:
            raise RdvpError(f"Slurm rejected the job: {str(error).splitlines()[0]}") from error
        return _SlurmJob(job.job_id)


class _ResumableCommand(submitit.helpers.Checkpointable):
    """The base class makes submitit requeue the job shortly before its time limit."""

    def __call__(self, command: list[str], log_path: Path) -> None:
        with log_path.open("a") as log:
            subprocess.run(command, stdout=log, stderr=log, check=False)


class _SlurmJob:
    """Asks `squeue`. Submitit's `done` is true after a pre-emption, and needs accounting."""

    def __init__(self, job_id: str) -> None:
        self._job_id = job_id
        self._last_poll_time = time.monotonic()
        self._has_ended = False

    def has_ended(self) -> bool:
        if not self._has_ended and time.monotonic() - self._last_poll_time >= _SLURM_POLL_INTERVAL:
            command = ["squeue", "--noheader", "--all", "--me", "--format=%i"]
            queue = subprocess.run(command, capture_output=True, text=True, check=False)
            # A failed query, as when the controller is busy, says nothing about the job.
            self._has_ended = queue.returncode == 0 and self._job_id not in queue.stdout.split()
            self._last_poll_time = time.monotonic()
        return self._has_ended

    def cancel(self) -> None:
        subprocess.run(["scancel", "--quiet", self._job_id], check=False)
