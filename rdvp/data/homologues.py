"""Searches alignments and templates for a data set, and stores them in a directory."""

import gzip
import itertools
import logging
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np

from rdvp.core import files, residues
from rdvp.core.records import Alignment
from rdvp.data.datasets import TEMPLATE_TABLE
from rdvp.data.protein import Entry, Protein
from rdvp.formats import sequences
from rdvp.search import mmseqs

_PROFILE_ROW_COUNT: Final = 100
_MAX_TEMPLATES: Final = 8

_log = logging.getLogger(__name__)


def write_alignments(
    entries: Sequence[Entry],
    database: Path,
    output_directory: Path,
    config: mmseqs.SearchConfig,
    batch_size: int,
    max_searches: int | None = None,
) -> None:
    """Writes `NAME.a3m.gz` for each entry that has neither an alignment nor that file.

    Each search holds `batch_size` entries. Held-out entries and one member of each group come
    first, so that an unfinished directory already covers most folds.
    """

    def get_path(entry: Entry) -> Path:
        return output_directory / f"{entry.name}.a3m.gz"

    pending = [e for e in _prioritise(entries) if not e.has_alignment and not get_path(e).exists()]
    batches = itertools.batched(pending, batch_size, strict=False)
    for batch in itertools.islice(batches, max_searches):
        _log.info("Searching %s with %d of %d pending queries", database, len(batch), len(pending))
        queries = (_build_query(entry.load()) for entry in batch)
        for index, alignment, _ in mmseqs.search_alignments(queries, database, config):
            text = sequences.format_a3m(alignment, batch[index].name)
            with files.write_atomically(get_path(batch[index])) as temporary_path:
                temporary_path.write_bytes(gzip.compress(text.encode(), compresslevel=1))


def write_templates(
    entries: Sequence[Entry], output_directory: Path, config: mmseqs.SearchConfig
) -> None:
    """Writes TEMPLATE_TABLE, unless it exists: each entry's best hits among training entries."""
    if (path := output_directory / TEMPLATE_TABLE).exists():
        return
    with tempfile.NamedTemporaryFile("w", suffix=".fasta") as fasta:
        for index, entry in enumerate(entries):
            if entry.split == "train":
                fasta.write(f">{index}\n{entry.load().sequence}\n")
        fasta.flush()
        queries = (_build_query(entry.load()) for entry in entries)
        hits = mmseqs.search_hits(queries, Path(fasta.name), config)
    lines = []
    for index, query_hits in itertools.groupby(hits, lambda hit: hit.query_index):
        others = [hit for hit in query_hits if int(hit.target_name) != index]
        for hit in others[:_MAX_TEMPLATES]:
            names = f"{entries[index].name}\t{entries[int(hit.target_name)].name}"
            lines.append(f"{names}\t{hit.query_start}\t{hit.target_start}\t{hit.cigar}\n")
    files.write_text(path, "".join(lines))


def _prioritise(entries: Sequence[Entry]) -> list[Entry]:
    """Orders held-out entries first, then each group's first member, then its second."""
    counters: dict[str, itertools.count] = {}
    ranks = [next(counters.setdefault(entry.group, itertools.count())) for entry in entries]
    order = sorted(range(len(entries)), key=lambda n: (entries[n].split == "train", ranks[n]))
    return [entries[index] for index in order]


def _build_query(protein: Protein) -> Alignment:
    """Returns the sequence with rows of its alignment, or with rows sampled from its profile."""
    rng = np.random.default_rng(zlib.crc32(protein.sequence.encode()))
    if protein.alignment is not None:
        return protein.alignment.sample(_PROFILE_ROW_COUNT, rng)
    query = Alignment.from_sequence(protein.sequence)
    if protein.profile is None:
        return query
    quantiles = rng.random((_PROFILE_ROW_COUNT, len(protein.sequence), 1), np.float32)
    states = (quantiles > protein.profile.cumsum(1)).sum(-1).clip(max=residues.GAP)
    return Alignment(protein.sequence, np.r_[query.rows, states.astype(np.uint8)])
