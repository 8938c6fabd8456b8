"""Searches a FASTA file with jackhmmer, through pyhmmer.

pyhmmer's own `jackhmmer` loads the whole database and uses one core. Here each iteration
streams it in blocks, which are searched in parallel.
"""

import contextlib
import io
import logging
import lzma
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, Final

import xopen
from pyhmmer import easel, plan7

from rdvp.core.cpus import count_available_cpus
from rdvp.core.errors import InputError, format_one_line
from rdvp.core.records import Alignment
from rdvp.formats.records import Record

_ITERATION_COUNT: Final = 3
_MAX_BYTES_IN_MEMORY: Final = 2**28
_BLOCK_RESIDUES: Final = 2**22
_MAX_TARGET_LENGTH: Final = 100_000
"""HMMER's limit."""
_ALPHABET: Final = easel.Alphabet.amino()

_log = logging.getLogger(__name__)


class FastaDatabase:
    """A protein FASTA file, plain or compressed."""

    engine = "jackhmmer"
    batch_size = 1

    def __init__(self, path: Path) -> None:
        self.path = path
        self._skipped_names: set[str] = set()
        self._loaded_blocks: list[Any] | None = None
        with self._open() as file:
            file.read()

    def list_files(self) -> list[Path]:
        """Returns the files whose content decides a search's result."""
        return [self.path]

    def search(self, queries: Sequence[Alignment], evalue: float) -> list[list[Record]]:
        """Returns the hits of each query's sequence, as rows of its columns."""
        if self._loaded_blocks is None and self.path.stat().st_size < _MAX_BYTES_IN_MEMORY:
            self._loaded_blocks = list(self.iterate_blocks())
        return [self._search_sequence(query.sequence, evalue) for query in queries]

    def _search_sequence(self, sequence: str, evalue: float) -> list[Record]:
        query = easel.TextSequence(name="rdvp_query", sequence=sequence).digitize(_ALPHABET)
        *_, last_iteration = islice(_BlockwiseSearch(query, self, evalue), _ITERATION_COUNT)
        alignment: Any = last_iteration.msa
        query_row, *rows = alignment.textize().alignment
        columns = [index for index, letter in enumerate(query_row) if letter.isalpha()]
        return [
            Record(name, "".join(map(row.__getitem__, columns)).upper())
            for name, row in zip(alignment.names[1:], rows, strict=True)
        ]

    def iterate_blocks(self) -> Iterator[Any]:
        """Yields the sequences as `DigitalSequenceBlock`s, without those too long for HMMER."""
        if self._loaded_blocks is not None:
            yield from self._loaded_blocks
            return
        with self._open() as file:
            while block := file.read_block(residues=_BLOCK_RESIDUES):
                while block and len(longest := block.largest()) > _MAX_TARGET_LENGTH:
                    self._log_skipped_sequence(longest.name, len(longest))
                    block.remove(longest)
                yield block

    def _log_skipped_sequence(self, name: str, length: int) -> None:
        if name not in self._skipped_names:
            self._skipped_names.add(name)
            message = "%s: skipping %s, whose %d residues exceed jackhmmer's limit of %d"
            _log.warning(message, self.path, name, length, _MAX_TARGET_LENGTH)

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with (
                xopen.xopen(self.path, "rb", threads=0) as stream,
                _ErrorDeferringReader(stream) as reader,
                easel.SequenceFile(reader, "fasta", digital=True, alphabet=_ALPHABET) as file,  # type: ignore[call-overload]
            ):
                yield file
        except (ValueError, EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            cause = format_one_line(error)
            raise InputError(f"{self.path}: is not protein FASTA ({cause})") from error


class _ErrorDeferringReader(io.RawIOBase):
    """Feeds a stream to Easel, whose own decompression accepts a truncated file.

    An exception cannot pass through Easel's C code. So it ends the stream, and is raised when
    the `with` block exits.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._error: BaseException | None = None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.tell()

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self._error else self._stream.readinto(buffer)
        except BaseException as error:
            self._error = error
            return 0

    def __exit__(self, *_: object) -> None:
        if self._error:
            raise self._error


class _BlockwiseSearch(plan7.IterativeSearch):
    """jackhmmer's iteration, with E-values for the size of the whole database."""

    def __init__(self, query: Any, database: FastaDatabase, evalue: float) -> None:
        self._database, self._evalue = database, evalue
        builder = plan7.Builder(_ALPHABET, architecture="hand")
        no_targets = easel.DigitalSequenceBlock(_ALPHABET)
        super().__init__(self._create_pipeline(), builder, query, no_targets)

    def _create_pipeline(self) -> Any:
        return plan7.Pipeline(_ALPHABET, E=self._evalue, incE=self._evalue, incdomE=self._evalue)

    def _search_hmm(self, hmm: Any) -> Any:
        """Overrides pyhmmer's search of `self.targets`."""

        def search_block(block: Any) -> Any:
            return self._create_pipeline().search_hmm(hmm, block)

        thread_count = count_available_cpus()
        with ThreadPoolExecutor(thread_count) as pool:
            blocks = self._database.iterate_blocks()
            first_hits, *other_hits = pool.map(search_block, blocks, buffersize=2 * thread_count)
        return first_hits.merge(*other_hits)
