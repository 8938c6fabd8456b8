"""Runs an external search program."""

import contextlib
import subprocess
from collections.abc import Iterable


def run_program(command: Iterable[object]) -> subprocess.CompletedProcess[str]:
    """Runs `command` and captures its output. An interrupt also kills its child processes."""
    arguments, pipe = list(map(str, command)), subprocess.PIPE
    with subprocess.Popen(
        arguments, stdout=pipe, stderr=pipe, text=True, errors="replace"
    ) as process:
        try:
            stdout, stderr = process.communicate()
        except BaseException:
            _kill_process_tree(process.pid)
            raise
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def _kill_process_tree(process_id: int) -> None:
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(process_id)
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
