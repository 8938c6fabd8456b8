"""Reads the candidate template chains of structure files, without low-confidence residues."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Float

from rdvp.core import files, limits
from rdvp.core.errors import InputError
from rdvp.core.records import CA, Backbone
from rdvp.formats import structures, text
from rdvp.formats.chains import Chain

MIN_PLDDT: Final = 70.0
"""Residues of a predicted structure below this confidence are not used."""

_MAX_GAP_LENGTH: Final = 50
_NEIGHBOUR_RADIUS: Final = 12.0
"""In Å, between CA atoms. The neighbour count measures burial."""

_log = logging.getLogger(__name__)


class TemplateChain(NamedTuple):
    """A chain that may serve as a template."""

    name: str
    """The file name and the chain ID, as in `1ubq.pdb:A`."""
    backbone: Backbone
    """Breaks are filled with X. Unresolved and low-confidence residues are NaN."""
    path: Path


def read_template_chains(specification: files.PathLike) -> list[TemplateChain]:
    """Returns the chains of a structure file, of `FILE:CHAIN`, or of a directory's files.

    An invalid file in a directory is logged and skipped; any other raises InputError.
    """
    path = files.expand_path(specification)
    if os.path.isdir(path):
        return _read_directory(path)
    filename, _, chain_id = str(path).rpartition(":")
    if not os.path.exists(path) and os.path.exists(filename):
        return list(_read_file(Path(filename), chain_id))
    return list(_read_file(path, None))


def _read_directory(directory: Path) -> list[TemplateChain]:
    chains: list[TemplateChain] = []
    for path in text.list_files(directory):
        if text.split_name(path)[1] in structures.EXTENSIONS:
            try:
                chains += _read_file(path, None)
            except InputError as error:
                _log.warning("skipped the template %s", error)
    if not chains:
        extensions = " ".join(structures.EXTENSIONS)
        raise InputError(f"{directory}: holds no protein structure that ends in {extensions}")
    return chains


def _read_file(path: Path, chain_id: str | None) -> Iterator[TemplateChain]:
    """Yields the chains of one file. Of identical chains, only the first is yielded."""
    structure_file = structures.read_structure_file(path, chain_id)
    seen_sequences = set()
    for chain in structure_file.list_separate_chains():
        if chain.backbone.sequence in seen_sequences:
            continue
        seen_sequences.add(chain.backbone.sequence)
        name = f"{path.name}:{chain.name}".removesuffix(":")
        backbone = chain.fill_breaks(_MAX_GAP_LENGTH)
        if len(backbone.sequence) > limits.MAX_PROFILE_RESIDUES:
            raise InputError(f"{path}: a chain has over {limits.MAX_PROFILE_RESIDUES:,} residues")
        plddt = extract_plddt(chain, structure_file.is_predicted)
        if plddt is not None and (low_mask := plddt < MIN_PLDDT).any():
            backbone.coords[np.flatnonzero(backbone.resolved_mask)[low_mask]] = np.nan
            _log.info(
                "%s: is predicted; left out the %d of %d residues with pLDDT below %g",
                name,
                low_mask.sum(),
                len(low_mask),
                MIN_PLDDT,
            )
        yield TemplateChain(name, backbone, path)


def extract_plddt(chain: Chain, is_predicted: bool | None) -> Float[np.ndarray, " residues"] | None:
    """Returns each residue's pLDDT, from 0 to 100, or None if the B-factors are not pLDDT.

    If `is_predicted` is None, the values decide: predictors write one value for a whole
    residue or fractions below 1, and pLDDT rises with burial whereas a B-factor falls.
    """
    values = chain.b_factors[:, CA]
    if is_predicted is False or not (values.min() >= 0 and 0 < values.max() <= 100):
        return None
    is_fraction = values.max() <= 1
    plddt = 100 * values if is_fraction else values
    if is_predicted:
        return plddt
    if values.min() == values.max():
        return None
    has_other_atoms = np.isfinite(chain.b_factors).sum() > len(values)
    varies_within_residues = (np.abs(chain.b_factors - values[:, None]) > 0).any()
    correlation = _correlate_with_burial(plddt, chain.backbone.coords[:, CA])
    if is_fraction or (has_other_atoms and not varies_within_residues):
        return plddt if correlation > -0.3 else None
    return plddt if correlation > 0.2 and plddt.max() > MIN_PLDDT else None


def _correlate_with_burial(
    values: Float[np.ndarray, " residues"], ca_coords: Float[np.ndarray, "residues 3"]
) -> float:
    """Returns the Pearson correlation of `values` with the CA neighbour count."""
    from scipy import spatial

    tree = spatial.KDTree(ca_coords)
    neighbour_counts = tree.query_ball_point(ca_coords, _NEIGHBOUR_RADIUS, return_length=True)
    if np.ptp(neighbour_counts) == 0:
        return 0.0
    return float(np.corrcoef(values, neighbour_counts)[0, 1])
