"""Draws the templates of a training example."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from rdvp.core.evidence import Template
from rdvp.core.records import Backbone
from rdvp.data import augmentation
from rdvp.data.protein import Entry, Protein
from rdvp.search.mmseqs import expand_cigar

_UNRELATED_RATE: Final = 0.1
_REAL_RATE: Final = 0.75
"""Of the related templates of a protein that has real ones."""
_SPLIT_RATE: Final = 0.35
"""How often the template covers only one end of the chain. A second may cover the other."""


class TemplateSampler:
    """Draws real homologues, simulated close ones, and unrelated chains."""

    def __init__(self, entries: Sequence[Entry], natives: Sequence[Backbone]) -> None:
        """`natives` are those of `entries`, without tags. Only they serve as templates."""
        self._natives = natives
        self._by_name = {entry.name: native for entry, native in zip(entries, natives, strict=True)}

    def sample_templates(
        self, entry: Entry, protein: Protein, rng: np.random.Generator
    ) -> tuple[Template, ...]:
        """Returns one or two templates for `protein`, which is a variant of `entry`."""
        template = self._sample_template(entry, protein, rng)
        if rng.random() >= _SPLIT_RATE:
            return (template,)
        length = len(protein.sequence)
        mask = (np.arange(length) < length * rng.uniform(0.25, 0.75)) ^ (rng.random() < 0.5)
        partial = augmentation.mask_template(template, mask)
        if rng.random() < 0.5:
            return (partial,)
        return partial, self._sample_template(entry, protein, rng)

    def _sample_template(
        self, entry: Entry, protein: Protein, rng: np.random.Generator
    ) -> Template:
        if rng.random() < _UNRELATED_RATE:
            unrelated = self._natives[int(rng.integers(len(self._natives)))]
            return augmentation.simulate_unrelated_template(protein.sequence, unrelated, rng)
        hits = [hit for hit in entry.template_hits if hit.template_name in self._by_name]
        if not hits or rng.random() >= _REAL_RATE:
            return augmentation.simulate_close_template(protein.native, rng.uniform(0.35, 1), rng)
        hit = hits[int(len(hits) * rng.random() ** 2)]
        source_indices = protein.source_indices
        if source_indices is None:
            source_indices = np.arange(len(protein.sequence))
        # Chain breaks make a protein longer than its entry, and the last index stands for -1.
        length = max(int(source_indices.max()) + 2, 4 * entry.length)
        indices = expand_cigar(hit.query_start, hit.template_start, hit.cigar, length)
        return augmentation.align_template(
            self._by_name[hit.template_name], indices[source_indices]
        )
