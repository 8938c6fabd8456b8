"""Widens a search until the alignment is deep: Li & Xu's E-values, then their next database."""

import contextlib
import dataclasses
import functools
import itertools
import logging
from collections.abc import Generator, Sequence
from typing import Any, Final

import numpy as np

from rdvp.core import files, residues
from rdvp.core.errors import InputError, RdvpError
from rdvp.core.records import Alignment
from rdvp.formats.records import Record
from rdvp.search import databases as database_formats

EVALUES: Final = (1e-5, 1e-3)
MIN_LOG_MEFF: Final = 6.0
"""The ln(Meff), at 70% identity, at which the search stops."""
_MAX_MEFF_ROWS: Final = 4096

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """The homologues of one sequence."""

    alignment: Alignment
    names: Sequence[str] = ()
    """Of the rows below the query."""
    engines: tuple[str, ...] = ()
    """The programs that were run."""
    template_specs: tuple[str, ...] = ()
    """`FILE:CHAIN` of each structure that the server found."""


class Search:
    """Searches a server, if there is one, and then local databases while alignments are shallow.

    Args:
        databases: FASTA files, MMseqs2 databases or HH-suite databases, in order.
        evalues: The inclusion thresholds to try in each database.
        server: `colabfold` or the URL of a ColabFold MMseqs2 server.
        with_templates: Whether to download the structures that the server finds.
    """

    def __init__(
        self,
        databases: Sequence[files.PathLike] = (),
        evalues: Sequence[float] = EVALUES,
        server: str | None = None,
        with_templates: bool = False,
    ) -> None:
        if not evalues or not all(0 < evalue <= 10 for evalue in evalues):
            raise InputError("an E-value must be above 0 and at most 10")
        self._databases = list(map(database_formats.open_database, databases))
        self._evalues = sorted(evalues)
        self._server = None
        if server is not None:
            from rdvp.search import colabfold  # The HTTP library is slow to import.

            self._server = colabfold.Server(server, with_templates)

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """What decides the alignments: the server's URL, and the content of the databases."""
        identity: dict[str, Any] = {"server": self._server.url} if self._server else {}
        if self._databases:
            digests = list(map(_compute_database_digest, self._databases))
            identity |= {"databases": digests, "evalues": self._evalues}
        return identity

    def find_homologues(self, sequence: str) -> SearchResult:
        """Searches for one sequence. Raises RdvpError if the search fails."""
        (outcome,) = self.search_many([Alignment.from_sequence(sequence)])
        if isinstance(outcome, RdvpError):
            raise outcome
        return outcome

    def search_many(self, queries: Sequence[Alignment]) -> Generator[SearchResult | RdvpError]:
        """Yields each query's result or failure, in order. The server works ahead meanwhile.

        A query that has homologues keeps them, and gets only the server's templates.
        """
        batch_size = max((database.batch_size for database in self._databases), default=1)
        with contextlib.closing(self._search_server(queries)) as initial_outcomes:
            pairs = zip(queries, initial_outcomes, strict=True)
            for batch in itertools.batched(pairs, batch_size, strict=False):
                outcomes = [outcome for _, outcome in batch]
                indices = [i for i, (query, _) in enumerate(batch) if not query.has_homologues]
                for database in self._databases:
                    self._deepen_alignments(outcomes, indices, database)
                yield from outcomes

    def _search_server(self, queries: Sequence[Alignment]) -> Generator[SearchResult | RdvpError]:
        if self._server is None:
            yield from map(SearchResult, queries)
            return
        sequences = [query.sequence for query in queries]
        with contextlib.closing(self._server.search_many(sequences)) as replies:
            for query, reply in zip(queries, replies, strict=True):
                if isinstance(reply, RdvpError):
                    yield reply
                    continue
                result = SearchResult(query, (), ("colabfold", "mmseqs2"), reply.template_specs)
                yield result if query.has_homologues else _add_hits(result, reply.hits)

    def _deepen_alignments(
        self,
        outcomes: list[SearchResult | RdvpError],
        indices: Sequence[int],
        database: database_formats.Database,
    ) -> None:
        """Adds the hits in `database` to the shallow `outcomes` at `indices`, in place."""
        # A looser search replaces the stricter one's hits, but not another database's.
        baselines = {
            index: dataclasses.replace(outcome, engines=(*outcome.engines, database.engine))
            for index in indices
            if isinstance(outcome := outcomes[index], SearchResult)
            and _compute_log_meff(outcome.alignment) < MIN_LOG_MEFF
        }
        for batch in itertools.batched(baselines, database.batch_size, strict=False):
            shallow = {index: baselines[index].alignment for index in batch}
            for evalue in self._evalues:
                try:
                    hit_lists = database.search(list(shallow.values()), evalue) if shallow else []
                except RdvpError as error:
                    for index in shallow:
                        outcomes[index] = error
                    break
                for index, hits in zip(list(shallow), hit_lists, strict=True):
                    outcomes[index] = result = _add_hits(baselines[index], hits)
                    shallow[index] = alignment = result.alignment
                    log_meff = _compute_log_meff(alignment)
                    message = "%s, E %g: %d rows, ln(Meff) %.1f"
                    _log.info(message, database.path, evalue, alignment.depth, log_meff)
                    if log_meff >= MIN_LOG_MEFF:
                        del shallow[index]


def _compute_database_digest(database: database_formats.Database) -> str:
    digests = map(files.compute_file_digest, database.list_files())
    return files.compute_digest(*map(str.encode, digests))


def _add_hits(result: SearchResult, hits: Sequence[Record]) -> SearchResult:
    """Appends the hits whose rows are not in the alignment yet."""
    sequence, rows = result.alignment.sequence, result.alignment.rows
    hit_rows = residues.encode_sequence("".join(hit.letters for hit in hits))
    all_rows = np.concatenate([rows, hit_rows.reshape(-1, len(sequence))])
    all_names = ["query", *result.names, *(hit.name for hit in hits)]
    first_indices: dict[bytes, int] = {}
    for index, row in enumerate(all_rows):
        first_indices.setdefault(row.tobytes(), index)
    indices = list(first_indices.values())
    names = [all_names[index] for index in indices[1:]]
    return dataclasses.replace(
        result, alignment=Alignment(sequence, all_rows[indices]), names=names
    )


def _compute_log_meff(alignment: Alignment) -> float:
    if alignment.depth == 1:
        return 0.0
    from rdvp.features import columns  # It loads JAX.

    subsample = alignment.sample(_MAX_MEFF_ROWS, np.random.default_rng(0))
    return float(np.log(columns.compute_meff(subsample)))
