"""Reads and writes shards of chains and of alignments, which the manual describes."""

import functools
import threading
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Final

import numpy as np

from rdvp.core import files, residues
from rdvp.core.records import CB, Alignment, Backbone, fill_chain_breaks
from rdvp.data.protein import Protein

_MISSING_COORDINATE, _MISSING_AREA = -32768, 65535
_RESIDUE_ARRAYS: Final = ("sequence", "coords", "residue_number", "profile", "accessibility")
_unpack_lock: Final = threading.Lock()


def read_chain(shard: Path, name: str) -> Protein:
    """Returns one chain. Unknown residues without coordinates fill each break."""
    with _unpack_lock:
        chain = _unpack_shard(shard, shard.stat().st_mtime_ns)[name]
    coords = np.full((len(chain["sequence"]), 5, 3), np.nan, np.float32)
    coords[:, :CB] = np.where(chain["coords"] == _MISSING_COORDINATE, np.nan, chain["coords"] / 100)
    resolved = Backbone(chain["sequence"].tobytes().decode(), coords)
    native, indices = fill_chain_breaks(resolved, chain["residue_number"])
    area = np.full(len(native.sequence), np.nan, np.float32)
    if (stored_area := chain.get("accessibility")) is not None:
        area[indices] = np.where(stored_area == _MISSING_AREA, np.nan, stored_area)
    accessibility = residues.compute_relative_accessibility(native.sequence, area)
    if not chain["profile"].any():
        return Protein(native, accessibility=accessibility)
    profile = np.zeros((len(native.sequence), 20), np.float32)
    profile[indices] = chain["profile"].astype(np.float32) ** 2
    profile /= np.maximum(profile.sum(1, keepdims=True), 1)
    return Protein(native, profile=profile, accessibility=accessibility)


def write_chains(shard: Path, proteins: Mapping[str, Protein]) -> None:
    """Writes the proteins by name, without their alignments."""
    chains = list(map(_encode_chain, proteins.values()))
    arrays = {key: np.concatenate([chain[key] for chain in chains]) for key in _RESIDUE_ARRAYS}
    lengths = np.array([len(protein.sequence) for protein in proteins.values()])
    arrays |= {"ids": np.array(list(proteins)), "lengths": lengths}
    write_archive(shard, arrays.items(), zipfile.ZIP_DEFLATED)


def list_alignments(shard: Path) -> list[str]:
    """Returns the names of the alignments in a shard."""
    return _open_archive(shard, shard.stat().st_mtime_ns).files


def read_alignment(shard: Path, name: str, sequence: str) -> Alignment:
    """Returns the alignment of the protein `name`, which is stored column by column."""
    columns = _open_archive(shard, shard.stat().st_mtime_ns)[name]
    return Alignment(sequence, np.ascontiguousarray(columns.T))


def write_archive(path: Path, arrays: Iterable[tuple[str, np.ndarray]], compression: int) -> None:
    """Writes an `.npz` file one array at a time, with a `zipfile` compression."""
    with (
        files.write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", compression) as archive,
    ):
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _encode_chain(protein: Protein) -> dict[str, np.ndarray]:
    length, coords = len(protein.sequence), protein.native.coords[:, :CB]
    if np.nanmax(np.abs(coords)) > 300:  # The format ends at 327 Å.
        coords = coords - np.nanmean(coords, (0, 1))
    profile = np.zeros((length, 20)) if protein.profile is None else protein.profile
    area = np.full(length, np.nan)
    if protein.accessibility is not None:
        inverse_max_area = residues.compute_relative_accessibility(
            protein.sequence, np.ones(length)
        )
        area = protein.accessibility / inverse_max_area
    return {
        "sequence": np.frombuffer(protein.sequence.encode(), np.uint8),
        "coords": np.nan_to_num(np.rint(100 * coords), nan=_MISSING_COORDINATE).astype(np.int16),
        "residue_number": np.arange(length, dtype=np.int16),
        "profile": np.rint(31 * np.sqrt(profile)).astype(np.uint8),
        "accessibility": np.nan_to_num(np.rint(area), nan=_MISSING_AREA).astype(np.uint16),
    }


# The modification time is part of each cache key, so that a replaced file is read again.
@functools.cache
def _open_archive(path: Path, modification_time: int) -> np.lib.npyio.NpzFile:
    return np.load(path, allow_pickle=False)


@functools.cache
def _unpack_shard(shard: Path, modification_time: int) -> dict[str, dict[str, np.ndarray]]:
    with np.load(shard, allow_pickle=False) as file:
        boundaries = np.cumsum(file["lengths"])[:-1]
        columns = {key: np.split(file[key], boundaries) for key in _RESIDUE_ARRAYS if key in file}
        return {
            name: {key: chains[index] for key, chains in columns.items()}
            for index, name in enumerate(file["ids"].astype(str))
        }
