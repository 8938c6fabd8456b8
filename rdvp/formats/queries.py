"""Reads the proteins of a user's file or directory, and logs how each file was interpreted."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final

from rdvp.core import limits
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.files import PathLike
from rdvp.core.records import Alignment
from rdvp.core.secondary import Profile
from rdvp.formats import (
    biopython_formats,
    colabfold,
    job_files,
    naming,
    profiles,
    records,
    sequences,
    text,
)
from rdvp.formats.records import Record, RecordSet

ALIGNMENT_EXTENSIONS: Final = (
    *(".a3m", ".a2m", ".sto", ".stk", ".aln", ".afa"),
    *(".ali", ".psi", ".phy", ".phylip", ".msf", ".nex", ".nexus"),
)
SEQUENCE_EXTENSIONS: Final = (".fasta", ".fa", ".faa", ".fas", ".fsa", ".pep", ".seq", ".pir")
_JOB_EXTENSIONS: Final = (".yaml", ".yml", ".json", ".csv")
"""In a directory, such a file is an input only if its content is in a known format."""
_PROFILE_EXTENSIONS: Final = (".ss2", ".tsv", ".csv")

type Region = tuple[int, int]
"""The first and the last residue number, one-based and inclusive."""

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Query:
    """A protein to predict."""

    name: str
    """Unique in its batch, and safe as a file name."""
    alignment: Alignment
    profile: Profile | None = None
    """Another predictor's secondary structure, if the input was a profile."""
    record: str = ""
    """The first word of a FASTA header, as written."""
    source: Path | None = None
    """The file from which it was read."""
    row_name: str = ""
    """The name of the query's row, if the input was an alignment."""


class QueryError(InputError):
    """An invalid record or file of a batch.

    `name` is the result name that the record would have had, or "" for a whole file.
    `record` and `source` are as in `Query`.
    """

    def __init__(self, message: str, source: Path | None = None, record: str = "") -> None:
        super().__init__(message)
        self.name, self.record, self.source = "", record, source


def read_queries(
    path: PathLike,
    aligned: bool | None = None,
    with_profiles: bool = False,
    region: Region | None = None,
) -> list[Query | InputError]:
    """Returns the proteins of a file or directory, with a QueryError for each invalid one.

    `aligned` decides whether several records are one alignment; None detects it. With
    `with_profiles`, secondary-structure profiles are accepted too. With a `region`, a chain
    may exceed `limits.MAX_RESIDUES`; it is returned whole.
    """
    path, max_length = Path(path), _get_max_length(region)
    from_directory = path.is_dir()
    entries: list[Query | InputError] = []
    name_sources: dict[int, naming.NameSource] = {}
    for file in _list_input_files(path, with_profiles) if from_directory else [path]:
        try:
            with add_error_context(file):
                file_entries = _read_file(file, aligned, with_profiles, max_length)
        except InputError as error:
            entries.append(QueryError(str(error), file))
            continue
        is_only_protein = len(file_entries) == 1
        for file_entry in file_entries:
            name_sources[len(entries)] = naming.NameSource(file, file_entry.record, is_only_protein)
            entries.append(file_entry)
    names = naming.derive_names(list(name_sources.values()), from_directory)
    for index, name in zip(name_sources, names, strict=True):
        if isinstance(entry := entries[index], Query):
            entries[index] = dataclasses.replace(entry, name=name)
        elif isinstance(entry, QueryError):
            entry.name = name
    return entries


def read_query(
    path: PathLike,
    aligned: bool | None = None,
    with_profiles: bool = False,
    region: Region | None = None,
) -> Query:
    """Returns the only protein of a file, or raises InputError. See `read_queries`."""
    first, *others = read_queries(path, aligned, with_profiles, region)
    if isinstance(first, InputError):
        raise first
    if others:
        content = "alignments" if first.row_name else "proteins"
        raise InputError(f"{path}: holds {1 + len(others)} {content} where one is expected")
    return first


