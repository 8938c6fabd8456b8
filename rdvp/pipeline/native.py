"""Establishes which residues of a native structure correspond to those of a prediction."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path

from rdvp.core.files import PathLike
from rdvp.core.records import Backbone
from rdvp.formats import chains, structures
from rdvp.formats.chains import ChainMatch
from rdvp.formats.structures import StructureFile

_log = logging.getLogger(__name__)


class NativeStructure:
    """A native structure that is parsed once and aligned to any number of sequences."""

    def __init__(self, path: PathLike, chain: str | None = None) -> None:
        """`chain` is a chain or segment ID. By default, the best-matching chain is used."""
        self.file = structures.read_structure_file(path, chain)
        self._matches: dict[str, ChainMatch] = {}

    def align(self, sequence: str, append_unmatched: bool = False) -> Backbone:
        """Returns the native's coordinates along `sequence`. See `ChainMatch.build_backbone`."""
        if sequence not in self._matches:
            self._matches[sequence] = match_chain(self.file, [sequence])
        return self._matches[sequence].build_backbone(append_unmatched)

    def select_model_chain(self, model_file: StructureFile) -> Backbone:
        """Returns the longest chain of a model that corresponds to a chain of the native."""
        separate_chains = model_file.list_separate_chains()
        model_chains = separate_chains + [chain for chain in model_file.chains if chain.is_joined]
        backbones = [chain.fill_breaks() for chain in model_chains]
        sequences = [backbone.sequence for backbone in backbones]
        match = match_chain(self.file, sequences)
        index = sequences.index(match.sequence)
        # A model with TER records at its breaks consists of fragments of the native's chain.
        whole_chains = self.file.list_separate_chains()
        for joined_index in range(len(separate_chains), len(sequences)):
            joined_match = chains.match_by_sequence(sequences[joined_index], whole_chains)
            if joined_match and chains.is_clearly_better(joined_match, match):
                index, match = joined_index, joined_match
        if len(model_chains) > 1:
            _log.info("%s: scoring %s", model_file.path, model_chains[index].description)
        self._matches[match.sequence] = match
        return backbones[index]


def match_chain(structure_file: StructureFile, sequences: Sequence[str]) -> ChainMatch:
    """Returns the match of the first of `sequences` that has one, or raises InputError.

    If no chain has a similar sequence, as with a designed backbone, a chain of the same length
    is paired by position, with a warning.
    """
    for match_function in (chains.match_by_sequence, chains.match_by_position):
        for sequence in sequences:
            if not (match := match_function(sequence, structure_file.chains)):
                continue
            if match_function is chains.match_by_position:
                _log.warning(
                    "%s: only %d of %d residues are identical to the sequence %s...; "
                    "paired by position, since the lengths agree",
                    structure_file.path,
                    match.count_residues()[0],
                    len(sequence),
                    sequence[:12],
                )
            if len(structure_file.chains) > 1:
                _log.info("%s: using %s", structure_file.path, match.chain.description)
            return match
    raise structure_file.build_mismatch_error(sequences[0])


def read_cached_structure_file(path: PathLike, chain: str | None) -> StructureFile:
    """Returns `structures.read_structure_file`, which is called again if the file changes."""
    try:
        status = Path(path).stat()
    except OSError:
        return structures.read_structure_file(path, chain)  # It reports the error.
    return _read_version(Path(path), chain, (status.st_ino, status.st_size, status.st_mtime_ns))


@functools.lru_cache(maxsize=2)
def _read_version(path: Path, chain: str | None, version: tuple[int, ...]) -> StructureFile:
    return structures.read_structure_file(path, chain)
