"""The one path from evidence to distances and secondary structure, at any chain length."""

import functools
import logging
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rdvp.core import windows
from rdvp.core.distances import Distances
from rdvp.core.evidence import Evidence
from rdvp.core.pair_geometry import GEOMETRY_TYPES
from rdvp.core.records import Alignment
from rdvp.core.secondary import Secondary
from rdvp.features import coevolution
from rdvp.network.checkpoint_directory import Checkpoint, average_calibrations, average_scalings
from rdvp.network.ensemble import Ensemble, Estimates
from rdvp.pipeline.featurising import FeaturesByEsm, Featuriser
from rdvp.secondary import prediction
from rdvp.secondary.inputs import SecondaryInputs

_log = logging.getLogger(__name__)


class Predictor:
    """Predicts with one checkpoint or an ensemble, for commands and for evaluations."""

    def __init__(self, checkpoints: Sequence[Checkpoint], esm_directory: str | None = None) -> None:
        """`esm_directory` is a local copy of ESM-2. Nothing is loaded until it is needed."""
        self.checkpoints = tuple(checkpoints)
        self.ignored_alignment: tuple[float, float] | None = None
        """If a checkpoint ignored the last prediction's alignment: its Meff, and the minimum."""
        self._esm_directory = esm_directory
        self._started: tuple[Evidence, Iterator[FeaturesByEsm]] | None = None

    def prefetch_esm_features(self, sequences: Sequence[str]) -> None:
        """On a GPU, runs ESM-2 in one batch on the sequences that will be predicted next."""
        self._featuriser.prefetch_esm_features(sequences)

    def start_features(self, evidence: Evidence) -> None:
        """Starts the feature threads for the next `predict`, so the caller can work meanwhile."""
        self._started = evidence, self._featuriser.iterate_window_features(evidence)

    def predict(self, evidence: Evidence, head: str = "real") -> tuple[Distances, Secondary]:
        """Returns the calibrated distances of `head`, and the secondary structure."""
        unscaled, secondary = self.predict_unscaled(evidence, [head])
        return self.scale_distances(unscaled[head], head), secondary

    def predict_unscaled(
        self, evidence: Evidence, heads: Sequence[str]
    ) -> tuple[dict[str, Distances], Secondary]:
        """Like `predict` before `scale_distances`, with one featurisation for all `heads`."""
        alignment = evidence.alignment
        window_slices = windows.split_into_windows(len(alignment.sequence))
        if len(window_slices) > 1:
            window_length = window_slices[0].stop
            _log.info("Predicting in %d windows of %d residues", len(window_slices), window_length)
        window_features = self._take_started_features(evidence)
        self._load_weights()  # While the feature threads run.

        ensemble = Ensemble(self.checkpoints)
        window_estimates: dict[str, list[Estimates]] = {head: [] for head in heads}
        window_inputs, meffs = [], []
        for features in window_features:
            for head in heads:
                window_estimates[head].append(ensemble.predict_estimates(features, head))
            window_inputs.append(
                {name: values.secondary_inputs for name, values in features.items()}
            )
            if coevolution_features := features[""].coevolution:
                meffs.append(float(coevolution_features.meff))
        self._report_ignored_alignment(meffs)

        secondary_inputs = _join_secondary_inputs(alignment, window_inputs, window_slices)
        (secondary,) = self._decode_secondary(secondary_inputs)
        calibration = average_calibrations(self.checkpoints)
        distances = {
            head: Distances.from_estimates(
                alignment.sequence, _join_estimates(parts, window_slices), calibration
            )
            for head, parts in window_estimates.items()
        }
        return distances, secondary

    def scale_distances(self, unscaled: Distances, head: str) -> Distances:
        """Corrects the real head's sigmas and contact probabilities; the discrete head has none."""
        if head != "real":
            return unscaled
        return average_scalings(self.checkpoints).apply_to_distances(unscaled)

    def predict_secondary(self, alignments: Sequence[Alignment]) -> list[Secondary]:
        """Returns the secondary structure of each alignment's query, without distances."""
        inputs = self._secondary_featuriser.compute_secondary_inputs(alignments)
        return self._decode_secondary(inputs)

    @functools.cached_property
    def _featuriser(self) -> Featuriser:
        networks = [checkpoint.metadata.network for checkpoint in self.checkpoints]
        networks += [c.consulted.metadata.network for c in self.checkpoints if c.consulted]
        esm_widths = {network.esm: network.esm_width for network in networks}
        return Featuriser(esm_widths, self._esm_directory, networks)

    @functools.cached_property
    def _secondary_featuriser(self) -> Featuriser:
        configs = [checkpoint.secondary_config for checkpoint in self.checkpoints]
        return Featuriser({config.esm: config.esm_width for config in configs}, self._esm_directory)

    def _take_started_features(self, evidence: Evidence) -> Iterator[FeaturesByEsm]:
        started, self._started = self._started, None
        if started and started[0] is evidence:
            return started[1]
        return self._featuriser.iterate_window_features(evidence)

    def _load_weights(self) -> None:
        for checkpoint in self.checkpoints:
            _ = checkpoint.network, checkpoint.secondary_model

    def _decode_secondary(self, inputs: Mapping[str, Sequence[SecondaryInputs]]) -> list[Secondary]:
        models = [checkpoint.secondary_model for checkpoint in self.checkpoints]
        return prediction.predict_from_inputs(models, inputs)

    def _report_ignored_alignment(self, window_meffs: Sequence[float]) -> None:
        self.ignored_alignment = None
        for checkpoint in self.checkpoints:
            ignored = [meff for meff in window_meffs if not checkpoint.reads_alignment(meff)]
            if not ignored:
                continue
            min_meff = checkpoint.metadata.network.least_meff
            self.ignored_alignment = max(ignored), min_meff
            is_partial = len(ignored) < len(window_meffs)
            _log.warning(
                "Model %s predicts distances from the sequence alone%s: the alignment has "
                "%.1f effective sequences (Meff), and it needs %g",
                checkpoint.name,
                f" in {len(ignored)} of {len(window_meffs)} windows" if is_partial else "",
                max(ignored),
                min_meff,
            )


def _join_estimates(parts: Sequence[Estimates], window_slices: Sequence[slice]) -> Estimates:
    """Joins the windows' estimates, and empties `parts` on the way to limit peak memory."""
    return {
        name: windows.join_pairs(geometry_type, [part.pop(name) for part in parts], window_slices)
        for name, geometry_type in GEOMETRY_TYPES.items()
    }


def _join_secondary_inputs(
    alignment: Alignment,
    parts: Sequence[Mapping[str, SecondaryInputs]],
    window_slices: Sequence[slice],
) -> dict[str, list[SecondaryInputs]]:
    """Returns the whole chain's inputs to the profile networks, by the name of ESM-2."""
    profile = parts[0][""].profile
    if len(parts) > 1 and alignment.has_homologues:
        profile = coevolution.compute_profile(alignment)
    inputs = {}
    for name in parts[0]:
        esm_features: np.ndarray | None = None
        if name:
            window_features = [part[name].esm_features for part in parts]
            esm_features = windows.join_residues(window_features, window_slices)
        inputs[name] = [SecondaryInputs(alignment.sequence, profile, esm_features)]
    return inputs
