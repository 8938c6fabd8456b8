"""Configures JAX's persistent compilation cache. Programs call this; the library does not."""

import glob
import logging
import os
import re
import warnings
from pathlib import Path
from typing import Any, Final

from rdvp.core import files
from rdvp.core.errors import RdvpError

_DIRECTORY_VARIABLE: Final = "JAX_COMPILATION_CACHE_DIR"
_READ_WARNING: Final = re.compile(r"Error reading persistent compilation cache entry for '(.+?)'")

_log = logging.getLogger(__name__)


def cache_compiled_programs() -> None:
    """Enables the cache, if JAX is not imported yet. The user's own variables take precedence."""
    if _DIRECTORY_VARIABLE not in os.environ:
        try:
            os.environ[_DIRECTORY_VARIABLE] = str(files.get_cache_directory() / "compiled")
        except RdvpError as error:
            _log.warning("warning: compiled programs are not kept, as %s", error)
            return
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    _evict_entries_on_read_error(Path(os.environ[_DIRECTORY_VARIABLE]))


def _evict_entries_on_read_error(directory: Path) -> None:
    """Makes JAX's warning about an unreadable entry delete that program's entries.

    JAX writes entries in place, so a kill can truncate one, and it never replaces an entry.
    After the warning it compiles the program, and stores it if the entry is gone.
    """
    show_other_warning = warnings.showwarning

    def show_warning(message: Warning | str, *arguments: Any, **options: Any) -> None:
        read_error = _READ_WARNING.match(str(message))
        if not (read_error and _delete_entries(directory, program_name=read_error[1])):
            show_other_warning(message, *arguments, **options)

    warnings.filterwarnings("always", _READ_WARNING.pattern)
    warnings.showwarning = show_warning


def _delete_entries(directory: Path, program_name: str) -> bool:
    """Returns whether there were entries and all could be deleted."""
    entries = list(directory.glob(f"{glob.escape(program_name)}-*"))
    try:
        for entry in entries:
            entry.unlink(missing_ok=True)
    except OSError:
        return False
    return bool(entries)
