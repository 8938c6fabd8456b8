"""Finds and ranks the structure templates of a query."""

import functools
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final, NamedTuple

import numpy as np
from jaxtyping import Bool

from rdvp.core import files
from rdvp.core.errors import InputError
from rdvp.core.evidence import Template
from rdvp.core.records import Alignment
from rdvp.search import template_alignment
from rdvp.search.template_chains import TemplateChain, read_template_chains

MIN_COVERED_RESIDUES: Final = 25
"""A template must cover this many residues, or half of a shorter query."""

_MIN_NEW_RESIDUES: Final = 15
"""A template that covers fewer new residues ranks as redundant."""
_CLOSE_IDENTITY: Final = 0.7
"""From this identity on, the alignment to the query's sequence is preferred to the profile's."""
# Relative accuracy of a template by sequence identity. It only orders the templates.
_IDENTITY_KNOTS: Final = (0.0, 0.2, 0.3, 0.5, 1.0)
_ACCURACY_KNOTS: Final = (0.1, 0.4, 0.6, 0.85, 1.0)

_log = logging.getLogger(__name__)


class _Candidate(NamedTuple):
    template: Template
    chain_index: int
    covered_mask: Bool[np.ndarray, " residues"]


class TemplateLibrary:
    """Template chains that are read once and matched to each protein of a batch."""

    def __init__(self, chains: Sequence[TemplateChain]) -> None:
        self.chains = list(chains)

    @classmethod
    def from_paths(cls, specifications: Sequence[files.PathLike]) -> TemplateLibrary:
        """Reads structure files, `FILE:CHAIN` specifications and directories."""
        chains = [chain for path in specifications for chain in read_template_chains(path)]
        return cls(list({(c.path, c.name, c.backbone.sequence): c for c in chains}.values()))

    def extend(self, specifications: Sequence[files.PathLike]) -> TemplateLibrary:
        """Returns a library that has further chains. An unreadable file is logged and skipped."""
        chains = list(self.chains)
        for specification in dict.fromkeys(specifications):
            try:
                chains += read_template_chains(specification)
            except InputError as error:
                _log.warning("skipped the template %s", error)
        return TemplateLibrary(chains)

    @property
    def paths(self) -> list[Path]:
        """The files that hold the chains."""
        return list(dict.fromkeys(chain.path for chain in self.chains))

    @functools.cached_property
    def digest(self) -> str:
        """Identifies the names, sequences and coordinates of all chains."""
        chain_digests = (
            files.compute_digest(f"{name} {backbone.sequence}".encode(), backbone.coords.tobytes())
            for name, backbone, _ in self.chains
        )
        return files.compute_digest(*(digest.encode() for digest in chain_digests))

    def find_templates(
        self, alignment: Alignment, name: str = "", max_count: int = 4
    ) -> tuple[Template, ...]:
        """Returns up to `max_count` templates of the query, best first, and logs them by `name`.

        Each residue is meant to use the first template that covers it. So the best template of
        each domain precedes the templates that cover nothing new.
        """
        if not self.chains:
            return ()
        candidates = self._search(alignment, slice(0, len(alignment.sequence)))
        candidates += self._search_repeats(alignment, candidates, max_count - 1)
        templates = _select_templates(candidates, len(alignment.sequence), max_count)
        self._log_selection(name or "query", templates, candidates)
        return templates

    @functools.cached_property
    def _targets(self) -> Any:
        return template_alignment.encode_targets([c.backbone.sequence for c in self.chains])

    def _search(self, alignment: Alignment, window: slice) -> list[_Candidate]:
        """Returns the hits of the query's `window`, by sequence and, if possible, by profile."""
        cropped = alignment.select_columns(window)
        profiles = [Alignment.from_sequence(cropped.sequence)]
        if cropped.has_homologues:
            profiles.append(cropped)
        hits = []
        for profile in profiles:
            candidates = []
            for chain_index, indices in template_alignment.align_targets(profile, self._targets):
                padding = window.start, len(alignment.sequence) - window.stop
                indices = np.pad(indices, padding, constant_values=-1)
                if candidate := self._build_candidate(alignment.sequence, chain_index, indices):
                    candidates.append(candidate)
            hits.append(candidates)
        return _merge_candidates(*hits) if cropped.has_homologues else hits[0]

    def _search_repeats(
        self, alignment: Alignment, candidates: list[_Candidate], max_rounds: int
    ) -> list[_Candidate]:
        """Aligns the chains of `candidates` to the segments that none covers.

        HMMER aligns each residue of a chain only once, even if the query repeats its domain.
        """
        chain_indices = {candidate.chain_index for candidate in candidates}
        repeats: list[_Candidate] = []
        searched_spans = set()
        for _ in range(max_rounds if candidates else 0):
            covered_mask = np.any([c.covered_mask for c in (*candidates, *repeats)], 0)
            edges = np.flatnonzero(np.diff(np.r_[True, covered_mask, True])).tolist()
            for start, stop in itertools.batched(edges, 2, strict=True):
                if stop - start >= MIN_COVERED_RESIDUES and (start, stop) not in searched_spans:
                    searched_spans.add((start, stop))
                    hits = self._search(alignment, slice(start, stop))
                    repeats += [hit for hit in hits if hit.chain_index in chain_indices]
        return repeats

    def _build_candidate(
        self, sequence: str, chain_index: int, indices: template_alignment.TargetIndices
    ) -> _Candidate | None:
        """Returns None if too few aligned residues have coordinates."""
        name, backbone, _ = self.chains[chain_index]
        covered_mask = (indices >= 0) & backbone.resolved_mask[indices]
        if covered_mask.sum() < min(MIN_COVERED_RESIDUES, len(sequence) / 2):
            return None
        letters = np.where(covered_mask, np.array(list(backbone.sequence))[indices], "-")
        coords = backbone.coords[indices]
        coords[~covered_mask] = np.nan
        identity = float((letters == np.array(list(sequence))).sum() / covered_mask.sum())
        template = Template(name, "".join(letters), coords, identity)
        return _Candidate(template, chain_index, covered_mask)

    def _log_selection(
        self, subject: str, templates: Sequence[Template], candidates: list[_Candidate]
    ) -> None:
        for template in templates:
            _log.info(
                "%s: template %s, %.0f%% identical over %.0f%% of the residues",
                subject,
                template.name,
                100 * template.identity,
                100 * template.coverage,
            )
        matched_indices = {candidate.chain_index for candidate in candidates}
        names = [c.name for index, c in enumerate(self.chains) if index not in matched_indices]
        if names:
            _log.log(
                logging.INFO if templates else logging.WARNING,
                "%s: %s %s%s: no homology at E < %g, or too few reliable residues",
                subject,
                "left out" if templates else "no template is used; left out",
                ", ".join(names[:3]),
                f" and {len(names) - 3} more chains" if len(names) > 3 else "",
                template_alignment.MAX_EVALUE,
            )


