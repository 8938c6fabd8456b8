"""Searches an HH-suite database with the program `hhblits`."""

import glob
import itertools
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from rdvp.core import files
from rdvp.core.cpus import count_available_cpus
from rdvp.core.errors import RdvpError
from rdvp.core.records import Alignment
from rdvp.formats.records import Record
from rdvp.search import a3m
from rdvp.search.programs import run_program

INDEX_SUFFIX: Final = "_cs219.ffindex"
"""A database's prefix is what precedes this in the name of one of its files."""
_ITERATION_COUNT: Final = 3
_MAX_HITS: Final = 100_000


class HhsuiteDatabase:
    """An HH-suite database, whose `path` is the common prefix of its files."""

    engine = "hhblits"
    batch_size = 1

    def __init__(self, path: Path) -> None:
        if not shutil.which("hhblits"):
            raise RdvpError(f"{path}: needs hhblits; install HH-suite (Debian's hhsuite)")
        self.path = path

    def list_files(self) -> list[Path]:
        """Returns the files whose content decides a search's result."""
        patterns = (
            f"{glob.escape(self.path.name)}_{part}.ff*"
            for part in ("a3m", "ca3m", "cs219", "hhm", "sequence")
        )
        return sorted(path for pattern in patterns for path in self.path.parent.glob(pattern))

    def search(self, queries: Sequence[Alignment], evalue: float) -> list[list[Record]]:
        """Returns the hits of each query's sequence, as rows of its columns."""
        return [self._search_sequence(query.sequence, evalue) for query in queries]

    def _search_sequence(self, sequence: str, evalue: float) -> list[Record]:
        with tempfile.TemporaryDirectory() as directory:
            query_path, result_path = Path(directory, "query.fasta"), Path(directory, "result.a3m")
            files.write_text(query_path, f">query\n{sequence}\n")
            options = {
                "-i": query_path,
                "-d": self.path.absolute(),
                "-oa3m": result_path,
                "-o": Path(directory, "hits.hhr"),
                "-e": evalue,
                "-n": _ITERATION_COUNT,
                "-cpu": count_available_cpus(),
                "-maxfilt": _MAX_HITS,
                "-realign_max": _MAX_HITS,
                "-id": 99,
                "-diff": "inf",
                "-v": 1,
            }
            process = run_program(["hhblits", *itertools.chain(*options.items())])
            if process.returncode or not result_path.exists():
                message = " ".join(process.stderr.split())[-200:]
                status = process.returncode
                raise RdvpError(f"{self.path}: hhblits failed with status {status}: {message}")
            return a3m.parse_rows(result_path.read_text(errors="replace"), len(sequence))[1:]
