"""Writes benchmark inputs of any size, made from a data set's validation proteins."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rdvp.core import residues
from rdvp.core.distances import Distances
from rdvp.core.errors import InputError
from rdvp.core.pair_geometry import GEOMETRY_TYPES
from rdvp.core.records import Alignment, Backbone, Structure
from rdvp.data.protein import Entry
from rdvp.formats import models, sequences, trrosetta


def build_family(entries: Sequence[Entry], length: int, seed: int) -> tuple[Alignment, Backbone]:
    """Truncates a family to `length` residues, or concatenates several if none is that long.

    `entries` are sorted by length, and seed 0 takes the shortest family that is long enough.
    """
    families = [entry for entry in entries if entry.has_alignment]
    if sum(entry.length for entry in families) < length:
        raise InputError(f"the validation proteins with alignments have under {length} residues")
    candidates = [entry for entry in families if entry.length >= length]
    selected = [candidates[seed % len(candidates)]] if candidates else families[::-1]
    count = 1 + np.searchsorted(np.cumsum([entry.length for entry in selected]), length)
    proteins = [entry.load() for entry in selected[:count]]
    blocks = [protein.alignment.rows for protein in proteins if protein.alignment]
    depth = max(map(len, blocks))
    rows = np.hstack([np.resize(block, (depth, block.shape[1])) for block in blocks])
    sequence = "".join(protein.sequence for protein in proteins)[:length]
    coords = np.concatenate([protein.native.coords for protein in proteins])[:length]
    return Alignment(sequence, rows[:, :length]), Backbone(sequence, coords)


def resize_alignment(alignment: Alignment, depth: int, rng: np.random.Generator) -> Alignment:
    """Subsamples to `depth` rows, or adds rows that each recombine three real ones by column."""
    rows, missing_count = alignment.rows, max(depth - alignment.depth, 0)
    parents = rows[rng.integers(len(rows), size=(3, missing_count))]
    recombined = np.choose(rng.integers(3, size=parents.shape[1:], dtype=np.uint8), parents)
    return Alignment(alignment.sequence, np.r_[rows, recombined]).sample(depth, rng)


def write_alignment(alignment: Alignment, stem: Path) -> None:
    """Writes an `.a3m`, bare rows for CCMpred (`.aln`), and a database without gaps (`.db`)."""
    content = sequences.format_a3m(alignment, stem.name)
    stem.with_suffix(".a3m").write_text(content)
    stem.with_suffix(".db").write_text(content.replace("-", ""))
    stem.with_suffix(".aln").write_text("\n".join(residues.decode_rows(alignment.rows)) + "\n")


def write_protein(native: Backbone, stem: Path) -> None:
    """Writes a `.fasta` and a `.pdb` file."""
    stem.with_suffix(".fasta").write_text(f">{stem.name}\n{native.sequence}\n")
    stem.with_suffix(".pdb").write_text(models.format_pdb(Structure.from_backbone(native)))


def to_gdfold2_arrays(distances: Distances) -> dict[str, np.ndarray]:
    """Returns trRosetta's arrays, but in steps of 10 degrees and with the no-contact bin last."""
    distance_bins = np.roll(trrosetta.to_arrays(distances)["dist"], -1, -1)
    no_contact = distance_bins[..., -1:]
    arrays = {"dist": distance_bins}
    for name in "omega", "theta", "phi":
        angle_type = GEOMETRY_TYPES[name]
        edges = np.linspace(angle_type.edges[0], angle_type.edges[-1], angle_type.bins * 3 // 2 + 1)
        angle_bins = distances.estimates[name].compute_bin_probabilities(angle_type, edges)
        arrays[name] = np.concatenate([(1 - no_contact) * angle_bins, no_contact], -1)
    return arrays
