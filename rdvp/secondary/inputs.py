"""The per-residue inputs of a profile network."""

from typing import Final, NamedTuple

import numpy as np
from jaxtyping import Float, Float16, Integer

from rdvp.core import residues
from rdvp.core.pair_geometry import compute_sequence_separation
from rdvp.secondary.config import SEQUENCE, ProfileConfig

SEQUENCE_CHANNEL_COUNT: Final = residues.STATE_COUNT + 20 + 1
"""The one-hot residue, the amino-acid profile, and a flag for having a profile."""
_NEIGHBOUR_OFFSETS: Final = (1, 2, 3, 4)
_PARTNER_COUNT: Final = 2
"""The number of strand partners described in each direction, parallel and antiparallel."""


class SecondaryInputs(NamedTuple):
    """A protein's inputs."""

    sequence: str
    profile: Float[np.ndarray, "residues 20"] | None = None
    """The amino-acid frequencies of its alignment."""
    esm_features: Float16[np.ndarray, "residues channels"] | None = None
    """The output of `compute_esm_features`."""

    def encode_for_track(
        self, config: ProfileConfig, track: str
    ) -> tuple[Float16[np.ndarray, "residues channels"], Float16[np.ndarray, "residues esm"]]:
        """Returns the sequence features and the ESM-2 features; the latter may have no channels."""
        profile = None if track == SEQUENCE else self.profile
        sequence_features = _encode_sequence(self.sequence, profile)
        if not config.esm:
            return sequence_features, sequence_features[:, :0]
        assert self.esm_features is not None
        return sequence_features, self.esm_features


def _encode_sequence(
    sequence: str, profile: Float[np.ndarray, "residues 20"] | None
) -> Float16[np.ndarray, "residues channels"]:
    one_hot = np.eye(residues.STATE_COUNT)[residues.encode_sequence(sequence)]
    scaled_profile = np.zeros((len(sequence), 20)) if profile is None else 2 * np.sqrt(profile)
    has_profile = np.full(len(sequence), profile is not None)
    return np.column_stack([one_hot, scaled_profile, has_profile]).astype(np.float16)


def count_esm_channels(embedding_width: int, map_count: int) -> int:
    """Returns the number of channels of `compute_esm_features`."""
    attention_channels = (len(_NEIGHBOUR_OFFSETS) + 1) * map_count
    return embedding_width + attention_channels + 3 * 2 * _PARTNER_COUNT + 1


def compute_esm_features(
    embedding: Float[np.ndarray, "residues width"],
    maps: Integer[np.ndarray, "residues residues maps"],
    contact_logit: Float[np.ndarray, "residues residues"],
) -> Float16[np.ndarray, "residues channels"]:
    """Returns ESM-2's embedding, with per-residue summaries of its attention and contact maps.

    Helices and turns show in the attention to near neighbours. Strands show as diagonal runs of
    contacts, whose direction separates parallel from antiparallel.
    """
    length = len(embedding)
    indices = np.arange(length)
    separation = compute_sequence_separation(length)
    contact = (0.5 + 0.5 * np.tanh(contact_logit.astype(np.float32) / 2)) * (separation >= 3)
    neighbour_attention = [
        maps[indices, np.minimum(indices + offset, length - 1)]
        * (indices + offset < length)[:, None]
        for offset in _NEIGHBOUR_OFFSETS
    ]
    partner_attention = maps[indices, (contact * (separation >= 5)).argmax(1)]
    features = [
        (4 * embedding.astype(np.float32)).clip(-3, 3),
        np.concatenate([*neighbour_attention, partner_attention], 1) / 40,
        *_describe_strand_partners(contact, separation >= 5),
        np.log1p(contact.sum(1)),
    ]
    return np.column_stack(features).astype(np.float16)


def _describe_strand_partners(
    contact: Float[np.ndarray, "residues residues"], pair_mask: np.ndarray
) -> list[Float[np.ndarray, " residues"]]:
    """For each residue's strongest diagonal runs of three contacts, returns those three."""
    indices = np.arange(len(contact))
    padded = np.pad(contact, 1)
    parallel = padded[:-2, :-2], padded[2:, 2:]
    antiparallel = padded[:-2, 2:], padded[2:, :-2]
    channels = []
    for previous, following in (parallel, antiparallel):
        run_scores = (contact + previous + following) * pair_mask
        for _ in range(_PARTNER_COUNT):
            partners = run_scores.argmax(1)
            for probabilities in (contact, previous, following):
                channels.append(2 * np.sqrt(probabilities[indices, partners]))
            run_scores[np.abs(indices - partners[:, None]) <= 2] = 0
    return channels
