"""Builds Li & Xu's training set: CATH's S35 domains, cut from a local mirror of the PDB."""

import collections
import logging
import re
from pathlib import Path
from typing import Final

import numpy as np
import tqdm

from rdvp.core import files, limits, residues
from rdvp.core.errors import InputError
from rdvp.core.records import CA, CB, Backbone, Structure
from rdvp.data import datasets
from rdvp.formats import cath, models, structures, text

MIN_RESIDUES: Final = 25
MAX_MISSING_FRACTION: Final = 0.2
"""The fraction of CA and CB atoms that may lack coordinates. The paper gives no value."""
VALIDATION_FRACTION: Final = 1800 / 32511
SEQUENCES_FILENAME: Final = "sequences.fasta"
_MARKER_FILENAME: Final = ".cath"
"""Marks an output directory that a rerun may overwrite."""

_log = logging.getLogger(__name__)


def build_dataset(
    domain_list: Path, boundaries: Path, mirror: Path, output_directory: Path, seed: int = 0
) -> dict[str, int]:
    """Writes a data set in which each superfamily belongs to one split.

    Each domain gets a PDB file and a FASTA file, and SEQUENCES_FILENAME holds all sequences for
    a homologue search. Returns the domain count of each split and of each reason for exclusion.
    """
    domains = cath.read_domains(domain_list, boundaries)
    path_by_entry = _index_mirror(mirror)
    marker_path = output_directory / _MARKER_FILENAME
    if any(output_directory.glob("*")) and not marker_path.exists():
        raise InputError(f"{output_directory}: holds other files; choose a new directory")
    output_directory.mkdir(parents=True, exist_ok=True)
    marker_path.touch()
    index_rows, fasta_records = ["id\tlength\tsplit\tgroup\n"], []
    counts = collections.Counter[str]()
    for domain in tqdm.tqdm(domains, desc="Domains"):
        if isinstance(backbone := _extract_domain(domain, path_by_entry), str):
            counts[backbone] += 1
            continue
        # Chains `A` and `a` must not share a file on a case-insensitive file system.
        name = domain.name + ("l" if domain.chain.islower() else "")
        fasta_records.append(f">{name}\n{backbone.sequence}\n")
        pdb_text = models.format_pdb(Structure.from_backbone(backbone))
        files.write_text(output_directory / f"{name}.pdb", pdb_text)
        files.write_text(output_directory / f"{name}.fasta", fasta_records[-1])
        hash_value = datasets.hash_to_unit_interval(domain.superfamily, seed)
        split = "validation" if hash_value < VALIDATION_FRACTION else "train"
        counts[split] += 1
        index_rows.append(f"{name}\t{len(backbone.sequence)}\t{split}\t{domain.superfamily}\n")
    if not fasta_records:
        raise InputError(f"no domain is usable: {dict(counts)}")
    files.write_text(output_directory / SEQUENCES_FILENAME, "".join(fasta_records))
    files.write_text(output_directory / datasets.INDEX_FILE, "".join(index_rows))
    return dict(counts)


def _index_mirror(mirror: Path) -> dict[str, Path]:
    """Maps each PDB code to its file, in any directory layout. mmCIF takes precedence."""
    path_by_entry = {}
    for path in sorted(mirror.rglob("*"), key=lambda path: "cif" in path.name):
        stem, extension = text.split_name(path)
        code = re.fullmatch(r"(?:pdb_0000|pdb)?(\d\w{3})", stem.lower())
        if code and extension in structures.EXTENSIONS:
            path_by_entry[code[1]] = path
    if not path_by_entry:
        raise InputError(f"{mirror}: holds no file named like 1abc.cif.gz or pdb1abc.ent.gz")
    return path_by_entry


def _extract_domain(domain: cath.Domain, path_by_entry: dict[str, Path]) -> Backbone | str:
    """Returns the domain's backbone, or the reason for excluding it."""
    if not domain.segments:
        return "no boundaries"
    if not (path := path_by_entry.get(domain.entry)):
        return "not in the mirror"
    try:
        backbone = structures.read_segments(path, domain.chain, domain.segments)
    except InputError as error:
        _log.warning("%s: %s", domain.name, error)
        return "unreadable"
    if len(backbone.sequence) < MIN_RESIDUES:
        return "too short"
    if len(backbone.sequence) > limits.WINDOW_LENGTH:
        return "too long"
    missing_mask = np.isnan(backbone.coords[..., 0])
    glycine_mask = residues.is_one_of(backbone.sequence, "G")
    missing_fraction = np.r_[missing_mask[:, CA], missing_mask[~glycine_mask, CB]].mean()
    return backbone if missing_fraction <= MAX_MISSING_FRACTION else "too many missing atoms"
