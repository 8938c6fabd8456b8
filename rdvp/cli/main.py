"""Selects the command, parses its flags, and turns failures into one line each."""

import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Final

from absl import flags

from rdvp.core import compilation
from rdvp.core.errors import RdvpError, format_one_line
from rdvp.core.version import VERSION

_COMMANDS: Final = {
    "predict": "distances, secondary structure and 3D models of sequences or alignments",
    "fold": "3D models from distances.npz, a trRosetta .npz or a CASP RR file",
    "secondary": "secondary structure of sequences, alignments or others' profiles",
    "kmers": "a k-mer model fitted to your own secondary-structure predictor",
    "search": "alignments of sequences, from a ColabFold server or local databases",
    "couplings": "pseudo-likelihood couplings of an alignment",
    "score": "a prediction's accuracy against a native structure",
}
_OVERVIEW: Final = "\n".join(
    [
        "Usage: rdvp COMMAND ...   (rdvp COMMAND --help says more)\n",
        *(f"  {name:11}{description}" for name, description in _COMMANDS.items()),
        "\nExample:\n  rdvp predict protein.fasta --out results",
    ]
)
_HELP_FLAGS: Final = {"-h", "-help", "--help", "--helpshort", "--helpfull"}
_EXIT_FAILURE: Final = 1
_EXIT_USAGE: Final = 2
_EXIT_INTERRUPTED: Final = 130

_log = logging.getLogger("rdvp")


def run_program() -> int:
    """Runs `main` as a whole process, with its own signal and garbage collector settings."""
    # Importing and tracing create millions of long-lived objects, which are slow to traverse.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if (status := main()) == _EXIT_INTERRUPTED:
        os._exit(status)  # Do not join the threads that are still computing.
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command in `arguments`, by default `sys.argv`, and returns the exit status."""
    name, *command_arguments = (sys.argv[1:] if arguments is None else arguments) or [""]
    if name in ("--version", "help", "", *_HELP_FLAGS):
        print(f"rdvp {VERSION}" if name == "--version" else _OVERVIEW)
        return 0 if name else _EXIT_USAGE
    handler = logging.StreamHandler()
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    _log.propagate = False
    try:
        if name not in _COMMANDS:
            raise flags.Error(f"no command {name!r}; choose from {', '.join(_COMMANDS)}")
        return _dispatch_command(importlib.import_module(f"rdvp.cli.{name}"), command_arguments)
    except flags.Error as error:
        _log.error("error: %s", format_one_line(error))
        return _EXIT_USAGE
    except RdvpError as error:
        _log.error("error: %s", error)
    except OSError as error:
        _log.error(
            "error: %s: %s", error.filename or name, error.strerror or format_one_line(error)
        )
    except MemoryError:
        _log.error("error: out of memory")
    except KeyboardInterrupt:
        _log.error("interrupted; the same command finishes the rest")
        return _EXIT_INTERRUPTED
    finally:
        _log.removeHandler(handler)
        _log.propagate = True
    return _EXIT_FAILURE


def _dispatch_command(command: ModuleType, arguments: list[str]) -> int:
    values = flags.FlagValues()
    command.define_flags(values)
    if _HELP_FLAGS & set(arguments):
        print(
            command.USAGE, "Flags:", *(_format_flag_help(values[name]) for name in values), sep="\n"
        )
        return 0
    _, *paths = values(["rdvp", *arguments])
    if len(paths) != 1:
        raise flags.Error(f"expected one input, not {len(paths)}. {command.USAGE.splitlines()[0]}")
    compilation.cache_compiled_programs()
    return 0 if command.run_command(paths[0], values) else _EXIT_FAILURE


def _format_flag_help(flag: flags.Flag) -> str:
    # absl adds a sentence of its own to the help of a flag that can be repeated.
    text = (flag.help or "").split(";\n")[0]
    default = "" if flag.boolean or flag.default in (None, []) else f" [{flag.default}]"
    return f"  --{flag.name:11}{text}{default}"
