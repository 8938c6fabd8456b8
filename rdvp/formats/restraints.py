"""Reads any restraint file that rdvp can fold."""

from pathlib import Path

from rdvp.core.distances import PairRestraints
from rdvp.core.errors import InputError, add_error_context
from rdvp.core.estimates import PairMap
from rdvp.core.files import PathLike
from rdvp.formats import archives, distances, rr, text, trrosetta


def read_restraints(path: PathLike, sequence: str | None = None) -> PairRestraints:
    """Reads `distances.npz`, a trRosetta `.npz`, or a contact file.

    `sequence` is required if the file has none. If the file has one, `sequence` must equal it or
    be the whole protein of which it is a region.
    """
    return read_restraints_with_scores(Path(path), sequence)[0]


def read_restraints_with_scores(path: Path, sequence: str | None) -> tuple[PairRestraints, PairMap]:
    """Also returns the file's own L x L scores, with NaN for the pairs that it omits."""
    with add_error_context(path):
        if (extension := text.split_name(path)[1]) != ".npz":
            table = rr.parse_contacts(text.read_text(path), extension == ".mat")
            sequence = _resolve_sequence(table.sequence, sequence, table.first_residue_number)
            return table.build_restraints(sequence), table.build_score_matrix(len(sequence))
        arrays = archives.read_archive(path)
        if "format_version" in arrays:
            restraints = distances.from_arrays(arrays)
            _resolve_sequence(restraints.sequence, sequence, restraints.first_residue_number)
        elif "dist" in arrays:
            restraints = trrosetta.from_arrays(arrays, _resolve_sequence(None, sequence))
        else:
            raise InputError("is neither rdvp's distances.npz nor trRosetta's, which has 'dist'")
        return restraints, restraints.contact


def _resolve_sequence(
    stored: str | None, requested: str | None, first_residue_number: int = 1
) -> str:
    if stored and requested and stored != requested:
        is_region = first_residue_number > 1
        if not (is_region and requested.startswith(stored, first_residue_number - 1)):
            raise InputError(
                f"is of another sequence ({stored[:12]}..., {len(stored)} residues) "
                "than the one given"
            )
    if sequence := stored or requested:
        return sequence
    raise InputError("holds no sequence; give one with --sequence FASTA")
