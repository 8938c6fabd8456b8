"""Serves a protein's features from the caches."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import tqdm

from rdvp.core import files
from rdvp.data.coevolution_cache import CoevolutionCache
from rdvp.data.esm_cache import EsmCache
from rdvp.data.protein import Protein
from rdvp.features.coevolution import Coevolution
from rdvp.network.inputs import Features
from rdvp.secondary.inputs import SecondaryInputs


@dataclasses.dataclass(frozen=True)
class CachedProtein:
    """A protein whose alignment, which may be large, is replaced by a key of the cache."""

    protein: Protein
    key: str | None = None

    @property
    def fingerprint(self) -> bytes:
        """Everything that its features depend on."""
        profile = b"" if self.protein.profile is None else self.protein.profile.tobytes()
        return f"{self.protein.sequence} {self.key}".encode() + profile


class FeatureCache:
    """ESM-2 and coevolution features on disk."""

    def __init__(
        self, esm: str, directory: Path | None = None, with_coevolution: bool = True
    ) -> None:
        """`esm` names an ESM-2 model, or is empty. Without coevolution, alignments are kept."""
        self.directory = directory or files.get_cache_directory() / "features"
        self._esm = EsmCache(self.directory, esm) if esm else None
        self._coevolution = CoevolutionCache(self.directory)
        self._with_coevolution = with_coevolution
        self.recipe = self._esm.recipe if self._esm else ""

    def fill(
        self, batches: Iterable[list[Protein]], total: int | None = None
    ) -> list[list[CachedProtein]]:
        """Computes what is missing. It is resumable, and holds one batch's rows at a time."""
        progress = tqdm.tqdm(batches, desc="Proteins", total=total, delay=5)
        cached = [list(map(self._add_protein, batch)) for batch in progress]
        if self._esm:
            self._esm.fill(item.protein.sequence for batch in cached for item in batch)
        return cached

    def __getitem__(self, cached: CachedProtein) -> Features:
        return Features(
            cached.protein.sequence,
            esm=self._esm[cached.protein.sequence] if self._esm else None,
            coevolution=self.load_coevolution(cached),
            profile=cached.protein.profile,
        )

    def load_coevolution(self, cached: CachedProtein) -> Coevolution | None:
        """Returns the features of the protein's alignment, if it has one."""
        return self._coevolution[cached.key] if cached.key else None

    def load_secondary_inputs(self, subsamples: Sequence[CachedProtein]) -> list[SecondaryInputs]:
        """Returns the inputs of one protein's subsamples, which differ in their profile alone."""
        first = self[subsamples[0]].secondary_inputs
        others = map(self.load_coevolution, subsamples[1:])
        return [first, *(first._replace(profile=c.profile.copy() if c else None) for c in others)]

    def _add_protein(self, protein: Protein) -> CachedProtein:
        if not self._with_coevolution:
            return CachedProtein(protein)
        alignment = protein.alignment
        key = self._coevolution.add(alignment) if alignment and alignment.has_homologues else None
        return CachedProtein(dataclasses.replace(protein, alignment=None), key)
