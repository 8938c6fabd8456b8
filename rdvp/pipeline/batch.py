"""What all batches share: splitting into parts, skipping finished work, and progress."""

import contextlib
import dataclasses
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rdvp.core import files
from rdvp.core.errors import InputError

if TYPE_CHECKING:
    from rdvp.formats.queries import Query

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class BatchOptions:
    """Where a batch's results go, and which of its proteins this process handles."""

    output_directory: Path
    overwrite: bool = False
    """Whether results of another input or other settings may be replaced."""
    part: str = "1/1"
    """`K/N`: the Kth of N parts. K counts from 1 or from 0."""
    show_progress: bool = False

    def __post_init__(self) -> None:
        parse_part(self.part)
        directory = self.output_directory
        ancestor = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
        if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
            raise InputError(f"--out={directory}: is not a directory that can be written to")


@dataclasses.dataclass
class BatchReport:
    """What happened to the proteins of one part of a batch."""

    saved: list[Path] = dataclasses.field(default_factory=list)
    skipped: list[Path] = dataclasses.field(default_factory=list)
    """The results that were finished already."""
    failures: list[str] = dataclasses.field(default_factory=list)
    """One line for each protein that failed."""
    protein_count: int = 0

    def record_saved(self, path: Path, detail: str | None = None) -> None:
        """Logs a new result."""
        _log.info("%s: saved%s", path, f". {detail}" if detail else "")
        self.saved.append(path)

    def record_skipped(self, path: Path) -> None:
        """Logs a result that was finished already."""
        _log.info("%s: finished already; skipping it", path)
        self.skipped.append(path)


def parse_part(part: str) -> slice:
    """Returns the slice that `K/N` selects. Cluster arrays count from 0 or 1, so 0 means N."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", part.strip())
    number, count = map(int, match.groups()) if match else (0, 0)
    if count == 0 or number > count:
        raise InputError(f"part must be K/N, with K from 1 to N or from 0 to N - 1, not {part!r}")
    return slice((number - 1) % count, None, count)


def select_pending_queries(
    queries: Sequence[Query | InputError],
    options: BatchOptions,
    find_finished_result: Callable[[Query], Path | None],
) -> tuple[list[Query], BatchReport]:
    """Returns this part's unfinished queries, and a report of its finished and invalid ones.

    `find_finished_result` raises InputError for a query that cannot be run.
    """
    files.remove_stale_temporaries(options.output_directory)
    lengths = [0 if isinstance(q, InputError) else len(q.alignment.sequence) for q in queries]
    # A round robin in order of length gives the parts equal run times.
    indices = sorted(range(len(queries)), key=lengths.__getitem__)[parse_part(options.part)]
    pending, report = [], BatchReport(protein_count=len(indices))
    for query in (queries[index] for index in sorted(indices)):
        try:
            if isinstance(query, InputError):
                raise query
            if finished_path := find_finished_result(query):
                report.record_skipped(finished_path)
            else:
                pending.append(query)
        except InputError as error:
            report.failures.append(str(error))
    return pending, report


@contextlib.contextmanager
def track_progress(
    pending: Sequence[Query], options: BatchOptions
) -> Iterator[Callable[[Query], object]]:
    """Yields the function to call after each query. A single protein gets no progress bar."""
    if len(pending) < 2 or not options.show_progress:
        yield lambda query: None
    else:
        from tqdm.contrib.logging import tqdm_logging_redirect  # It is slow to import.

        with tqdm_logging_redirect(
            total=sum(len(query.alignment.sequence) for query in pending),
            unit="res",
            mininterval=1,
            loggers=[logging.getLogger("rdvp")],
        ) as bar:
            yield lambda query: bar.update(len(query.alignment.sequence))  # type: ignore[attr-defined]
    # Those of another host may have timed out since the start.
    files.remove_stale_temporaries(options.output_directory)
