"""The entry point of every launcher, and the flags of its data set."""

import logging
import sys
import threading
from collections.abc import Callable
from typing import cast

import tqdm
from absl import app, flags

from rdvp.core.errors import RdvpError

DATASET = cast(  # `run_launcher` makes it required.
    flags.FlagHolder[str],
    flags.DEFINE_string(
        "dataset", None, "A directory of structure files, or one with an index.tsv."
    ),
)
ALIGNMENTS = flags.DEFINE_string(
    "alignments", None, "A directory from experiments.align, for proteins without an alignment."
)


def run_launcher(main: Callable[[], None], requires_dataset: bool = True) -> None:
    """Parses the flags and calls `main`. An RdvpError or OSError exits with one line."""
    if requires_dataset:
        flags.mark_flag_as_required(DATASET)
    _list_imported_flags_in_help()
    tqdm.tqdm.set_lock(threading.RLock())  # The default is a semaphore, which SIGTERM would leak.

    def run_main(arguments: list[str]) -> None:
        if len(arguments) > 1:
            raise app.UsageError(f"unexpected argument {arguments[1]!r}")
        logging.getLogger().setLevel(logging.WARNING)
        logging.getLogger("rdvp").setLevel(logging.INFO)
        logging.getLogger("rdvp.formats").setLevel(logging.WARNING)
        logging.getLogger("rdvp.pipeline").setLevel(logging.WARNING)
        try:
            main()
        except (RdvpError, OSError) as error:
            sys.exit(f"error: {error}")
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            sys.exit(130)

    app.run(run_main)


def _list_imported_flags_in_help() -> None:
    """By default, `--help` lists only the flags that the main module itself defines."""
    for module_name, module_flags in flags.FLAGS.flags_by_module_dict().items():
        if module_name.startswith("experiments."):
            for flag in module_flags:
                if flag.name in flags.FLAGS:
                    flags.FLAGS.register_key_flag_for_module(sys.argv[0], flag)
