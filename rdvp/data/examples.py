"""Builds batches of training examples: a protein, a subset of its evidence, and a crop."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Final, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from rdvp.core.cpus import count_available_cpus
from rdvp.core.errors import InputError
from rdvp.core.padding import pad_array
from rdvp.data import augmentation, sampling, tags
from rdvp.data.cached_features import CachedFeatures
from rdvp.data.coupling_simulation import CouplingSamples
from rdvp.data.protein import Entry, Protein
from rdvp.data.selection import DataConfig
from rdvp.data.template_sampling import TemplateSampler
from rdvp.features import esm_model
from rdvp.geometry import measures
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import Features, Inputs, assemble_inputs

__all__ = ["Batch", "BatchSpec", "DataConfig", "Examples"]

_MAX_CONTEXT: Final = 1.5
"""In the largest bucket, ESM-2 reads up to this multiple of the crop size."""
_SIZE_EXPONENT: Final = 1.0
"""With `pairs_per_batch`, 2 would draw long proteins as often as short ones, at far more cost."""
_SATURATING_DEPTH: Final = 600
_SEQUENCE_ONLY_RATE: Final = 0.1
"""Times `hide_esm`: how often a batch without an alignment lacks ESM-2 too."""
_MILD_MUTATION_RATE: Final = 0.3
"""Times `doubt_esm`: how often ESM-2 gets a mildly mutated sequence without other evidence."""


class Batch(NamedTuple):
    """Every array has a leading axis of examples."""

    inputs: Inputs
    atom_positions: Float[np.ndarray, "examples residues 6 3"]
    coupling_samples: CouplingSamples | None
    seed: Int[np.ndarray, " examples"]


class BatchSpec(NamedTuple):
    """What the examples of a batch share."""

    seed: tuple[int, ...]
    crop_size: int
    visible_groups: dict[str, bool]
    """Of the groups that are hidden for a whole batch or not at all."""


class Examples:
    """An example depends only on its batch's spec and its index in the batch."""

    def __init__(
        self,
        entries: Sequence[Entry],
        config: DataConfig,
        network: NetworkConfig,
        secondary_directory: Path,
        augment: bool = True,
    ) -> None:
        """Loads `entries`, and fills the caches that `network` needs."""
        self.entries, self._config, self._network, self._augment = entries, config, network, augment
        self._groups = set(network.input_groups)
        self._cached: CachedFeatures | None = None
        if network.reads_coevolution or "esm_contacts" in self._groups:
            if "esm_layers" in self._groups:
                raise InputError("esm_layers cannot be trained beside a cached input group")
            self._cached = CachedFeatures(entries, config, network, secondary_directory, augment)
            self._proteins = self._cached.proteins
        else:
            with ThreadPoolExecutor(count_available_cpus()) as pool:
                self._proteins = list(pool.map(lambda entry: entry.load(), entries))
        self._templates = TemplateSampler(entries, [_remove_tags(p).native for p in self._proteins])
        self._sampler, self._aligned_sampler = self._build_samplers()

    @property
    def crop_sizes(self) -> list[int]:
        """The sizes that have a protein."""
        return self._sampler.crop_sizes

    def list_sequences(self) -> list[str]:
        """Returns each entry's sequence."""
        return [_remove_tags(protein).sequence for protein in self._proteins]

    def sample_spec(self, seed: Sequence[int], crop_size: int | None = None) -> BatchSpec:
        """Draws a batch's crop size, unless it is given, and the groups that it hides."""
        rng, config = np.random.default_rng(seed), self._config
        crop_size = crop_size or self._sampler.sample_crop_size(rng)
        has_alignment = crop_size in self._aligned_sampler.crop_sizes
        has_alignment &= rng.random() < config.alignment_share
        hide_rate = config.hide_esm * (1 if has_alignment else _SEQUENCE_ONLY_RATE)
        visible = {"alignment": bool(has_alignment), "esm_layers": bool(rng.random() >= hide_rate)}
        return BatchSpec(
            tuple(seed),
            crop_size,
            {name: visible[name] for name in visible if name in self._groups},
        )

    def build_batch(self, spec: BatchSpec, example_indices: Sequence[int]) -> Batch:
        """Returns the examples `example_indices` of the batch `spec`."""
        rngs = (np.random.default_rng([*spec.seed, 1 + index]) for index in example_indices)
        examples = [self._build_example(spec, rng) for rng in rngs]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *examples)

    def _build_samplers(self) -> tuple[sampling.ProteinSampler, sampling.ProteinSampler]:
        """Returns the samplers of batches without and with the `alignment` group."""
        config, groups = self._config, [entry.group for entry in self.entries]
        depths = np.array([p.alignment.depth - 1 if p.alignment else 0 for p in self._proteins])
        aligned = np.array([entry.has_alignment for entry in self.entries])
        if "alignment" in self._groups:
            weights = sampling.weigh_by_group_size(groups)
            aligned = depths > 0
        else:
            weights = sampling.weigh_by_group_size(list(zip(groups, aligned, strict=True)))
            if 0 < aligned.sum() < len(aligned):
                weights[aligned] *= config.alignment_share / weights[aligned].sum()
                weights[~aligned] *= (1 - config.alignment_share) / weights[~aligned].sum()
        aligned_weights = sampling.weigh_by_group_size(list(zip(groups, aligned, strict=True)))
        aligned_weights *= depths.clip(max=_SATURATING_DEPTH) ** 0.5
        lengths = [len(protein.sequence) for protein in self._proteins]
        exponent = _SIZE_EXPONENT if config.pairs_per_batch else 0
        return (
            sampling.ProteinSampler(lengths, weights, config.crop_sizes, exponent),
            sampling.ProteinSampler(lengths, aligned_weights, config.crop_sizes),
        )

    def _build_example(self, spec: BatchSpec, rng: np.random.Generator) -> Batch:
        size, has_alignment = spec.crop_size, spec.visible_groups.get("alignment", False)
        index = (self._aligned_sampler if has_alignment else self._sampler).sample_index(size, rng)
        coupling_samples = None
        if self._cached:
            protein, features, coupling_samples = self._cached.sample_features(index, rng)
        else:
            protein = self._vary_protein(self._proteins[index], size, has_alignment, rng)
            features = Features(protein.sequence)
        evidence = self._sample_evidence(self.entries[index], protein, has_alignment, rng)
        if "esm_layers" in self._groups:
            has_evidence = has_alignment or bool(evidence["bounds"] or evidence["templates"])
            evidence["esm_tokens"] = self._tokenise(protein.sequence, size, has_evidence, rng)
        features = dataclasses.replace(features, **evidence)
        crop = sampling.sample_crop(len(protein.sequence), size, rng)
        inputs = assemble_inputs(features, self._network, size, crop, fixed=True)
        if self._cached:
            inputs = self._cached.degrade_esm_features(inputs, features, rng)
        positions = measures.compute_atom_positions(protein.native)[crop].astype(np.float32)
        seed = rng.integers(2**31, size=(), dtype=np.int32)
        return Batch(inputs, pad_array(positions, size, value=np.nan), coupling_samples, seed)

    def _get_token_count(self, crop_size: int) -> int:
        is_largest = crop_size == max(self._config.crop_sizes)
        residue_count = int(crop_size * (_MAX_CONTEXT if is_largest else sampling.MAX_CROP_EXCESS))
        return -(-(residue_count + 2) // 8) * 8

    def _vary_protein(
        self, protein: Protein, crop_size: int, has_alignment: bool, rng: np.random.Generator
    ) -> Protein:
        """Returns a variant with some of the rows, which is short enough for ESM-2's context."""
        protein = Protein(protein.native, protein.alignment)
        if protein.alignment is not None:
            fraction = rng.uniform(0.5, 1.3) if rng.random() < 0.85 else rng.uniform(0, 0.7) ** 2
            row_count = round(protein.alignment.depth * (fraction if self._augment else 1))
            max_rows = self._network.max_alignment_rows if has_alignment else 24
            alignment = protein.alignment.sample(min(max(row_count, 2), max_rows), rng)
            protein = Protein(protein.native, alignment)
        if self._augment:
            if rng.random() < self._config.homologue_rate:
                protein = augmentation.substitute_homologue(protein, rng)
            protein = tags.add_tags(protein, rng=rng)
        max_length = self._get_token_count(crop_size) - 2
        if (excess := len(protein.sequence) - max_length) > 0:
            start = int(rng.integers(excess + 1))
            sequence = protein.sequence[start : start + max_length]
            protein = protein.select_residues(start + np.arange(max_length), sequence)
        return protein

    def _sample_evidence(
        self, entry: Entry, protein: Protein, has_alignment: bool, rng: np.random.Generator
    ) -> dict[str, Any]:
        """Returns the fields `alignment`, `templates` and `bounds` of `Features`."""

        def is_shown(group: str, rate: float) -> bool:
            return self._augment and group in self._groups and rng.random() < rate

        has_templates = is_shown("templates", self._config.template_rate)
        has_bounds = is_shown("bounds", self._config.bounds_rate)
        return {
            "alignment": protein.alignment if has_alignment else None,
            "templates": self._templates.sample_templates(entry, protein, rng)
            if has_templates
            else (),
            "bounds": augmentation.sample_bounds(protein.native, rng) if has_bounds else (),
        }

    def _tokenise(
        self, sequence: str, crop_size: int, has_evidence: bool, rng: np.random.Generator
    ) -> Int[np.ndarray, " tokens"]:
        """ESM-2 knows most training proteins, so a network would learn to ignore other evidence.

        Mutations of ESM-2's input alone make it as uncertain as it is of an unfamiliar protein.
        """
        probability = self._config.doubt_esm * (1 if has_evidence else _MILD_MUTATION_RATE)
        if self._augment and rng.random() < probability:
            rate = rng.uniform(0.15, 0.7) if has_evidence else rng.uniform(0.05, 0.4)
            sequence = augmentation.mutate_sequence(sequence, rate, rng)
        tokens = esm_model.tokenise_sequence(sequence)
        return pad_array(tokens, self._get_token_count(crop_size), value=esm_model.PAD)


def _remove_tags(protein: Protein) -> Protein:
    if protein.source_indices is None:
        return protein
    indices = np.flatnonzero(protein.source_indices >= 0)
    return protein.select_residues(indices, protein.sequence[indices[0] : indices[-1] + 1])
