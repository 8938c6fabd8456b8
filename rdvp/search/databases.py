"""Recognises the format of a local sequence database."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Final, Protocol

from rdvp.core import files, residues
from rdvp.core.cpus import count_available_cpus
from rdvp.core.errors import InputError
from rdvp.core.records import Alignment
from rdvp.formats.records import Record
from rdvp.search import hhblits, mmseqs

_MMSEQS_TYPE_SUFFIX: Final = ".dbtype"
_MMSEQS_PROTEIN_TYPE: Final = b"\0\0"
"""The low half of the little-endian integer in a `.dbtype` file. The high half holds flags."""


class Database(Protocol):
    """A local database, and the program that searches it."""

    path: Path
    engine: str
    batch_size: int
    """The number of queries to pass to one `search`."""

    def list_files(self) -> list[Path]:
        """Returns the files whose content decides a search's result."""

    def search(self, queries: Sequence[Alignment], evalue: float) -> list[list[Record]]:
        """Returns each query's hits as rows of its columns. A query holds the hits so far."""


class MmseqsDatabase:
    """A protein sequence database from `mmseqs createdb` or `mmseqs databases`."""

    engine = "mmseqs2"
    batch_size = 256

    def __init__(self, path: Path) -> None:
        if not _holds_mmseqs_proteins(path):
            raise InputError(f"{path}: is an MMseqs2 database, but not of protein sequences")
        mmseqs.check_installed()
        self.path = path

    def list_files(self) -> list[Path]:
        """Returns the sequences and their index, but not the k-mer index derived from them."""
        split_files = sorted(self.path.parent.glob(f"{glob.escape(self.path.name)}.[0-9]*"))
        paths = [self.path, *split_files, Path(f"{self.path}.index"), Path(f"{self.path}_h")]
        return [path for path in paths if path.is_file()]

    def search(self, queries: Sequence[Alignment], evalue: float) -> list[list[Record]]:
        """Searches with the profile of each query, in one pass over the database."""
        config = mmseqs.SearchConfig(max_evalue=evalue, thread_count=count_available_cpus())
        hits: list[list[Record]] = [[] for _ in queries]
        for index, alignment, names in mmseqs.search_alignments(queries, self.path, config):
            rows = residues.decode_rows(alignment.rows[1:])
            hits[index] = list(map(Record, names, rows, strict=True))
        return hits


def open_database(name: files.PathLike) -> Database:
    """Opens a FASTA file, or an MMseqs2 or HH-suite database by its prefix or its directory."""
    path = files.expand_path(name)
    if path.is_dir():
        path = _find_only_database(path)
    if Path(f"{path}{hhblits.INDEX_SUFFIX}").is_file():
        return hhblits.HhsuiteDatabase(path)
    if Path(f"{path}{_MMSEQS_TYPE_SUFFIX}").is_file():
        return MmseqsDatabase(path)
    if not path.is_file():
        raise InputError(f"{path}: is neither a FASTA file nor an MMseqs2 or HH-suite database")
    from rdvp.search import jackhmmer  # pyhmmer is slow to import.

    return jackhmmer.FastaDatabase(path)


def _find_only_database(directory: Path) -> Path:
    def find_prefixes(suffix: str) -> list[Path]:
        return [Path(str(path).removesuffix(suffix)) for path in directory.glob(f"*{suffix}")]

    prefixes = find_prefixes(hhblits.INDEX_SUFFIX)
    prefixes += filter(_holds_mmseqs_proteins, find_prefixes(_MMSEQS_TYPE_SUFFIX))
    if len(prefixes) != 1:
        raise InputError(
            f"{directory}: holds {len(prefixes)} MMseqs2 or HH-suite protein databases; "
            "give the prefix of one, or a FASTA file"
        )
    return prefixes[0]


def _holds_mmseqs_proteins(path: Path) -> bool:
    return Path(f"{path}{_MMSEQS_TYPE_SUFFIX}").read_bytes().startswith(_MMSEQS_PROTEIN_TYPE)
