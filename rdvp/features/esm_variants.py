"""Scores amino-acid substitutions with ESM-2's language-model head."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import special

from rdvp.core import windows
from rdvp.features import esm_model
from rdvp.features.esm import EsmEncoder


def score_variants(reference: str, variants: Sequence[str], esm_name: str) -> list[float]:
    """Returns each variant's log-likelihood ratio to `reference`, which is equally long.

    This is the wild-type marginal score of Meier et al. (2021): the sum over the substituted
    positions of ln p(new) - ln p(old), from one pass over the reference.
    """
    logits = compute_logits(reference, EsmEncoder(esm_name))

    def sum_logits(sequence: str) -> float:
        tokens = esm_model.tokenise_sequence(sequence)[1:-1]
        return float(logits[np.arange(len(reference)), tokens].sum(dtype=np.float64))

    return [sum_logits(variant) - sum_logits(reference) for variant in variants]


def compute_logits(sequence: str, encoder: EsmEncoder) -> Float[np.ndarray, "residues vocabulary"]:
    """Returns the unnormalised log probability of each token at each residue."""
    window_slices = windows.split_into_windows(len(sequence))
    embeddings = [encoder(sequence[window]).embedding for window in window_slices]
    embedding = windows.join_residues(embeddings, window_slices).astype(np.float32)
    kernel, bias = encoder.model.read_module("lm_head.dense")
    hidden = embedding @ kernel.T + bias
    hidden *= special.ndtr(hidden)
    hidden -= hidden.mean(1, keepdims=True)
    hidden /= np.sqrt(hidden.var(1, keepdims=True) + 1e-5)
    scale, shift = encoder.model.read_module("lm_head.layer_norm")
    table = encoder.model.read_tensor("esm.embeddings.word_embeddings.weight")
    return (hidden * scale + shift) @ table.T + encoder.model.read_tensor("lm_head.bias")
