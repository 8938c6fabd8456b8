"""Reads protein chains from PDB and mmCIF files."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import gemmi
import numpy as np

from rdvp.core import residues
from rdvp.core.errors import InputError, add_error_context, format_one_line
from rdvp.core.files import PathLike
from rdvp.core.records import Backbone
from rdvp.formats import chain_splitting, residue_names, text
from rdvp.formats.chains import MIN_IDENTITY, Chain, match_by_sequence

EXTENSIONS: Final = (".pdb", ".ent", ".cif", ".mmcif")

_PREDICTION_MARKER: Final = re.compile(
    r"\n(?:_ma_qa_metric|(?:HEADER|TITLE |REMARK).*(?i:ALPHAFOLD|ESMFOLD|PREDICT|PLDDT))"
)
_EXPERIMENT_MARKER: Final = re.compile(
    r"\n(?:EXPDTA|_exptl\.method) .*(?i:DIFFRACTION|NMR|MICROSCOPY|CRYSTALLOGRAPHY)"
)


@dataclasses.dataclass(frozen=True)
class StructureFile:
    """The protein chains of a file's first model, in their first conformation."""

    path: Path
    chains: list[Chain]
    is_predicted: bool | None
    """Whether the header declares a prediction or an experiment. None if it declares neither."""

    def list_separate_chains(self) -> list[Chain]:
        """Returns the chains that are not joined from others, longest first."""
        separate_chains = [chain for chain in self.chains if not chain.is_joined]
        return sorted(separate_chains, key=lambda chain: -len(chain.numbers))

    def build_mismatch_error(self, sequence: str) -> InputError:
        """Returns the error for a `sequence` that no chain matches."""
        return InputError(
            f"{self.path}: no chain is {MIN_IDENTITY:.0%} identical to the sequence "
            f"{sequence[:12]}..."
        )


def read_backbone(
    path: PathLike, sequence: str | None = None, chain: str | None = None
) -> Backbone:
    """Returns one chain of a structure file.

    With a `sequence`, the best-matching chain is aligned to it. Otherwise the longest chain
    is returned, with unknown residues in its breaks. `chain` is a chain or segment ID.
    """
    structure_file = read_structure_file(path, chain)
    if sequence is None:
        return structure_file.list_separate_chains()[0].fill_breaks()
    if not (match := match_by_sequence(sequence, structure_file.chains)):
        raise structure_file.build_mismatch_error(sequence)
    return match.build_backbone()


def read_structure_file(path: PathLike, chain: str | None = None) -> StructureFile:
    """Returns the file's protein chains, or only those with the chain or segment ID `chain`."""
    with add_error_context(path):
        content = _read_ascii(Path(path))
        chains = chain_splitting.extract_chains(_parse_structure(content, split_on_ter=True))
        if not chains:
            raise InputError("holds no protein chain in PDB or mmCIF format")
        if chain is not None:
            names = ", ".join(dict.fromkeys(candidate.name or "''" for candidate in chains))
            chains = [c for c in chains if chain in (c.chain_id, c.segment_id or c.chain_id)]
            if not chains:
                raise InputError(f"has no protein chain {chain!r}, only {names}")
    is_predicted = None
    if _EXPERIMENT_MARKER.search(content):
        is_predicted = False
    elif _PREDICTION_MARKER.search(content):
        is_predicted = True
    return StructureFile(Path(path), chains, is_predicted)


def read_segments(path: PathLike, chain: str, segments: Sequence[tuple[str, str]]) -> Backbone:
    """Returns the concatenated `segments` of a chain, including its unresolved residues.

    A segment is its first and last residue, each as the author's number and insertion code.
    Unresolved residues are taken from the deposited sequence.
    """
    with add_error_context(path):
        structure = _parse_structure(_read_ascii(Path(path)), split_on_ter=False)
        structure.merge_chain_parts()
        structure.remove_alternative_conformations()
        structure.setup_entities()
        structure.assign_label_seq_id(force=True)
        if not len(structure) or (gemmi_chain := structure[0].find_chain(chain)) is None:
            raise InputError(f"has no chain {chain!r}")
        polymer = gemmi_chain.get_polymer()
        entity = structure.get_entity_of(polymer) if len(polymer) else None
        deposited_names = list(map(gemmi.Entity.first_mon, entity.full_sequence)) if entity else []
        has_labels = bool(deposited_names) and all(residue.label_seq for residue in polymer)
        residue_by_position = {
            (residue.label_seq if has_labels else 0) or position: residue
            for position, residue in enumerate(polymer, 1)
        }
        position_by_id = {str(r.seqid): position for position, r in residue_by_position.items()}
        if missing := [end for segment in segments for end in segment if end not in position_by_id]:
            raise InputError(f"chain {chain} has no residue {missing[0]}")
    positions = [
        position
        for first, last in segments
        for position in range(position_by_id[first], position_by_id[last] + 1)
    ]
    letters, coords = [], np.full((len(positions), 5, 3), np.nan, np.float32)
    for index, position in enumerate(positions):
        residue = residue_by_position.get(position)
        name = deposited_names[position - 1] if residue is None else residue.name
        letters.append(residue_names.get_parent_letter(name) or "X")
        if residue is not None:
            coords[index] = np.array(chain_splitting.extract_atoms(residue))[:, :3]
    return Backbone(residues.standardise_sequence("".join(letters)), coords)


def _read_ascii(path: Path) -> str:
    """Returns the text after a newline. PDB columns count bytes, so each character is one."""
    content = text.read_text(path).replace("\xa0", " ").encode("ascii", "replace").decode()
    return "\n" + content.lstrip()


def _parse_structure(content: str, split_on_ter: bool) -> gemmi.Structure:
    try:
        if re.search(r"\n[ \t]*_atom_site\.", content):
            return gemmi.make_structure_from_block(gemmi.cif.read_string(content)[0])
        # The columns past the segment ID are often misused, and are not needed.
        width = 76 if _has_valid_segment_ids(content) else 72
        return gemmi.read_pdb_string(
            content, max_line_length=width, split_chain_on_ter=split_on_ter
        )
    except (RuntimeError, ValueError, IndexError) as error:
        raise InputError(f"is not valid PDB or mmCIF ({format_one_line(error)})") from error


def _has_valid_segment_ids(content: str) -> bool:
    """Returns whether columns 73-76 are constant within each residue, as segment IDs are."""
    fields = re.findall(r"\n(?:ATOM  |HETATM).{11}(.{10})(?:.{45}(.{0,4}))?", content)
    residue_ids = [residue_id for (residue_id, _), _ in itertools.groupby(fields)]
    return all(first != second for first, second in itertools.pairwise(residue_ids))
