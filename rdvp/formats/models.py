"""Writes models as PDB, ModelCIF and CASP TS, with the confidence in the B-factor column."""

import dataclasses
import itertools
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Final

import gemmi
import numpy as np
from jaxtyping import Float

from rdvp.core.pair_geometry import MAX_DISULFIDE_LENGTH
from rdvp.core.records import Model, Structure

_PROGRAM_NAME: Final = "rdvp"
_CHAIN: Final = "A"
_REMARK_WIDTH: Final = 69
_MAX_CASP_MODELS: Final = 5
_ASCII_SUBSTITUTES: Final = str.maketrans('–"', "-'")
"""`modelcif` cannot write a value that has both kinds of quotation mark."""


@dataclasses.dataclass(frozen=True)
class ModelHeader:
    """What a model file states besides its atoms."""

    name: str
    version: str = ""
    """Of the program."""
    verdict: str = ""
    first_residue_number: int = 1

    @property
    def program(self) -> str:
        """The program's name and version."""
        return f"{_PROGRAM_NAME} {self.version}".strip()


def get_residue_name(letter: str) -> str:
    """Returns the three-letter code of an amino acid, or UNK for X."""
    return gemmi.expand_one_letter(letter, gemmi.ResidueKind.AA)


def format_pdb(
    structure: Structure,
    b_factors: Float[np.ndarray, " residues"] | None = None,
    header: ModelHeader | None = None,
) -> str:
    """Returns PDB text with SSBOND records, and the HEADER and CRYST1 that DSSP requires."""
    if b_factors is None:
        b_factors = np.zeros(len(structure.sequence))
    first_residue_number = header.first_residue_number if header else 1
    converted = _convert_to_gemmi(structure, b_factors, first_residue_number)
    if header:
        paragraphs = [f"Predicted by {header.program}: {header.name}", header.verdict]
        paragraphs.append(_describe_b_factors(b_factors))
        converted.raw_remarks = [f"REMARK  99 {line}" for line in _wrap_as_ascii(paragraphs)]
    return f"{'HEADER    PREDICTED MODEL':80}\n" + converted.make_pdb_string()


def format_mmcif(model: Model, header: ModelHeader) -> str:
    """Returns ModelCIF text with the quality metrics, and disulfides in `struct_conn`."""
    from rdvp.formats import modelcif_writer  # Imported here to keep start-up fast.

    text = modelcif_writer.format_model(
        model,
        name=_convert_to_ascii(header.name),
        program=_PROGRAM_NAME,
        version=header.version,
        details=_convert_to_ascii(f"{header.verdict} {_describe_b_factors(model.confidence)}"),
        first_residue_number=header.first_residue_number,
    )
    # `modelcif` cannot write connections, so gemmi's categories are appended to its data block.
    converted = _convert_to_gemmi(model.structure, model.confidence, header.first_residue_number)
    groups = gemmi.MmcifOutputGroups(False, conn=True)
    return text + converted.make_mmcif_block(groups).as_string().partition("\n")[2]


def format_casp_ts(models: Sequence[Model], header: ModelHeader) -> str:
    """Returns CASP TS text of the first five models. `header.verdict` is that of the first."""
    lines = ["PFRMAT TS", f"TARGET {header.name}", f"AUTHOR {_PROGRAM_NAME}"]
    lines += [f"REMARK {line}" for line in _wrap_as_ascii([header.verdict])]
    lines.append(f"METHOD {header.program}")
    for number, model in enumerate(models[:_MAX_CASP_MODELS], 1):
        records = format_pdb(model.structure, model.confidence, header).splitlines()
        atoms = [record for record in records if record.startswith("ATOM")]
        lines += [f"MODEL  {number}", "PARENT N/A", *atoms, "TER", "END"]
    return "\n".join(lines) + "\n"


def parse_heavy_atoms(text: str, sequence: str) -> Structure:
    """Parses PDB text whose first chain holds exactly the residues of `sequence`, in order."""
    chain = gemmi.read_pdb_string(text)[0][0]
    atoms = [(index, atom) for index, residue in enumerate(chain) for atom in residue]
    atoms = [(index, atom) for index, atom in atoms if not atom.is_hydrogen()]
    return Structure(
        sequence,
        np.array([index for index, _ in atoms]),
        tuple(atom.name for _, atom in atoms),
        np.array([atom.pos.tolist() for _, atom in atoms]),
    )


def _describe_b_factors(b_factors: np.ndarray) -> str:
    if b_factors.any():
        return "The B-factor column holds the predicted lDDT, from 0 to 100."
    return "The B-factor column is 0, as there is no estimate of accuracy."


def _convert_to_ascii(text: str) -> str:
    """Returns one line of printable ASCII, without accents and with `?` for other characters."""
    line = " ".join(text.translate(_ASCII_SUBSTITUTES).split())
    return "".join(
        character if " " <= character <= "~" else "?"
        for character in unicodedata.normalize("NFKD", line)
        if not unicodedata.combining(character)
    )


def _wrap_as_ascii(paragraphs: Sequence[str]) -> list[str]:
    return [
        line
        for paragraph in map(_convert_to_ascii, paragraphs)
        for line in textwrap.wrap(paragraph, _REMARK_WIDTH, break_on_hyphens=False)
    ]


def _convert_to_gemmi(
    structure: Structure, b_factors: Float[np.ndarray, " residues"], first_residue_number: int
) -> gemmi.Structure:
    chain = gemmi.Chain(_CHAIN)
    for index, letter in enumerate(structure.sequence):
        residue = gemmi.Residue()
        residue.name = get_residue_name(letter)
        residue.seqid, residue.label_seq = gemmi.SeqId(index + first_residue_number, " "), index + 1
        residue.het_flag, residue.entity_type = "A", gemmi.EntityType.Polymer
        residue.subchain = _CHAIN
        chain.add_residue(residue)
    for index, name, xyz in zip(structure.residue, structure.names, structure.coords, strict=True):
        atom = gemmi.Atom()
        atom.name, atom.element, atom.pos = name, gemmi.Element(name[0]), gemmi.Position(*xyz)
        atom.b_iso = b_factors[index]
        chain[index].add_atom(atom)
    converted, model = gemmi.Structure(), gemmi.Model(1)
    model.add_chain(chain)
    converted.add_model(model)
    converted.spacegroup_hm = "P 1"
    converted.setup_entities()
    converted.entities[0].full_sequence = [residue.name for residue in chain]
    for connection in _find_disulfide_connections(chain):
        converted.connections.append(connection)
    return converted


def _find_disulfide_connections(chain: gemmi.Chain) -> list[gemmi.Connection]:
    sulfurs = [
        (gemmi.AtomAddress(chain.name, residue.seqid, residue.name, atom.name), atom.pos)
        for residue in chain
        if residue.name == "CYS" and (atom := residue.find_atom("SG", "*"))
    ]
    connections: list[gemmi.Connection] = []
    for (first, first_position), (second, second_position) in itertools.combinations(sulfurs, 2):
        if (length := first_position.dist(second_position)) <= MAX_DISULFIDE_LENGTH:
            connection = gemmi.Connection()
            connection.name = f"disulf{len(connections) + 1}"
            connection.type, connection.asu = gemmi.ConnectionType.Disulf, gemmi.Asu.Same
            connection.partner1, connection.partner2 = first, second
            connection.reported_distance = length
            connections.append(connection)
    return connections
