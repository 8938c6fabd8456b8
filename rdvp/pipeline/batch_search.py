"""The resumable job of `rdvp search`, which writes one A3M file for each protein."""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from rdvp.core import files
from rdvp.core.errors import InputError, RdvpError
from rdvp.core.records import Alignment
from rdvp.formats import sequences
from rdvp.formats.queries import Query
from rdvp.pipeline.batch import BatchOptions, BatchReport, select_pending_queries, track_progress
from rdvp.search.protocol import Search, SearchResult

_TITLE: Final = re.compile(rb">\S+ rdvp_search=(?P<search>\w+)(?: checksum=(?P<checksum>\w+))?\s*")
"""The query's header identifies the search, and the rest of the file."""


def run_search_batch(
    search: Search, queries: Sequence[Query | InputError], options: BatchOptions
) -> BatchReport:
    """Searches for the sequences that have no finished `NAME.a3m` in the output directory."""

    def find_finished_result(query: Query) -> Path | None:
        destination = _AlignmentFile(query, search, options)
        return destination.path if destination.is_finished() else None

    pending, report = select_pending_queries(queries, options, find_finished_result)
    alignments = [Alignment.from_sequence(query.alignment.sequence) for query in pending]
    with (
        track_progress(pending, options) as advance_progress,
        contextlib.closing(search.search_many(alignments)) as outcomes,
    ):
        for query, outcome in zip(pending, outcomes, strict=True):
            try:
                if isinstance(outcome, RdvpError):
                    raise outcome
                (destination := _AlignmentFile(query, search, options)).save(outcome)
                report.record_saved(destination.path, f"Rows: {outcome.alignment.depth:,}")
            except RdvpError as error:
                report.failures.append(f"{query.name}: {error}")
            advance_progress(query)
    return report


class _AlignmentFile:
    def __init__(self, query: Query, search: Search, options: BatchOptions) -> None:
        self.path = options.output_directory / f"{query.name}.a3m"
        self._query = query
        self._overwrite = options.overwrite
        identity = json.dumps([query.alignment.sequence, search.identity])
        self._search_digest = files.compute_digest(identity.encode())

    def is_finished(self) -> bool:
        """Raises InputError if the file holds something that must not be replaced."""
        path, source = self.path, self._query.source
        if not path.exists() or not (content := path.read_bytes()):
            return False
        title_line, _, body = content.partition(b"\n")
        if (title := _TITLE.fullmatch(title_line)) is None:
            raise InputError(f"{path}: exists and is not a result of rdvp; choose another --out")
        is_same_search = title["search"] == self._search_digest.encode()
        if is_same_search and title["checksum"] == files.compute_digest(body).encode():
            return True
        if source and path.samefile(source):
            raise InputError(f"{path}: is the input and would be replaced; choose another --out")
        if not self._overwrite:
            cause = "was truncated or edited" if is_same_search else "holds another search"
            raise InputError(f"{path}: {cause}; use --overwrite or another --out")
        return False

    def save(self, result: SearchResult) -> None:
        """Checks the file again, since another job may have written it during the search."""
        body = sequences.format_a3m(result.alignment, "query", result.names).partition("\n")[2]
        checksum = files.compute_digest(body.encode())
        title = f">{self._query.name} rdvp_search={self._search_digest} checksum={checksum}"
        exists = self.path.exists()
        try:
            if not self.is_finished():
                files.write_text(self.path, f"{title}\n{body}", replace=exists or self._overwrite)
        except FileExistsError:
            if not self.is_finished():
                raise
