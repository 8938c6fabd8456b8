"""Proteins with STR2 labels, and training batches of them for the profile networks."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from rdvp.core import alphabets, residues
from rdvp.data.feature_cache import CachedProtein, FeatureCache
from rdvp.data.protein import Entry
from rdvp.secondary import labels
from rdvp.secondary.config import ALIGNMENT, EITHER, ProfileConfig
from rdvp.secondary.inputs import SecondaryInputs
from rdvp.secondary.model import SecondaryModel
from rdvp.secondary.network import PackedInputs

_PROFILE_DROP_RATE: Final = 0.6
"""The probability that the `either` track gets an example without its profile."""
_PROFILE_RESAMPLE_RATE: Final = 0.2
"""The probability that a stored profile is resampled as if from a shallow alignment."""


@dataclasses.dataclass(frozen=True)
class LabelledProtein:
    """A protein's inputs and targets."""

    entry: Entry
    str2: str
    accessibility: Float[np.ndarray, " residues"]
    """Relative, from 0 to 1; NaN where unknown."""
    subsample_inputs: list[SecondaryInputs]
    """One for each subsample of the alignment. They differ only in their profile."""

    def supports_track(self, track: str) -> bool:
        """Whether the protein has the inputs that `track` needs."""
        return track != ALIGNMENT or self.subsample_inputs[0].profile is not None

    def get_inputs(self, track: str) -> SecondaryInputs:
        """Returns the inputs on which `track` is evaluated: a profile only for `alignment`."""
        inputs = self.subsample_inputs[0]
        return inputs if track == ALIGNMENT else inputs._replace(profile=None)


class TrainingBatch(NamedTuple):
    """Concatenated proteins and their targets."""

    inputs: PackedInputs
    letters: Int[np.ndarray, " residues"]
    """Indices into STR2; -1 for padding and unresolved residues."""
    accessibility: Float[np.ndarray, " residues"]


def label_proteins(
    proteins: Iterable[tuple[Entry, list[CachedProtein]]], cache: FeatureCache
) -> list[LabelledProtein]:
    """Labels each protein from its native backbone. Those with no resolved residue are omitted."""
    labelled_proteins = []
    for entry, subsamples in proteins:
        protein = subsamples[0].protein
        str2 = labels.str2(protein.native)
        accessibility = protein.accessibility
        if accessibility is None:
            accessibility = np.full(len(str2), np.nan, np.float32)
        if str2.strip(alphabets.UNKNOWN):
            inputs = cache.load_secondary_inputs(subsamples)
            labelled_proteins.append(LabelledProtein(entry, str2, accessibility, inputs))
    return labelled_proteins


def _augment_inputs(
    protein: LabelledProtein, track: str, rng: np.random.Generator
) -> SecondaryInputs:
    """Simulates a missing or shallow alignment."""
    inputs = protein.subsample_inputs[rng.integers(len(protein.subsample_inputs))]
    if inputs.profile is None or (track == EITHER and rng.random() < _PROFILE_DROP_RATE):
        return inputs._replace(profile=None)
    if len(protein.subsample_inputs) > 1 or rng.random() > _PROFILE_RESAMPLE_RATE:
        return inputs
    row_count = int(np.exp(rng.uniform(0, 4)))
    frequencies = inputs.profile.astype(float) + 1e-6
    counts = rng.multinomial(row_count, frequencies / frequencies.sum(1, keepdims=True))
    query = np.eye(residues.STATE_COUNT, residues.GAP)[residues.encode_sequence(inputs.sequence)]
    return inputs._replace(profile=(counts + query) / (row_count + 1))


def sample_batch(
    proteins: Sequence[LabelledProtein],
    config: ProfileConfig,
    track: str,
    residue_count: int,
    rng: np.random.Generator,
) -> TrainingBatch:
    """Concatenates random proteins, with gaps between them, up to `residue_count` positions."""
    padding_values = False, 0, 0, -1, np.nan
    buffers: list[np.ndarray] = []
    offset = 0
    while offset < residue_count:
        protein = proteins[int(rng.integers(len(proteins)))]
        length = len(protein.str2)
        features = _augment_inputs(protein, track, rng).encode_for_track(config, track)
        targets = alphabets.encode_string(protein.str2), protein.accessibility
        arrays = np.ones(length, bool), *features, *targets
        if not buffers:
            buffers = [
                np.full((residue_count, *array.shape[1:]), value, array.dtype)
                for array, value in zip(arrays, padding_values, strict=True)
            ]
        for buffer, array in zip(buffers, arrays, strict=True):
            buffer[offset : offset + length] = array[: residue_count - offset]
        offset += length + config.gap
    *inputs, letters, accessibility = buffers
    return TrainingBatch(PackedInputs(*inputs), letters, accessibility)


def predict_held_out_profiles(
    model: SecondaryModel, proteins: Sequence[LabelledProtein], track: str
) -> list[Float[np.ndarray, "residues 13"]]:
    """Returns training proteins' STR2 profiles, each from the network that holds out its group."""
    folds = [model.config.assign_fold(protein.entry.group) for protein in proteins]
    profiles: dict[int, np.ndarray] = {}
    for fold in range(model.config.folds):
        indices = [index for index, protein_fold in enumerate(folds) if protein_fold == fold]
        inputs = [proteins[index].get_inputs(track) for index in indices]
        outputs = model.predict_profiles(inputs, fold)
        profiles |= zip(indices, (output.str2 for output in outputs), strict=True)
    return [profiles[index] for index in range(len(proteins))]
