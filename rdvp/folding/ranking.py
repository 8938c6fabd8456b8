"""Ranks and clusters decoys, and converts them to models with their confidence."""

import functools

import numpy as np
from jaxtyping import Float, Int

from rdvp.core.distances import Distances, PairRestraints
from rdvp.core.records import CA, Backbone, Model, Structure
from rdvp.folding import confidence
from rdvp.folding.config import DEFAULT_CONFIG, FoldingConfig
from rdvp.geometry import knots


class Ranking:
    """The `backbones`, `energies` and `clusters` of decoys, in ascending energy."""

    def __init__(
        self,
        source: PairRestraints,
        coords: Float[np.ndarray, "decoys residues 5 3"],
        energies: Float[np.ndarray, " decoys"],
        config: FoldingConfig = DEFAULT_CONFIG,
    ) -> None:
        is_knotted = np.array([knots.is_knotted(decoy[:, CA]) for decoy in coords])
        energies = energies + config.knot_penalty * len(source.sequence) * is_knotted
        order = np.argsort(energies, kind="stable")
        self.energies = energies[order]
        self.backbones = [Backbone(source.sequence, decoy) for decoy in coords[order]]
        tm_terms = confidence.compute_decoy_agreement(coords[order])
        self.clusters = cluster_decoys(tm_terms.mean(-1), config.cluster_tm_score)
        self._agreement = (tm_terms.sum(1) - 1) / (len(tm_terms) - 1)
        self._source = source

    def extract_features(self, rank: int) -> confidence.ConfidenceFeatures:
        """Returns the confidence features of a decoy. The source must be `Distances`."""
        return self._extractor.extract_features(self.backbones[rank], self._agreement[rank])

    def build_model(self, rank: int) -> Model:
        """Returns a decoy as a model. Without a calibration, its confidence is 0 throughout."""
        lddt, tm_score = np.zeros(len(self._source.sequence)), None
        if isinstance(self._source, Distances) and self._source.calibration:
            features = self.extract_features(rank)
            lddt, tm_score = confidence.predict_accuracy(features, self._source.calibration)
        structure = Structure.from_backbone(self.backbones[rank])
        energy, cluster = float(self.energies[rank]), int(self.clusters[rank])
        return Model(structure, energy, cluster, lddt, tm_score)

    @functools.cached_property
    def _extractor(self) -> confidence.ConfidenceFeatureExtractor:
        if not isinstance(self._source, Distances):
            raise TypeError("confidence features need Distances, but the source is a ContactList")
        return confidence.ConfidenceFeatureExtractor(self._source)


def cluster_decoys(
    tm_scores: Float[np.ndarray, "decoys decoys"], min_tm_score: float
) -> Int[np.ndarray, " decoys"]:
    """Returns cluster numbers from 1. Each unassigned decoy, in order, starts a new cluster."""
    clusters = np.zeros(len(tm_scores), int)
    for centre, row in enumerate(tm_scores):
        if not clusters[centre]:
            clusters[(clusters == 0) & (row >= min_tm_score)] = clusters.max() + 1
    return clusters
