"""The flags and the reporting of the commands that write to an output directory."""

import logging
import threading

from absl import flags

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.pipeline.batch import BatchOptions, BatchReport, parse_part

_log = logging.getLogger(__name__)


def define_output_flags(values: flags.FlagValues, content: str = "a directory") -> None:
    """Defines `--out`, which gets `content` for each protein, and `--overwrite`."""
    flags.DEFINE_string("out", None, f"gets {content} for each protein", values, required=True)
    flags.DEFINE_bool("overwrite", False, "replace results of other inputs or settings", values)


def define_part_flag(values: flags.FlagValues) -> None:
    """Defines `--part`."""

    def validate_part(part: str) -> bool:
        try:
            parse_part(part)
        except InputError as error:
            raise flags.ValidationError(str(error)) from None
        return True

    flags.DEFINE_string("part", "1/1", "K/N: do the Kth of N parts of a batch", values)
    flags.register_validator("part", validate_part, flag_values=values)


def define_alignment_flag(values: flags.FlagValues) -> None:
    """Defines `--alignment` and `--noalignment`."""
    help_text = "read the records as one alignment (--noalignment: as a batch)"
    flags.DEFINE_bool("alignment", None, help_text, values)


def build_options(values: flags.FlagValues) -> BatchOptions:
    """Checks the flags before any work is done."""
    import tqdm

    if not values.out:
        raise InputError("--out is empty; name a directory")
    # tqdm's default lock is a multiprocessing semaphore, which leaks when a signal ends the run.
    tqdm.tqdm.set_lock(threading.RLock())
    part = values.part if "part" in values else "1/1"
    return BatchOptions(files.expand_path(values.out), values.overwrite, part, show_progress=True)


def log_failures(report: BatchReport) -> bool:
    """Lists the failures, and returns whether there were none."""
    for failure in report.failures:
        _log.error("error: %s", failure)
    if report.failures and report.protein_count > 1:
        _log.error("%d of %d proteins failed", len(report.failures), report.protein_count)
    return not report.failures
