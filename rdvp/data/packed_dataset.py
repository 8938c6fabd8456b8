"""Packs a data set and ESM-2 into compressed parts, for a machine without network access."""

import collections
import gzip
import itertools
import logging
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Final

import numpy as np

from rdvp.core import files
from rdvp.core.cpus import count_available_cpus
from rdvp.data import datasets, shards
from rdvp.data.protein import Entry
from rdvp.features import esm_hub

ALIGNMENT_DIRECTORY: Final = "alignments"
ESM_DIRECTORY: Final = "esm"
_CHAIN_RESIDUES: Final = 500_000
_ALIGNMENT_CELLS: Final = 40_000_000
_ESM_BYTES: Final = 24_000_000
"""The uncompressed sizes of a part, which keep each compressed one under 25 MB."""

_log = logging.getLogger(__name__)


def pack_chains(entries: Sequence[Entry], directory: Path) -> None:
    """Writes the structures and their index."""
    lines = ["id\tlength\tshard\tsplit\tgroup\tnear_cb513\n"]
    named = zip(_make_names_unique(entries), entries, strict=True)
    sized = ((entry.length, (name, entry)) for name, entry in named)
    for number, part in enumerate(_split_by_size(sized, _CHAIN_RESIDUES)):
        shard_name = f"chains-{number:02}.npz"
        shards.write_chains(directory / shard_name, {name: entry.load() for name, entry in part})
        lines += [
            f"{name}\t{e.length}\t{shard_name}\t{e.split}\t{e.group}\t{e.near_cb513:d}\n"
            for name, e in part
        ]
    files.write_text(directory / datasets.INDEX_FILE, "".join(lines))


def pack_alignments(entries: Sequence[Entry], directory: Path, max_rows: int) -> None:
    """Writes up to `max_rows` random rows of each alignment, and the template hits."""
    names = _make_names_unique(entries)

    def load_columns() -> Iterator[tuple[int, tuple[str, np.ndarray]]]:
        for name, entry in zip(names, entries, strict=True):
            if entry.has_alignment and (alignment := entry.load().alignment):
                rows = alignment.sample(max_rows, np.random.default_rng(0)).rows
                yield rows.size, (name, np.ascontiguousarray(rows.T))

    with ThreadPoolExecutor(count_available_cpus()) as pool:
        jobs = [
            pool.submit(shards.write_archive, directory / f"{n:02}.npz", part, zipfile.ZIP_BZIP2)
            for n, part in enumerate(_split_by_size(load_columns(), _ALIGNMENT_CELLS))
        ]
    for job in jobs:
        job.result()
    rows = ((entry.name, *hit) for entry in entries for hit in entry.template_hits)
    if table := "".join("\t".join(map(str, row)) + "\n" for row in rows):
        with files.write_atomically(directory / f"{datasets.TEMPLATE_TABLE}.gz") as temporary_path:
            temporary_path.write_bytes(gzip.compress(table.encode(), mtime=0))


def pack_esm(name: str, directory: Path) -> None:
    """Writes the quantised ESM-2 model `name`, which ends in `esm_hub.INT8_SUFFIX`."""
    config_path, weights_path = esm_hub.locate_model(name)
    with files.write_atomically(directory / ESM_DIRECTORY) as temporary_directory:
        temporary_directory.mkdir()
        shutil.copyfile(config_path, temporary_directory / config_path.name)
        (temporary_directory / "name.txt").write_text(name)
        with weights_path.open("rb") as file:
            for number, content in enumerate(iter(lambda: file.read(_ESM_BYTES), b"")):
                part_path = temporary_directory / f"{number:03}.gz"
                part_path.write_bytes(gzip.compress(content, mtime=0))


def unpack_esm(dataset: files.PathLike) -> None:
    """Puts a packed data set's ESM-2, if it has one, where `esm_hub` looks for it."""
    source = Path(dataset, ESM_DIRECTORY)
    if not (source / "name.txt").is_file():
        return
    name = (source / "name.txt").read_text()
    target = esm_hub.get_quantised_directory(name.removesuffix(esm_hub.INT8_SUFFIX))
    config_name, weights_name = esm_hub.FILE_NAMES
    if (target / config_name).exists():
        return
    _log.info("Unpacking %s to %s", name, target)
    with (
        ThreadPoolExecutor(count_available_cpus()) as pool,
        files.write_atomically(target / weights_name) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        parts = sorted(source.glob("*.gz"))
        file.writelines(pool.map(lambda part: gzip.decompress(part.read_bytes()), parts))
    files.write_text(target / config_name, (source / config_name).read_text())


def _make_names_unique(entries: Sequence[Entry]) -> list[str]:
    """Two indexed directories may use one name. All its uses then get a number."""
    totals, counters = collections.Counter(e.name for e in entries), collections.Counter[str]()
    names = []
    for entry in entries:
        counters[entry.name] += 1
        names.append(
            f"{entry.name}~{counters[entry.name]}" if totals[entry.name] > 1 else entry.name
        )
    return names


def _split_by_size[Item](items: Iterable[tuple[int, Item]], size: int) -> Iterator[list[Item]]:
    """Groups consecutive items, each given with its size, into parts of about `size`."""
    total = 0

    def get_part_number(item: tuple[int, Item]) -> int:
        nonlocal total
        total += item[0]
        return total // size

    for _, part in itertools.groupby(items, get_part_number):
        yield [item for _, item in part]
