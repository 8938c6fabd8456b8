"""Maps the three-letter names of standard, modified and force-field residues to letters."""

from typing import Final

import gemmi

from rdvp.core import residues

STANDARD_LETTERS: Final = {
    gemmi.expand_one_letter(letter, gemmi.ResidueKind.AA): letter for letter in residues.AMINO_ACIDS
}
"""The one-letter code of each standard three-letter code."""

# Protonation and disulfide states of Amber, CHARMM and GROMACS.
_FORCE_FIELD_NAMES: Final = {
    "C": "CYX CYM CYD",
    "D": "ASH",
    "E": "GLH",
    "H": "HID HIE HIP HSD HSE HSP",
    "K": "LYN LSN",
    "R": "ARN",
    "Y": "TYM",
}
_LETTER_BY_NAME: Final = STANDARD_LETTERS | {
    name: letter for letter, names in _FORCE_FIELD_NAMES.items() for name in names.split()
}


def get_parent_letter(name: str) -> str:
    """Returns the letter of the amino acid that the residue `name` derives from.

    Returns X for an amino acid without a known parent, and "" for any other component.
    """
    if letter := _LETTER_BY_NAME.get(name):
        return letter
    component = gemmi.find_tabulated_residue(name) if name.isascii() else None
    if not (component and component.is_amino_acid()):
        return ""
    return component.one_letter_code.upper().strip() or "X"