def _merge_candidates(
    by_sequence: list[_Candidate], by_profile: list[_Candidate]
) -> list[_Candidate]:
    """Keeps one of two alignments of a chain to the same residues: the profile's, unless close."""
    close = [c for c in by_sequence if c.template.identity >= _CLOSE_IDENTITY]
    remote = [c for c in by_sequence if c.template.identity < _CLOSE_IDENTITY]
    by_chain: dict[int, list[_Candidate]] = {}
    for candidate in (*close, *by_profile, *remote):
        accepted = by_chain.setdefault(candidate.chain_index, [])
        overlaps = [(other.covered_mask & candidate.covered_mask).sum() for other in accepted]
        if 2 * max(overlaps, default=0) <= candidate.covered_mask.sum():
            accepted.append(candidate)
    return [candidate for accepted in by_chain.values() for candidate in accepted]


def _select_templates(
    candidates: list[_Candidate], length: int, max_count: int
) -> tuple[Template, ...]:
    """Selects greedily: first for the residues that are not yet covered, then other chains."""
    selected: list[_Candidate] = []
    uncovered_mask = np.ones(length, bool)
    while len(selected) < max_count:
        min_count = _MIN_NEW_RESIDUES if selected else 1
        extending = [c for c in candidates if (c.covered_mask & uncovered_mask).sum() >= min_count]
        if extending:
            best = max(extending, key=lambda c: _compute_priority(c, uncovered_mask))
        else:
            used_indices = {candidate.chain_index for candidate in selected}
            unused = [c for c in candidates if c.chain_index not in used_indices]
            if not unused:
                break
            best = max(unused, key=lambda c: _compute_priority(c, c.covered_mask))
        selected.append(best)
        uncovered_mask &= ~best.covered_mask
    return tuple(candidate.template for candidate in selected)


def _compute_priority(candidate: _Candidate, residue_mask: Bool[np.ndarray, " residues"]) -> float:
    """Weighs accuracy against the coverage of `residue_mask`.

    With the fourth root, a close template of one domain precedes a remote one of the whole
    chain, but a short identical peptide does not.
    """
    accuracy = np.interp(candidate.template.identity, _IDENTITY_KNOTS, _ACCURACY_KNOTS)
    return float(accuracy * (candidate.covered_mask & residue_mask).mean() ** 0.25)
