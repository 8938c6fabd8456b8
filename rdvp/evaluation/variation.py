"""Builds the evidence for a data set's protein, optionally subsampled, tagged or augmented."""

import dataclasses
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import numpy as np

from rdvp.core.errors import InputError
from rdvp.core.evidence import DistanceBound, Evidence, Template
from rdvp.core.records import Alignment, Backbone
from rdvp.data import augmentation, tags
from rdvp.data.protein import Entry, Protein
from rdvp.search.template_chains import TemplateChain
from rdvp.search.templates import TemplateLibrary

TEMPLATE_TYPES: Final = ("close", "remote", "unrelated")
_RESIDUES_PER_LINK: Final = 5
_LINK_DISTANCE: Final = 12.0
"""Between CA atoms, in Å."""
_FALSE_LINK_FRACTION: Final = 0.1
_CLOSE_IDENTITY_RANGE: Final = (0.5, 1.0)


@dataclasses.dataclass(frozen=True)
class Variation:
    """How the evidence differs from the data set's. The sequence seeds all that is simulated."""

    rows: int = 0
    """The maximum number of rows of each alignment: 1 is the sequence alone, and 0 is all."""
    tagged: bool = False
    """Whether each sequence gets tags or disordered ends. Its alignment is then dropped."""
    links: bool = False
    """Whether to add L/5 bounds of 12 Å on CA pairs 24 or more apart, a tenth of them false."""
    template: str | None = None
    """`close` perturbs the native to 50-100% identity, and `unrelated` threads another protein.
    `remote` aligns the other structures of the protein's group, as `--template` does."""
    template_sources: Sequence[Entry] = dataclasses.field(default=(), repr=False)
    """The proteins that remote and unrelated templates are drawn from."""

    def __post_init__(self) -> None:
        if self.template not in (None, *TEMPLATE_TYPES):
            raise InputError(f"template must be one of {TEMPLATE_TYPES}, got {self.template!r}")

    def describe_settings(self) -> dict[str, Any]:
        """Returns the fields that an evaluation records."""
        return {name: getattr(self, name) for name in ("rows", "tagged", "links", "template")}

    def build_evidence(self, entry: Entry) -> tuple[Evidence, Backbone]:
        """Returns what a user could supply, and the native structure along its sequence."""
        protein = entry.load()
        if self.tagged:
            protein = tags.add_tags(Protein(protein.native), 1.0)
        alignment = protein.alignment or Alignment.from_sequence(protein.sequence)
        if self.rows:
            alignment = alignment.sample(self.rows, np.random.default_rng(0))
        native = protein.native
        template_rng, link_rng = np.random.default_rng(zlib.crc32(native.sequence.encode())).spawn(
            2
        )
        if self.template == "remote":
            templates = self._find_remote_templates(entry, alignment)
        else:
            templates = self._simulate_templates(native, entry.group, template_rng)
        bounds = _simulate_links(native, link_rng) if self.links else ()
        return Evidence(alignment, templates, bounds), native

    def _find_remote_templates(self, entry: Entry, alignment: Alignment) -> tuple[Template, ...]:
        """Leaves out close templates, as a data set may hold one protein under two names."""
        chains = [
            TemplateChain(source.name, source.load().native, Path(source.name))
            for source in self.template_sources
            if source.group == entry.group and source.name != entry.name
        ]
        templates = TemplateLibrary(chains).find_templates(alignment, entry.name)
        return tuple(t for t in templates if t.identity < _CLOSE_IDENTITY_RANGE[0])

    def _simulate_templates(
        self, native: Backbone, group: str, rng: np.random.Generator
    ) -> tuple[Template, ...]:
        if self.template is None:
            return ()
        if self.template == "close":
            identity = rng.uniform(*_CLOSE_IDENTITY_RANGE)
            return (augmentation.simulate_close_template(native, identity, rng),)
        if not (sources := [entry for entry in self.template_sources if entry.group != group]):
            raise InputError("an unrelated template needs a protein of another group")
        unrelated = sources[rng.integers(len(sources))].load().native
        return (augmentation.simulate_unrelated_template(native.sequence, unrelated, rng),)


def _simulate_links(native: Backbone, rng: np.random.Generator) -> tuple[DistanceBound, ...]:
    count = int(native.resolved_mask.sum()) // _RESIDUES_PER_LINK
    return augmentation.simulate_bounds(native, count, _LINK_DISTANCE, _FALSE_LINK_FRACTION, rng)
