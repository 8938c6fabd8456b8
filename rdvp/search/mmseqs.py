"""Searches a database with MMseqs2 (Steinegger & Söding 2017), many queries at once.

MMseqs2 indexes the target database at the start of each search, which takes minutes for
millions of sequences. So one search should hold as many queries as possible.
"""

import dataclasses
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from rdvp.core import files, residues
from rdvp.core.errors import RdvpError, format_one_line
from rdvp.core.records import Alignment
from rdvp.search.programs import run_program


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The settings of one MMseqs2 search."""

    sensitivity: float = 7.0
    max_evalue: float = 1e-3
    max_hits: int = 3000
    """The number of candidates that pass the prefilter, for each query."""
    max_identity: float = 0.92
    """Of two alignment rows that are more similar than this, one is removed."""
    min_coverage: float = 0.3
    """The fraction of the query that an alignment row must cover."""
    thread_count: int = 1


class Hit(NamedTuple):
    """A pairwise alignment of a query to one database sequence."""

    query_index: int
    target_name: str
    query_start: int
    """Zero-based, like `target_start`."""
    target_start: int
    cigar: str


def expand_cigar(
    query_start: int, target_start: int, cigar: str, length: int
) -> Int[np.ndarray, " residues"]:
    """Returns the target index of each of the `length` query residues, or -1 for a gap."""
    target_indices = np.full(length, -1, np.int16)
    for digits, operation in re.findall(r"(\d+)([MID])", cigar):
        count = int(digits)
        if operation == "M":
            target_indices[query_start : query_start + count] = target_start + np.arange(count)
        query_start += count * (operation != "D")
        target_start += count * (operation != "I")
    return target_indices


def search_alignments(
    queries: Iterable[Alignment], database: Path, config: SearchConfig
) -> Iterator[tuple[int, Alignment, list[str]]]:
    """Yields each query's index, its alignment and the names of the rows below the query.

    A query is a profile, given as an alignment of one row or more. `database` is a FASTA file or
    an MMseqs2 database. The results come in any order.
    """
    with tempfile.TemporaryDirectory(prefix="rdvp-mmseqs-") as name:
        directory = Path(name)
        sequences, databases = _search(queries, database, config, directory)
        _run_mmseqs(
            "result2msa",
            *databases,
            directory / "alignments",
            *("--msa-format-mode", 2, "--filter-msa", 1, "--diff", 0),
            *("--max-seq-id", config.max_identity, "--cov", config.min_coverage),
            *("--threads", config.thread_count),
        )
        for index, entry in _read_entries(directory / "alignments"):
            lines = entry.splitlines()
            names = [header[1:].split()[0] for header in lines[2::2]]
            states = residues.encode_sequence("".join([sequences[index], *lines[3::2]]).upper())
            yield index, Alignment(sequences[index], states.reshape(len(names) + 1, -1)), names


def search_hits(queries: Iterable[Alignment], database: Path, config: SearchConfig) -> list[Hit]:
    """Returns the pairwise alignments of each query, from its lowest E-value up."""
    with tempfile.TemporaryDirectory(prefix="rdvp-mmseqs-") as name:
        table = Path(name, "hits.tsv")
        _, databases = _search(queries, database, config, Path(name))
        columns = "query,target,qstart,tstart,cigar"
        options = "--format-output", columns, "--threads", config.thread_count
        _run_mmseqs("convertalis", *databases, table, *options)
        rows = [line.split("\t") for line in table.read_text().splitlines()]
    return [
        Hit(int(query), target, int(query_start) - 1, int(target_start) - 1, cigar)
        for query, target, query_start, target_start, cigar in rows
    ]


def _search(
    queries: Iterable[Alignment], database: Path, config: SearchConfig, directory: Path
) -> tuple[list[str], tuple[Path, Path, Path]]:
    """Returns the query sequences, and the paths of the query, target and result databases."""
    threads = "--threads", config.thread_count
    sequences = _write_stockholm(queries, directory / "queries.sto")
    profiles, results = directory / "profiles", directory / "results"
    _run_mmseqs("convertmsa", directory / "queries.sto", directory / "queries")
    _run_mmseqs("msa2profile", directory / "queries", profiles, "--match-mode", 0, *threads)
    if not Path(f"{database}.dbtype").exists():
        _run_mmseqs("createdb", database.absolute(), directory / "targets", "--dbtype", 1)
        database = directory / "targets"
    _run_mmseqs(
        "search",
        *(profiles, database.absolute(), results, directory / "scratch", "-a", *threads),
        *("-s", config.sensitivity, "-e", config.max_evalue, "--max-seqs", config.max_hits),
    )
    return sequences, (profiles, database.absolute(), results)


def _write_stockholm(queries: Iterable[Alignment], path: Path) -> list[str]:
    """Writes one Stockholm alignment for each query, and returns the query sequences."""
    sequences = []
    with files.write_atomically(path) as temporary_path, temporary_path.open("w") as file:
        for index, query in enumerate(queries):
            sequences.append(query.sequence)
            file.write(f"# STOCKHOLM 1.0\n#=GF AC {index}\n{index} {query.sequence}\n")
            for row_index, row in enumerate(residues.decode_rows(query.rows[1:])):
                file.write(f"row{row_index} {row}\n")
            file.write("//\n")
    return sequences


def _read_entries(database: Path) -> Iterator[tuple[int, str]]:
    """Yields the key and the text of each entry of an MMseqs2 database."""
    with database.open("rb") as file:
        for line in Path(f"{database}.index").read_text().splitlines():
            key, offset, size = map(int, line.split())
            file.seek(offset)
            yield key, file.read(size - 1).decode(errors="replace")


def check_installed() -> None:
    """Raises RdvpError unless the program `mmseqs` is on the PATH."""
    if shutil.which("mmseqs") is None:
        raise RdvpError("the program mmseqs is not on the PATH; install MMseqs2")


def _run_mmseqs(module: str, *arguments: object) -> None:
    check_installed()
    process = run_program(["mmseqs", module, *arguments, "-v", 1])
    if process.returncode:
        message = format_one_line(RuntimeError(process.stderr or process.stdout))
        raise RdvpError(f"mmseqs {module} failed with status {process.returncode}: {message}")
