"""Reads the archives of a ColabFold server. They are untrusted, and are never extracted."""

import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Container
from pathlib import PurePosixPath
from typing import Final, NamedTuple

from rdvp.core import residues
from rdvp.core.errors import RdvpError
from rdvp.formats.records import Record
from rdvp.search import a3m

QUERY_NAME: Final = "101"
"""The name that ColabFold's client gives its first query. The user's own name is not sent."""

_MAX_UNPACKED_BYTES: Final = 2**29
_MAX_MEMBER_COUNT: Final = 1000
_UNIREF_FILE: Final = "uniref.a3m"
_ENVIRONMENTAL_FILE: Final = "bfd.mgnify30.metaeuk30.smag30.a3m"
_TEMPLATE_HITS_FILE: Final = "pdb70.m8"
_CHAIN_NAME: Final = re.compile(r"(pdb_\d{4})?[0-9][A-Za-z0-9]{3}_[A-Za-z0-9]{1,4}")
_BEST_TEMPLATE_COUNT: Final = 6
_MAX_TEMPLATE_COUNT: Final = 20
"""ColabFold asks for no more at once."""
_MIN_NEW_RESIDUES: Final = 30


class SearchArchive(NamedTuple):
    """The content of one search's archive."""

    hits: list[Record]
    template_chains: list[str]
    """PDB chains such as `1abc_A`: the best, and those that cover other parts of the query."""


def read_search_archive(archive: bytes, sequence: str) -> SearchArchive:
    """Returns the hits of `sequence`. Raises RdvpError if they are absent or malformed."""
    members = read_members(archive, (_UNIREF_FILE, _ENVIRONMENTAL_FILE, _TEMPLATE_HITS_FILE))
    if _UNIREF_FILE not in members:
        raise RdvpError(f"sent an archive without {_UNIREF_FILE}")
    hits = _parse_hits(members[_UNIREF_FILE], sequence)
    if members.get(_ENVIRONMENTAL_FILE, "").strip("\0\n"):
        hits += _parse_hits(members[_ENVIRONMENTAL_FILE], sequence)
    return SearchArchive(hits, _select_templates(members.get(_TEMPLATE_HITS_FILE, ""), sequence))


def read_members(archive: bytes, file_names: Container[str]) -> dict[str, str]:
    """Returns the text of the regular top-level files of a `.tar.gz` that have `file_names`."""
    members = {}
    try:
        with gzip.open(io.BytesIO(archive)) as file:
            content = file.read(_MAX_UNPACKED_BYTES + 1)
        if len(content) > _MAX_UNPACKED_BYTES:
            raise RdvpError(f"sent an archive that unpacks to over {_MAX_UNPACKED_BYTES >> 20} MiB")
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
            for index, member in enumerate(tar):
                if index == _MAX_MEMBER_COUNT:
                    raise RdvpError(f"sent an archive of over {_MAX_MEMBER_COUNT} files")
                name = str(PurePosixPath(member.name))
                if name in file_names and member.isfile() and not member.issparse():
                    if member_file := tar.extractfile(member):
                        members[name] = member_file.read().decode(errors="replace")
    except (OSError, EOFError, ValueError, zlib.error, tarfile.TarError) as error:
        raise RdvpError(f"sent a damaged archive ({type(error).__name__})") from error
    return members


def _parse_hits(text: str, sequence: str) -> list[Record]:
    """Reads the query's block. Blocks end in NUL, and each starts with its query."""
    for block in text.split("\0"):
        if block.split(maxsplit=1)[:1] == [f">{QUERY_NAME}"]:
            query, *hits = a3m.parse_rows(block.lstrip(), len(sequence))
            if residues.standardise_sequence(query.letters) != sequence:
                raise RdvpError("sent the alignment of another sequence")
            return hits
    raise RdvpError("sent an archive without the query's alignment")


def _select_templates(table: str, sequence: str) -> list[str]:
    """Reads BLAST's tabular format."""
    hits = []
    for line in table.replace("\0", "").splitlines():
        match line.split("\t"):
            case [query, chain, _, _, _, _, start, end, _, _, evalue, *_] if query == QUERY_NAME:
                try:
                    span = range(max(int(start) - 1, 0), min(int(end), len(sequence)))
                    hits.append((float(evalue), chain, span))
                except ValueError as error:
                    raise RdvpError(f"sent a malformed {_TEMPLATE_HITS_FILE}") from error
    chains: list[str] = []
    covered_indices: set[int] = set()
    for _, chain, span in sorted(hits, key=lambda hit: hit[0]):
        covers_more = len(set(span) - covered_indices) >= _MIN_NEW_RESIDUES
        is_valid = _CHAIN_NAME.fullmatch(chain) and chain not in chains
        if is_valid and (len(chains) < _BEST_TEMPLATE_COUNT or covers_more):
            chains.append(chain)
            covered_indices.update(span)
    return chains[:_MAX_TEMPLATE_COUNT]
