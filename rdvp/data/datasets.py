"""Lists the proteins of a data set: an indexed one, or a directory of structure files."""

import collections
import csv
import dataclasses
import functools
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Final

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.core.files import PathLike
from rdvp.data import groups, shards
from rdvp.data.protein import Entry, Protein, TemplateHit
from rdvp.formats import queries, structures, text

INDEX_FILE: Final = "index.tsv"
TEMPLATE_TABLE: Final = "templates.tsv"
"""Columns: query, template, the zero-based start in each, and the CIGAR string."""
_VALIDATION_FRACTION: Final = 0.1

_log = logging.getLogger(__name__)


def hash_to_unit_interval(name: str, seed: int = 0) -> float:
    """Returns a number from 0 to 1 that depends on `name` and `seed` alone."""
    if seed:  # A CRC is linear, so those of salted names would not be independent.
        name = files.compute_digest(f"{seed} {name}".encode())
    return zlib.crc32(name.encode()) / 2**32


def list_entries(directory: PathLike, alignment_directory: PathLike | None = None) -> list[Entry]:
    """Returns the proteins of `directory`, or of its subdirectories that have an index.

    `alignment_directory` adds template hits, and an alignment to each entry that has none.
    """
    root = _check_directory(directory)
    index_paths = sorted(root.glob(INDEX_FILE)) or sorted(root.glob(f"*/{INDEX_FILE}"))
    entries = [entry for path in index_paths for entry in _read_index(path)]
    if not (entries := entries if index_paths else _list_structure_files(root)):
        raise InputError(f"{root}: holds no protein in a PDB or mmCIF file, and no {INDEX_FILE}")
    if alignment_directory is None:
        return entries
    return _add_homologues(entries, _check_directory(alignment_directory))


def _check_directory(directory: PathLike) -> Path:
    if not (path := files.expand_path(directory)).is_dir():
        raise InputError(f"{path}: is not a directory")
    return path


def _read_protein(structure_path: Path, query_path: Path | None = None) -> Protein:
    """`query_path` is an alignment or a FASTA file, whose sequence includes unresolved residues."""
    if query_path is None:
        return Protein(structures.read_backbone(structure_path))
    alignment = queries.read_query(query_path).alignment
    native = structures.read_backbone(structure_path, alignment.sequence)
    return Protein(native, alignment if alignment.depth > 1 else None)


def _index_queries(directory: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """Returns the files that give a full sequence, and the alignments among them, by stem."""
    alignments = text.index_files_by_stem(directory, queries.ALIGNMENT_EXTENSIONS)
    return text.index_files_by_stem(directory, queries.SEQUENCE_EXTENSIONS) | alignments, alignments


def _read_index(index_path: Path) -> list[Entry]:
    """Rows without a split are test data, which nothing trains on."""
    directory = index_path.parent
    structure_paths = text.index_files_by_stem(directory, structures.EXTENSIONS)
    query_paths, alignment_paths = _index_queries(directory)
    entries = []
    for row in csv.DictReader(text.read_text(index_path).splitlines(), delimiter="\t"):
        if row.get("compact") == "0":
            continue
        try:
            name, length = row["id"], int(row["length"])
            if "shard" in row:
                paths = [directory / row["shard"]]
                load = functools.partial(shards.read_chain, paths[0], name)
            else:
                paths = [structure_paths[name], *filter(None, [query_paths.get(name)])]
                load = functools.partial(_read_protein, *paths)
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(f"{index_path}: missing or wrong column or file: {error}") from error
        entry = Entry(
            name=name,
            length=length,
            split=row.get("split", "test"),
            group=row.get("group") or row.get("category") or name,
            has_alignment=name in alignment_paths,
            load=load,
            near_cb513=row.get("near_cb513") == "1",
            paths=tuple(paths),
        )
        entries.append(entry)
    return entries


def _list_structure_files(directory: Path) -> list[Entry]:
    """A tenth of the groups are the validation split; at least one, if there are several."""
    query_paths, _ = _index_queries(directory)
    entries, sequences = [], []
    for name, path in text.index_files_by_stem(directory, structures.EXTENSIONS).items():
        paths = path, *filter(None, [query_paths.get(name)])
        load = functools.partial(_read_protein, *paths)
        try:
            protein = load()
        except InputError as error:
            _log.warning("%s; it is left out of the data set", error)
            continue
        length, has_alignment = len(protein.sequence), protein.alignment is not None
        entries.append(Entry(name, length, "train", name, has_alignment, load, paths=paths))
        sequences.append(protein.sequence)
    group_names = groups.assign_groups(sequences) if sequences else []
    shuffled = sorted(set(group_names), key=hash_to_unit_interval)
    held_out = set(shuffled[: max(len(shuffled) > 1, round(_VALIDATION_FRACTION * len(shuffled)))])
    return [
        dataclasses.replace(
            entry, group=group, split="validation" if group in held_out else "train"
        )
        for entry, group in zip(entries, group_names, strict=True)
    ]


def _add_homologues(entries: list[Entry], directory: Path) -> list[Entry]:
    paths = {
        n: shard for shard in sorted(directory.glob("*.npz")) for n in shards.list_alignments(shard)
    }
    paths |= _index_queries(directory)[1]
    hits = _read_template_hits(directory, entries)
    updated = []
    for entry in entries:
        entry = dataclasses.replace(entry, template_hits=tuple(hits.get(entry.name, ())))
        if not entry.has_alignment and (path := paths.get(entry.name)):
            load = functools.partial(_load_with_alignment, entry.load, path, entry.name)
            entry = dataclasses.replace(
                entry, has_alignment=True, load=load, paths=(*entry.paths, path)
            )
        updated.append(entry)
    return updated


def _load_with_alignment(load: Callable[[], Protein], path: Path, name: str) -> Protein:
    protein = load()
    if path.suffix == ".npz":
        alignment = shards.read_alignment(path, name, protein.sequence)
    else:
        alignment = queries.read_query(path).alignment
    if alignment.sequence != protein.sequence or alignment.rows.shape[1] != len(protein.sequence):
        raise InputError(f"{path}: its query is not the sequence of {name}")
    return dataclasses.replace(protein, alignment=alignment if alignment.depth > 1 else None)


def _read_template_hits(directory: Path, entries: list[Entry]) -> dict[str, list[TemplateHit]]:
    """A name that several entries have is ambiguous, so its hits are left out."""
    name_counts = collections.Counter(entry.name for entry in entries)
    hits = collections.defaultdict(list)
    for path in sorted(directory.glob(f"{TEMPLATE_TABLE}*"))[:1]:
        for line in text.read_text(path).splitlines() if path.stat().st_size else ():
            try:
                query, template, query_start, template_start, cigar = line.split("\t")
                hit = TemplateHit(template, int(query_start), int(template_start), cigar)
            except ValueError as error:
                raise InputError(f"{path}: {line[:40]!r} is not a template hit") from error
            if name_counts[query] == name_counts[template] == 1:
                hits[query].append(hit)
    return hits
