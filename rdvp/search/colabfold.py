"""Gets alignments and templates from a ColabFold MMseqs2 server, and asks for nothing twice."""

import collections
import contextlib
import functools
import logging
import shutil
import tempfile
import threading
import weakref
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Final, NamedTuple

import filelock

from rdvp.core import files
from rdvp.core.errors import RdvpError
from rdvp.formats.records import Record
from rdvp.search import colabfold_archive, colabfold_client
from rdvp.search.colabfold_client import ServerUnavailableError

_MODE: Final = "env"
"""UniRef, the environmental databases and templates, as in ColabFold's default."""
_PREFETCH_COUNT: Final = 16
_MAX_CONSECUTIVE_OUTAGES: Final = 3

_log = logging.getLogger(__name__)


class ServerReply(NamedTuple):
    """What the server found for one sequence."""

    hits: list[Record]
    template_specs: tuple[str, ...]
    """`FILE:CHAIN` of each downloaded structure."""


class Server:
    """A server and the local cache of its replies. Creating one sends nothing."""

    def __init__(self, server: str, with_templates: bool = False) -> None:
        self.url = colabfold_client.parse_server_url(server)
        self._client = colabfold_client.Client(self.url)
        self._with_templates = with_templates
        self._outages: list[ServerUnavailableError] = []

    def search_many(self, sequences: Sequence[str]) -> Generator[ServerReply | RdvpError]:
        """Yields each sequence's reply or failure, while one thread requests the next ones."""
        cancelled, free_slots = threading.Event(), threading.Semaphore(_PREFETCH_COUNT)
        futures: list[Future[ServerReply | RdvpError]] = [Future() for _ in sequences]
        pending = collections.deque(zip(sequences, futures, strict=True))

        def run_searches() -> None:
            while pending and free_slots.acquire() and not cancelled.is_set():
                sequence, future = pending.popleft()
                try:
                    future.set_result(self._try_search(sequence, cancelled))
                except Exception as error:  # It is raised again in the caller's thread.
                    future.set_exception(error)

        # An executor's thread would delay the exit of a caller that stops early.
        threading.Thread(target=run_searches, daemon=True).start()
        try:
            futures.reverse()
            while futures:
                yield futures.pop().result()
                free_slots.release()
        finally:
            cancelled.set()
            free_slots.release()

    @functools.cached_property
    def _cache_directory(self) -> Path:
        try:
            root = files.get_cache_directory() / "server"
        except RdvpError as error:
            _log.warning("warning: the server's replies are not kept, as %s", error)
            root = Path(tempfile.mkdtemp(prefix="rdvp-server-"))
            weakref.finalize(self, shutil.rmtree, root, ignore_errors=True)
        directory = root / files.compute_digest(self.url.encode())
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def _try_search(self, sequence: str, cancelled: threading.Event) -> ServerReply | RdvpError:
        try:
            hits, chains = self._get_search_archive(sequence, cancelled)
            specs = self._get_templates(chains, cancelled) if self._with_templates else ()
        except RdvpError as error:
            return RdvpError(f"search failed: {self._client.host}: {error}")
        return ServerReply(hits, specs)

    def _get_search_archive(
        self, sequence: str, cancelled: threading.Event
    ) -> colabfold_archive.SearchArchive:
        key = files.compute_digest(f"{_MODE} {sequence}".encode())
        archive_path = self._cache_directory / f"{key}.tar.gz"
        ticket_path = self._cache_directory / f"{key}.ticket"
        if cached := self._read_cached_archive(archive_path, sequence):
            return cached
        with self._lock_server(cancelled):
            if cached := self._read_cached_archive(archive_path, sequence):  # By another process.
                return cached
            with self._open_session(cancelled) as session:
                _log.info(
                    "%s: searching a sequence of %d residues", self._client.host, len(sequence)
                )
                archive = session.run_search(
                    f">{colabfold_archive.QUERY_NAME}\n{sequence}\n",
                    _MODE,
                    ticket_path.read_text(errors="replace") if ticket_path.exists() else "",
                    functools.partial(files.write_text, ticket_path),
                )
            ticket_path.unlink(missing_ok=True)
            content = colabfold_archive.read_search_archive(archive, sequence)
            with files.write_atomically(archive_path) as temporary_path:
                temporary_path.write_bytes(archive)
        return content

    def _read_cached_archive(
        self, path: Path, sequence: str
    ) -> colabfold_archive.SearchArchive | None:
        """Returns None for an entry that is absent or damaged."""
        try:
            content = colabfold_archive.read_search_archive(path.read_bytes(), sequence)
        except FileNotFoundError, RdvpError:
            return None
        _log.info("%s: using its cached reply for %d residues", self._client.host, len(sequence))
        return content

    def _get_templates(self, chains: list[str], cancelled: threading.Event) -> tuple[str, ...]:
        """An entry that the server lacks is cached as an empty file."""
        paths = {
            chain: self._cache_directory / f"{chain.rpartition('_')[0].lower()}.cif"
            for chain in chains
        }
        if missing_chains := [chain for chain, path in paths.items() if not path.exists()]:
            with self._lock_server(cancelled), self._open_session(cancelled) as session:
                _log.info("%s: downloading %s", self._client.host, ", ".join(missing_chains))
                archive = session.download_templates(missing_chains)
            missing_paths = {paths[chain].name: paths[chain] for chain in missing_chains}
            entries = colabfold_archive.read_members(archive, missing_paths)
            if not entries and len(missing_chains) == len(chains):
                raise RdvpError("sent none of the templates that it found")
            for name, path in missing_paths.items():
                files.write_text(path, entries.get(name, ""))
        specs = []
        for chain, path in paths.items():
            if path.stat().st_size:
                specs.append(f"{path}:{chain.rpartition('_')[2]}")
            else:
                _log.warning("%s: has no structure for its hit %s", self._client.host, chain)
        return tuple(specs)

    @contextlib.contextmanager
    def _lock_server(self, cancelled: threading.Event) -> Iterator[None]:
        """Keeps requests serial across the processes that share the cache directory."""
        lock = filelock.FileLock(self._cache_directory / "lock")
        with lock.acquire(poll_interval=0.2, cancel_check=cancelled.is_set):
            yield

    @contextlib.contextmanager
    def _open_session(self, cancelled: threading.Event) -> Iterator[colabfold_client.Session]:
        """Fails at once after repeated outages, so that a batch does not wait out each one."""
        if len(self._outages) >= _MAX_CONSECUTIVE_OUTAGES:
            raise RdvpError(f"not asked after {len(self._outages)} failures: {self._outages[-1]}")
        try:
            with contextlib.closing(self._client.open_session(cancelled)) as session:
                yield session
        except ServerUnavailableError as error:
            self._outages.append(error)
            raise
        self._outages.clear()
