"""Combines the estimates of one or more checkpoints on the features of one window."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Final

from rdvp.core import estimates
from rdvp.core.estimates import Estimate
from rdvp.core.pair_geometry import GEOMETRY_TYPES
from rdvp.network import inference, template_fusion
from rdvp.network.checkpoint_directory import Checkpoint
from rdvp.network.inputs import Features

type Estimates = dict[str, Estimate]
"""By the name of the geometry type."""

_CONFIDENCE_EXPONENT: Final = 4
_CONSULTED_PRIOR_ODDS: Final = 0.5


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """The checkpoints whose estimates are pooled with equal weights."""

    checkpoints: Sequence[Checkpoint]

    def predict_estimates(self, features: Mapping[str, Features], head: str) -> Estimates:
        """Runs each network once and pools the estimates of `head`.

        `features` maps the name of each ESM-2 model that a network reads to the features that
        include it, and the empty name to the features without ESM-2.
        """
        estimates_by_digest: dict[str, Estimates] = {}

        def predict_once(checkpoint: Checkpoint) -> Estimates:
            if checkpoint.digest not in estimates_by_digest:
                inputs = features[checkpoint.metadata.network.esm]
                estimates_by_digest[checkpoint.digest] = _run_network(checkpoint, inputs, head)
            return estimates_by_digest[checkpoint.digest]

        members = []
        for checkpoint in self.checkpoints:
            member = predict_once(checkpoint)
            if checkpoint.consulted and _reads_alignment(checkpoint, features[""]):
                member = _multiply_by_confidence(member, predict_once(checkpoint.consulted))
            window = features[""]
            if window.templates and not checkpoint.reads_templates:
                member = template_fusion.fuse_templates(member, window.sequence, window.templates)
            members.append(member)
        return {
            name: estimates.pool_estimates(geometry_type, [member[name] for member in members])
            for name, geometry_type in GEOMETRY_TYPES.items()
        }


def _reads_alignment(checkpoint: Checkpoint, features: Features) -> bool:
    coevolution = features.coevolution
    return coevolution is not None and checkpoint.reads_alignment(float(coevolution.meff))


def _run_network(checkpoint: Checkpoint, features: Features, head: str) -> Estimates:
    if features.coevolution and not _reads_alignment(checkpoint, features):
        features = dataclasses.replace(features, coevolution=None)
    if "secondary" in checkpoint.metadata.network.inputs:
        (profiles,) = checkpoint.secondary_model.predict_profiles([features.secondary_inputs])
        features = dataclasses.replace(features, secondary=profiles.features)
    return inference.predict_estimates(checkpoint.network, features, head)


def _multiply_by_confidence(primary: Estimates, consulted: Estimates) -> Estimates:
    """Returns the weighted geometric mean of two networks' distributions.

    The ratio of the weights is _CONSULTED_PRIOR_ODDS times the ratio of the contact confidences
    to the power _CONFIDENCE_EXPONENT.
    """
    odds = _CONSULTED_PRIOR_ODDS * _compute_weight(consulted) / _compute_weight(primary)
    weights = 1 / (1 + odds), odds / (1 + odds)
    return {
        name: estimates.multiply_estimates(geometry_type, (primary[name], consulted[name]), weights)
        for name, geometry_type in GEOMETRY_TYPES.items()
    }


def _compute_weight(member: Estimates) -> float:
    confidence = estimates.compute_contact_confidence(member["cb"].compute_contact_probability())
    return confidence**_CONFIDENCE_EXPONENT + 1e-12
