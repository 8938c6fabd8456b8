"""Describes the code and the command that produced an evaluation."""

import datetime
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from rdvp.core.version import VERSION


def describe_invocation() -> dict[str, Any]:
    """Returns the command line, the working directory, the time, the version and the commit."""
    return {
        "command": shlex.join(["python", *sys.orig_argv[1:]]),
        "working_directory": str(Path.cwd()),
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "version": VERSION,
        "commit": _find_commit(),
    }


def _find_commit() -> str | None:
    """Returns the checkout's commit, with `-dirty` after local changes; None outside a checkout."""
    root = Path(__file__).resolve().parents[2]
    if not (root / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        completed = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
    except OSError, subprocess.CalledProcessError:
        return None
    return completed.stdout.strip()
