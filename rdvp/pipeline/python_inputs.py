"""Converts what a Python caller passes as proteins to queries."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Final

from Bio.Seq import MutableSeq, Seq
from Bio.SeqRecord import SeqRecord

from rdvp.core import files
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.records import Alignment
from rdvp.core.secondary import Profile
from rdvp.formats import naming, queries, sequences
from rdvp.formats.queries import Query
from rdvp.formats.records import Record
from rdvp.pipeline.folding_runner import DEFAULT_NAME

if TYPE_CHECKING:
    from Bio.Align import MultipleSeqAlignment

type Protein = files.PathLike | Seq | SeqRecord | Alignment | MultipleSeqAlignment | Profile
"""A string is a sequence, unless it names a file or a directory."""
type Proteins = Iterable[Protein] | Mapping[str, Protein]

_SINGLE_TYPES: Final = (str, bytes, os.PathLike, Seq, MutableSeq, SeqRecord)
_MIN_LOWER_CASE_LENGTH: Final = 20
"""A shorter string with lower-case letters is more likely a mistyped path than a peptide."""


def is_collection(proteins: object) -> bool:
    """Returns whether `proteins` is a list, a mapping or another iterable of proteins."""
    is_single = isinstance(proteins, _SINGLE_TYPES) or _is_biopython_alignment(proteins)
    return isinstance(proteins, Iterable) and not is_single


def collect_queries(
    proteins: Any,
    aligned: bool | None = None,
    with_profiles: bool = False,
    region: tuple[int, int] | None = None,
) -> list[Query | InputError]:
    """Returns the queries of a `Protein` or `Proteins`, with an error in place of each bad one.

    The other arguments are those of `queries.read_queries`.
    """
    if not is_collection(proteins):
        return _convert_protein(proteins, DEFAULT_NAME, aligned, with_profiles, region)
    is_named = isinstance(proteins, Mapping)
    collected: list[Query | InputError] = []
    for key, protein in proteins.items() if is_named else enumerate(proteins, 1):
        name = str(key) if is_named else f"{DEFAULT_NAME}_{key}"
        try:
            with add_error_context(name):
                converted = _convert_protein(protein, name, aligned, with_profiles, region)
        except InputError as error:
            converted = [error]
        if is_named and len(converted) == 1 and isinstance(query := converted[0], Query):
            converted = [dataclasses.replace(query, name=naming.sanitise_name(name), record=name)]
        collected += converted
    names = iter(naming.make_names_unique([q.name for q in collected if isinstance(q, Query)]))
    return [
        dataclasses.replace(q, name=next(names)) if isinstance(q, Query) else q for q in collected
    ]


def require_valid_queries(collected: list[Query | InputError]) -> list[Query]:
    """Returns `collected` if it holds no error, and raises the first one otherwise."""
    for query in collected:
        if isinstance(query, InputError):
            raise query
    return [query for query in collected if isinstance(query, Query)]


def read_sequence(protein: Protein) -> str:
    """Returns the sequence of exactly one protein."""
    collected = require_valid_queries(collect_queries(protein))
    if len(collected) != 1:
        raise InputError(f"sequence holds {len(collected)} proteins where one is expected")
    return collected[0].alignment.sequence


def _convert_protein(
    protein: Any,
    name: str,
    aligned: bool | None,
    with_profiles: bool,
    region: tuple[int, int] | None,
) -> list[Query | InputError]:
    if isinstance(protein, os.PathLike) or (isinstance(protein, str) and _is_path(protein)):
        path = files.expand_path(protein)
        return [*queries.read_queries(path, aligned, with_profiles, region=region)]
    record = ""
    if isinstance(protein, SeqRecord):
        if protein.id and protein.id != "<unknown id>":
            name, record = naming.sanitise_name(protein.id), protein.id
        protein = protein.seq
    match protein:
        case Profile() if with_profiles:
            return [Query(name, Alignment.from_sequence(protein.sequence), protein)]
        case Alignment():
            alignment = protein
        case _ if _is_biopython_alignment(protein) and len(protein):
            records = [Record(row.id, str(row.seq)) for row in protein]
            alignment = sequences.build_alignment(records, False)
        case str() | Seq() | MutableSeq():
            sequence = queries.parse_sequence(str(protein), region=region)
            alignment = Alignment.from_sequence(sequence)
        case _:
            raise InputError(
                "expected a sequence, an alignment, a path or a list of them, "
                f"got {type(protein).__name__}"
            )
    return [Query(name, alignment, record=record)]


def _is_biopython_alignment(protein: object) -> bool:
    """Tests for a method, because `Bio.Align` is slow to import."""
    return hasattr(protein, "get_alignment_length")


def _is_path(text: str) -> bool:
    """A mistyped path must not be folded as if its letters were residues."""
    if os.path.lexists(os.path.expanduser(text)) or re.fullmatch(r"[^>\n]*\.\w{1,6}", text):
        return True
    if re.search(r"[>\n]", text) or text == text.upper():
        return False
    if re.search(r"[/\\_]", text):
        return True
    if len(text) < _MIN_LOWER_CASE_LENGTH:
        raise InputError(f"{text}: no such file or directory; write a peptide in upper case")
    return False
