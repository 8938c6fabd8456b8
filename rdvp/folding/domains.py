"""Splits a chain into domains by recursive minimum cuts of its predicted contact map."""

import dataclasses
import itertools
from typing import Final

import numpy as np
from jaxtyping import Float, Int

from rdvp.core.estimates import PairMap
from rdvp.core.pair_geometry import compute_sequence_separation

_MIN_DOMAIN_LENGTH: Final = 40
_MIN_CONTACT_DENSITY: Final = 0.35
"""Expected contacts per residue of a domain. A disordered terminus or a linker has fewer."""
_MAX_CUT_RATIO: Final = 0.14
"""The contacts between two domains, divided by those within the domain that has fewer."""
_MIN_INTERFACE_CONTACTS: Final = 8
_MAX_CUT_POSITIONS: Final = 256


@dataclasses.dataclass(frozen=True)
class Domains:
    """A partition of a chain's residues."""

    members: list[Int[np.ndarray, " residues"]]
    """The zero-based residue indices of each domain."""
    placed: list[tuple[int, int]]
    """The pairs of domains whose relative position several probable contacts determine."""


def find_domains(contact: PairMap) -> Domains:
    """Returns the domains, in sequence order, for L x L contact probabilities."""
    separation = compute_sequence_separation(len(contact))
    probable = contact * ((contact > 0.3) & (separation >= 6))
    pending, members = [np.arange(len(contact))], []
    while pending:
        indices = pending.pop()
        if (segment := _find_minimum_cut(probable[np.ix_(indices, indices)])) is None:
            members.append(indices)
        else:
            pending += [indices[segment], np.delete(indices, segment)]
    members.sort(key=lambda indices: indices[0])
    is_confident = (probable > 0.5) & (separation >= 24)
    placed = [
        (first, second)
        for first, second in itertools.combinations(range(len(members)), 2)
        if is_confident[np.ix_(members[first], members[second])].sum() >= _MIN_INTERFACE_CONTACTS
    ]
    return Domains(members, placed)


def _find_minimum_cut(contact: Float[np.ndarray, "residues residues"]) -> slice | None:
    """Returns the segment with the lowest cut ratio, if it and the rest are both domains."""
    length = len(contact)
    positions = np.linspace(0, length, min(length + 1, _MAX_CUT_POSITIONS)).astype(int)
    prefix_sums = np.pad(contact.cumsum(0, float).cumsum(1), (1, 0))[np.ix_(positions, positions)]
    size, diagonal = positions - positions[:, None], np.diag(prefix_sums)
    inside = (diagonal + diagonal[:, None] - 2 * prefix_sums) / 2
    across = prefix_sums[-1] - prefix_sums[-1][:, None] - 2 * inside
    outside = prefix_sums[-1, -1] / 2 - inside - across
    is_valid = np.minimum(size, length - size) >= _MIN_DOMAIN_LENGTH
    is_valid &= inside >= _MIN_CONTACT_DENSITY * size
    is_valid &= outside >= _MIN_CONTACT_DENSITY * (length - size)
    ratio = np.where(is_valid, across / np.maximum(np.minimum(inside, outside), 1), np.inf)
    first, last = np.unravel_index(ratio.argmin(), ratio.shape)
    return slice(positions[first], positions[last]) if ratio.min() < _MAX_CUT_RATIO else None