def parse_sequence(content: str, region: Region | None = None) -> str:
    """Returns the cleaned sequence in pasted text, which may have a FASTA header."""
    content = "\n".join(content.splitlines())
    record_set = records.parse_records(content if ">" in content else f">\n{content}")
    if len(record_set.records) != 1:
        raise InputError(f"holds {len(record_set.records)} sequences where one is expected")
    return _clean_record(record_set, record_set.records[0], _get_max_length(region), "sequence")


def split_into_chunks(queries: Sequence[Query], residue_count: int) -> Iterator[list[Query]]:
    """Yields consecutive groups of `queries`, each of about `residue_count` residues."""
    end_offsets = itertools.accumulate(len(query.alignment.sequence) for query in queries)
    offset_queries = zip(end_offsets, queries, strict=True)
    for _, chunk in itertools.groupby(offset_queries, lambda pair: pair[0] // residue_count):
        yield [query for _, query in chunk]


def _get_max_length(region: Region | None) -> int:
    return limits.MAX_RESIDUES if region is None else limits.MAX_PROFILE_RESIDUES


def _list_input_files(directory: Path, with_profiles: bool) -> list[Path]:
    extensions: tuple[str, ...] = SEQUENCE_EXTENSIONS + ALIGNMENT_EXTENSIONS
    if with_profiles:
        extensions += _PROFILE_EXTENSIONS
    input_files, skipped_names = [], []
    for path in text.list_files(directory):
        extension = text.split_name(path)[1]
        if extension in extensions or (extension in _JOB_EXTENSIONS and _is_job_file(path)):
            input_files.append(path)
        else:
            skipped_names.append(path.name)
    if not input_files:
        raise InputError(f"{directory}: holds no file that ends in {' '.join(extensions)}")
    if skipped_names:
        _log.info(
            "%s: skipped %d other files, such as %s",
            directory,
            len(skipped_names),
            skipped_names[0],
        )
    return input_files


def _is_job_file(path: Path) -> bool:
    try:
        return job_files.is_job_text(text.read_text(path))
    except InputError:
        return False


def _read_file(
    path: Path, aligned: bool | None, with_profiles: bool, max_length: int
) -> list[Query | QueryError]:
    """Returns the file's proteins, which have no names yet."""
    stem, extension = text.split_name(path)
    content = text.read_text(path, keep_nul=True)
    has_profile_extension = with_profiles and extension in profiles.EXTENSIONS
    if profiles.is_profile_text(content) or (
        has_profile_extension and not job_files.is_job_text(content)
    ):
        if not with_profiles:
            raise InputError("holds secondary structure, which rdvp secondary and score take")
        profile = profiles.parse_profile(content)
        _log.info("%s: read as a profile of the states %s", path, profile.alphabet)
        return [Query("", Alignment.from_sequence(profile.sequence), profile, source=path)]

    if aligned is None and extension in ALIGNMENT_EXTENSIONS:
        aligned = True
    record_sets = _parse_record_sets(content, path, aligned)
    entries: list[Query | QueryError] = []
    for record_set in record_sets:
        is_alignment = aligned
        if is_alignment is None:
            is_alignment = record_set.is_aligned or _look_aligned(record_set.records)
        if is_alignment:
            record_set.has_insertions |= extension in (".a3m", ".a2m")
            _remove_hhsuite_consensus(record_set)
        else:
            job_files.remove_non_protein_records(record_set)
        for warning in record_set.warnings:
            _log.warning("%s: %s", path, warning)
        if not record_set.records:
            raise InputError("holds no sequence of a protein")
        if is_alignment:
            if len(record_sets) > 1 and not record_set.name:
                record_set.name = f"{stem}_{record_set.records[0].name}"
            entries.append(_build_aligned_query(record_set, path, max_length))
        else:
            entries += _build_unaligned_queries(record_set, path, max_length)
    return entries


def _parse_record_sets(content: str, path: Path, aligned: bool | None) -> list[RecordSet]:
    """Detects the format by content. Returns one record set for each query's alignment or job."""
    if job_record_sets := job_files.parse_jobs(content, path.parent):
        return job_record_sets
    record_set = (
        biopython_formats.parse_nexus(content)
        or biopython_formats.parse_pir(content)
        or biopython_formats.parse_msf(content)
        or biopython_formats.parse_phylip(content)
        or job_files.parse_table(content)
    )
    if record_set is None:
        return colabfold.parse_blocks(content, aligned)
    records.remove_annotation_rows(record_set)
    return [record_set]


def _look_aligned(candidates: list[Record]) -> bool:
    """Returns whether the records have gaps and a common column count."""
    rows = [record.letters.removesuffix("*") for record in candidates]
    if len(rows) < 2 or not any(records.has_gaps(row.rstrip(".")) for row in rows):
        return False
    # If most rows have gaps, a row of another length is an error in an alignment.
    if 2 * sum("-" in row for row in rows) > len(rows) or len(set(map(len, rows))) == 1:
        return True
    column_counts = {len(sequences.remove_insertions(row)) for row in rows}
    return len(column_counts) == 1 and 0 not in column_counts


def _remove_hhsuite_consensus(record_set: RecordSet) -> None:
    """HH-suite writes a row `NAME_consensus` above the query `NAME`."""
    names = [record.name for record in record_set.records[:2]]
    if len(names) == 2 and names[0] == f"{names[1]}_consensus":
        del record_set.records[0]
        record_set.warnings.append(f"left out the consensus row {names[0]}")


def _build_aligned_query(record_set: RecordSet, path: Path, max_length: int) -> Query:
    query_record = record_set.records[0]
    if error := record_set.errors.get(query_record):
        raise InputError(f"record {query_record.name}: {error}")
    alignment = sequences.build_alignment(
        record_set.records, record_set.has_insertions, max_length, str(path)
    )
    gap_count = query_record.letters.count("-") + query_record.letters.count("~")
    is_a3m = record_set.has_insertions and record_set.format_name == "FASTA"
    _log.info(
        "%s: read as an alignment of %d rows (%s); the query is %s, of %d residues%s",
        path,
        alignment.depth,
        "a3m" if is_a3m else record_set.format_name,
        query_record.name or "the first row",
        len(alignment.sequence),
        f"; left out {gap_count} columns in which it has a gap" if gap_count else "",
    )
    return Query("", alignment, record=record_set.name, source=path, row_name=query_record.name)


def _build_unaligned_queries(
    record_set: RecordSet, path: Path, max_length: int
) -> list[Query | QueryError]:
    entries: list[Query | QueryError] = []
    for record in record_set.records:
        subject = f"{path}: record {record.name}" if record.name else str(path)
        try:
            sequence = _clean_record(record_set, record, max_length, subject)
        except InputError as error:
            entries.append(QueryError(f"{subject}: {error}", path, record.name))
        else:
            alignment = Alignment.from_sequence(sequence)
            entries.append(Query("", alignment, record=record.name, source=path))
    first, format_name = entries[0], record_set.format_name
    if len(entries) > 1:
        _log.info("%s: read as %d unaligned sequences (%s)", path, len(entries), format_name)
    elif isinstance(first, Query):
        _log.info(
            "%s: read as one sequence (%s); the query is %s, of %d residues",
            path,
            format_name,
            first.record or "unnamed",
            len(first.alignment.sequence),
        )
    return entries


def _clean_record(record_set: RecordSet, record: Record, max_length: int, subject: str) -> str:
    if record_set.errors and (error := record_set.errors.get(record)):
        raise InputError(error)
    sequence = sequences.clean_sequence(record.letters, max_length, subject)
    if "-" in record.letters:
        _log.warning("%s: removed %d gap characters", subject, record.letters.count("-"))
    return sequence
