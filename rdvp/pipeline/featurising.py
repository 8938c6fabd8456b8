"""Computes the networks' input features from an alignment."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np

from rdvp.core import windows
from rdvp.core.errors import InputError
from rdvp.core.evidence import Evidence
from rdvp.core.limits import WINDOW_LENGTH
from rdvp.core.records import Alignment
from rdvp.features import coevolution
from rdvp.features.esm import EsmEncoder, EsmFeatures
from rdvp.network.config import NetworkConfig
from rdvp.network.inputs import Features
from rdvp.secondary.inputs import SecondaryInputs

type FeaturesByEsm = dict[str, Features]
"""By the name of the ESM-2 model that they include. The empty name has the features without."""

_load_encoder = functools.lru_cache(maxsize=2)(EsmEncoder)


class Featuriser:
    """Runs ESM-2 and the analysis of the alignment, each in a worker thread."""

    def __init__(
        self,
        esm_widths: Mapping[str, int],
        esm_directory: str | None,
        networks: Sequence[NetworkConfig] = (),
    ) -> None:
        """`esm_widths` maps ESM-2 names to embedding widths; `esm_directory` is a local copy.

        Only what secondary structure and `networks` read is computed.
        """
        self._encoders = {
            name: _load_encoder(name, None, esm_directory) for name in esm_widths if name
        }
        for name, encoder in self._encoders.items():
            if encoder.width != esm_widths[name]:
                raise InputError(f"{esm_directory or name}: is not the {name} that the model reads")
        self._with_activations = {n.esm for n in networks if "esm_layers" in n.input_groups}
        self._with_coevolution = any(network.reads_coevolution for network in networks)
        self._esm_worker = ThreadPoolExecutor(1)
        self._alignment_worker = ThreadPoolExecutor(1)
        self._prefetched: dict[str, Future[dict[str, dict[str, EsmFeatures]]]] = {}

    def prefetch_esm_features(self, sequences: Sequence[str]) -> None:
        """Starts ESM-2 on the sequences that fit one window, and drops earlier prefetches.

        It does nothing on a CPU, where batching is no faster and would make a protein's
        rounding errors depend on the rest of the batch.
        """
        if jax.default_backend() == "cpu":
            return
        batch = sorted({sequence for sequence in sequences if len(sequence) <= WINDOW_LENGTH})
        self._prefetched = dict.fromkeys(batch, self._esm_worker.submit(self._encode, batch))

    def iterate_window_features(self, evidence: Evidence) -> Iterator[FeaturesByEsm]:
        """Returns an iterator over the windows' features. The first is started immediately."""
        window_slices = windows.split_into_windows(len(evidence.alignment.sequence))
        first, *others = (_crop_evidence(evidence, window) for window in window_slices)
        waiters = itertools.chain([self._start_window(first)], map(self._start_window, others))
        return (wait_for_features() for wait_for_features in waiters)

    def compute_secondary_inputs(
        self, alignments: Sequence[Alignment]
    ) -> dict[str, list[SecondaryInputs]]:
        """Returns the profile networks' inputs for each alignment, by the name of ESM-2."""
        sequences = [alignment.sequence for alignment in alignments]
        profiles = [
            coevolution.compute_profile(alignment) if alignment.has_homologues else None
            for alignment in alignments
        ]
        inputs = {"": list(map(SecondaryInputs, sequences, profiles, strict=True))}
        for name, encoder in self._encoders.items():
            esm_features = _encode_residues(encoder, sequences)
            inputs[name] = list(
                map(SecondaryInputs, sequences, profiles, esm_features, strict=True)
            )
        return inputs

    def _encode(self, sequences: list[str]) -> dict[str, dict[str, EsmFeatures]]:
        return {
            name: {
                sequences[index]: features
                for index, features in encoder.encode_many(
                    sequences, name in self._with_activations
                )
            }
            for name, encoder in self._encoders.items()
        }

    def _analyse_alignment(self, evidence: Evidence) -> Features:
        """Returns all features but ESM-2's."""
        alignment = evidence.alignment
        features = Features(
            alignment.sequence, templates=evidence.templates, bounds=evidence.bounds
        )
        if not alignment.has_homologues:
            return features
        features = dataclasses.replace(features, alignment=alignment)
        if self._with_coevolution:
            couplings = coevolution.compute_coevolution(alignment)
            return dataclasses.replace(features, coevolution=couplings)
        return dataclasses.replace(features, profile=coevolution.compute_profile(alignment))

    def _start_window(self, evidence: Evidence) -> Callable[[], FeaturesByEsm]:
        """Submits both jobs, and returns a function that waits for their results."""
        sequence = evidence.alignment.sequence
        esm_job = self._prefetched.get(sequence)
        if esm_job is None:
            esm_job = self._esm_worker.submit(self._encode, [sequence])
        alignment_job = self._alignment_worker.submit(self._analyse_alignment, evidence)

        def wait_for_features() -> FeaturesByEsm:
            features = {"": alignment_job.result()}
            for name, by_sequence in esm_job.result().items():
                features[name] = dataclasses.replace(features[""], esm=by_sequence[sequence])
            return features

        return wait_for_features


def _crop_evidence(evidence: Evidence, window: slice) -> Evidence:
    """Returns the evidence on the residues of `window`, indexed from its start."""
    templates = tuple(
        dataclasses.replace(t, sequence=t.sequence[window], coords=t.coords[window])
        for t in evidence.templates
    )
    start, indices = window.start, range(window.start, window.stop)
    bounds = tuple(
        dataclasses.replace(
            b, first_index=b.first_index - start, second_index=b.second_index - start
        )
        for b in evidence.bounds
        if b.first_index in indices and b.second_index in indices
    )
    return Evidence(evidence.alignment.select_columns(window), templates, bounds)


def _encode_residues(encoder: EsmEncoder, sequences: Sequence[str]) -> Iterator[np.ndarray]:
    """Yields each sequence's per-residue ESM-2 features. All windows are encoded in one batch."""
    window_lists = [windows.split_into_windows(len(sequence)) for sequence in sequences]
    segments = [
        sequence[window]
        for sequence, window_slices in zip(sequences, window_lists, strict=True)
        for window in window_slices
    ]
    encoded = {
        index: Features(segments[index], features).esm_features
        for index, features in encoder.encode_many(segments)
    }
    in_order = (encoded[index] for index in range(len(segments)))
    for window_slices in window_lists:
        parts = list(itertools.islice(in_order, len(window_slices)))
        yield windows.join_residues(parts, window_slices)
