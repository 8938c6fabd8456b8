"""The flags and the checks of the commands that write one file."""

import os
from collections.abc import Iterable
from pathlib import Path

from absl import flags

from rdvp.core import files
from rdvp.core.errors import InputError


def define_output_flags(values: flags.FlagValues) -> None:
    """Defines `--out` and `--overwrite`."""
    flags.DEFINE_string("out", None, "the file to write", values, required=True)
    flags.DEFINE_bool("overwrite", False, "replace that file if it exists", values)


def check_output_path(
    values: flags.FlagValues, input_paths: Iterable[files.PathLike | None], flag: str = "out"
) -> Path:
    """Returns the path in `flag`, if writing it loses no input and no file of a result."""
    from rdvp.pipeline import result_directory

    path = files.expand_path(getattr(values, flag))
    if path.exists():
        inputs = filter(os.path.exists, map(files.expand_path, filter(None, input_paths)))
        if path.is_dir() or any(map(path.samefile, inputs)):
            raise InputError(f"{path}: is a directory or an input; choose another --{flag}")
        if result_directory.is_result_file(path):
            raise InputError(f"{path}: belongs to a result of rdvp; choose another --{flag}")
        if not values.overwrite:
            raise InputError(f"{path}: exists; use --overwrite or another --{flag}")
    files.remove_stale_temporaries(path.parent)
    return path
